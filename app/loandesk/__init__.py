"""Loandesk: a loan-decision service that trains, versions, scores and explains."""

from typing import TYPE_CHECKING

__all__ = ["Client"]

if TYPE_CHECKING:
    from loandesk.client import Client
else:

    def __getattr__(name: str) -> object:
        # Imported lazily, because the server and its worker processes also import this package.
        if name != "Client":
            raise AttributeError(f"module 'loandesk' has no attribute '{name}'")
        from loandesk.client import Client

        return Client
