"""From a file to a typed dataset. Loads polars, so only worker processes import it."""
