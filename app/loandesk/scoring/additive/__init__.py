"""The additive (logistic) model and its scorer."""
