"""The hash chain, which makes the record tamper-evident."""
