"""Compute decisions, reasons and explanations from a fitted model, a policy and applicants."""
