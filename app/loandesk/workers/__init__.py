"""Child processes for memory-intensive work. They have no database access."""
