"""Use cases on decisions: scoring, recording, reading, reviewing and verifying."""
