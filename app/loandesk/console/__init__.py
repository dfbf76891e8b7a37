"""The web console: HTML pages over the same service methods as the API."""
