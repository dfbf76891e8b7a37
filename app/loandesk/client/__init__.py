"""The Python client. It imports no server module."""

from loandesk.client.client import Client
from loandesk.client.transport import (
    BatchFailed,
    ServerFault,
    TrainingFailed,
    Unconfirmed,
    Unreachable,
)

__all__ = ["BatchFailed", "Client", "ServerFault", "TrainingFailed", "Unconfirmed", "Unreachable"]
