"""Use cases. Each service class receives only the dependencies that it uses."""
