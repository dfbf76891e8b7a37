"""The JSON shapes of responses, shared by server, client and CLI. Standard library only."""
