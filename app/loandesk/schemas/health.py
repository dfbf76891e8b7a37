"""The response of the health checks."""

from typing import Literal, TypedDict


class Health(TypedDict):
    status: Literal["live", "ready"]
