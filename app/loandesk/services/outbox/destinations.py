"""Checks a webhook's URL against LOANDESK_WEBHOOK_HOSTS."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from loandesk.messages import Message
from loandesk.problems import InvalidInput

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Stricter than RFC 3986, so that every URL parser finds the same host: ASCII, and no user name.
_URL_PATTERN = re.compile(
    r"https?://([a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*|\[[0-9a-f:]+\])(:[0-9]{1,5})?"
    r"""([/?][!-"$-\[\]-~]*)?""",
    re.IGNORECASE | re.ASCII,
)


class Destination(NamedTuple):
    # Lowercase, with brackets if it is an IPv6 address.
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_destination(url: str) -> Destination:
    """Return the host and port of `url`. Raise `InvalidInput` unless it is a plain HTTP URL."""
    try:
        parts = urlsplit(url)
        if (match := _URL_PATTERN.fullmatch(url)) and parts.port != 0:
            return Destination(match[1].lower(), parts.port or _DEFAULT_PORTS[parts.scheme])
    except ValueError:
        pass
    raise InvalidInput.for_field("url", Message("webhook_url_invalid"))


class HostAllowlist:
    def __init__(self, setting: str) -> None:
        """`setting` is a comma-separated list of `host` (any port) or `host:port`."""
        self._entries = {entry.strip().lower() for entry in setting.split(",")} - {""}

    def is_allowed(self, destination: Destination) -> bool:
        return destination.host in self._entries or str(destination) in self._entries
