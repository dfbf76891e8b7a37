"""Background batches: their submission, execution, results and expiry."""
