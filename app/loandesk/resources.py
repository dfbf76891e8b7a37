"""Paths of the packaged migrations and starter models."""

from pathlib import Path
from typing import Literal


def get_resource_directory(name: Literal["migrations", "models"]) -> Path:
    """Return the directory `name`: in the package for a wheel, else in the repository root."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
