"""Functions that print API responses as text and tables."""
