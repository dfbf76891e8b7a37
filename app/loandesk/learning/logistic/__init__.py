"""Logistic regression: linear, or additive with penalized splines and pairwise interactions."""
