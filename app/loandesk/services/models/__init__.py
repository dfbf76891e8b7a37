"""Use cases on models: training, reading and releasing versions and policies."""
