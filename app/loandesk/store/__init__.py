"""All SQL. Each query function takes its connection, and returns frozen dataclasses."""
