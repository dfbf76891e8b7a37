"""Column definitions and value conversion, shared by training, batches and single requests."""
