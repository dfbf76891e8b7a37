"""Use cases that measure versions on recorded applicants."""
