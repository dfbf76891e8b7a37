"""Creates the client from the LOANDESK_* environment variables."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from loandesk.cli.exit_codes import exit_on_problem
from loandesk.messages import Language, Message
from loandesk.problems import InvalidInput, Unauthenticated

if TYPE_CHECKING:
    from loandesk.client import Client

DEFAULT_URL = "http://127.0.0.1:8000"
_LOCAL_KEY_PATH = Path("data/admin.key")
# Short, so that an interactive user gets the error quickly if the server is down.
_DEFAULT_RETRY_SECONDS = 2


@contextmanager
def open_client(
    language: Language | None = None, *, is_anonymous: bool = False
) -> Iterator[Client]:
    """Yield a client. If the block raises a Problem, print it in `language` and exit."""
    from loandesk.client import Client

    url = os.environ.get("LOANDESK_URL") or DEFAULT_URL
    with exit_on_problem(language):
        retry_seconds = _read_retry_seconds()
        api_key, key_source = (None, "") if is_anonymous else _read_api_key(url)
        try:
            with Client(url, api_key, retry_for=retry_seconds) as client:
                yield client
        except Unauthenticated as problem:
            message = Message("configured_key_rejected", cause=problem.message, source=key_source)
            raise Unauthenticated(message) from problem


def _read_api_key(url: str) -> tuple[str, str]:
    """Return the API key for `url`, and the name of the variable or file that supplied it."""
    from loandesk.client.transport import is_loopback

    if api_key := os.environ.get("LOANDESK_KEY"):
        return api_key, "LOANDESK_KEY"
    if key_file := os.environ.get("LOANDESK_KEY_FILE"):
        path, source = Path(key_file), "LOANDESK_KEY_FILE"
    elif is_loopback(url) and _LOCAL_KEY_PATH.exists():
        path, source = _LOCAL_KEY_PATH, str(_LOCAL_KEY_PATH)
    else:
        raise Unauthenticated(Message("key_not_configured"))
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace"), source
    except OSError as error:
        # The path is omitted, because a user may have set LOANDESK_KEY_FILE to the key itself.
        message = Message("key_file_unreadable", source=source, cause=error.strerror)
        raise Unauthenticated(message) from None


def _read_retry_seconds() -> float:
    try:
        seconds = float(os.environ.get("LOANDESK_RETRY_SECONDS") or _DEFAULT_RETRY_SECONDS)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InvalidInput(Message("invalid_retry_seconds"))
    return seconds
