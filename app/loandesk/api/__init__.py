"""The JSON API: routes, bearer authentication and the OpenAPI document."""
