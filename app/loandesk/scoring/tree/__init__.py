"""A fitted decision tree, and its scorer."""
