"""Use cases for operators: backup, restore, readiness and cache refresh."""
