"""Model fitting and validation on a `TrainingDataset`."""
