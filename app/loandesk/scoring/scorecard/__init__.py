"""The points scorecard and its scorer."""
