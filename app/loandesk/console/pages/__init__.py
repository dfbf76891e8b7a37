"""Page handlers. Each parses its request, calls the services and renders a template."""
