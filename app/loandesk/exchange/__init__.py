"""Versions that enter or leave an installation, and their evaluation on a supplied file."""
