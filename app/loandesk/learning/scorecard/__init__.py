"""The scorecard learner: select inputs, cut their curves into bins, refit and round."""
