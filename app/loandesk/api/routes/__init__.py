"""The API routes. Each parses its request, calls one service method and renders the result."""
