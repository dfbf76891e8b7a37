"""Drift, calibration, group rates and findings, computed from counts of decisions. No I/O."""
