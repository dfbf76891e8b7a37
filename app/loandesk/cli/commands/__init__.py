"""Command functions. typer shows each docstring as the --help text."""
