"""The ASGI application that composes the API and the console, and its uvicorn runner."""
