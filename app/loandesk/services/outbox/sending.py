"""The HTTP requests of webhook deliveries."""

import asyncio
import ssl
import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import orjson

from loandesk.schemas.webhooks import DeliveryError
from loandesk.services.outbox.signatures import build_signature_headers
from loandesk.store.webhook_deliveries import DeliveryRow

_HEADERS = {"content-type": "application/json", "user-agent": "Loandesk"}


class AttemptResult(NamedTuple):
    # None if the delivery succeeded.
    error: DeliveryError | None
    http_status: int | None = None


def send_deliveries(
    url: str, signing_key: bytes, rows: Sequence[DeliveryRow], timeout_seconds: float
) -> list[AttemptResult]:
    """POST each of `rows` to `url` concurrently, and return the result of each."""

    async def send_all() -> list[AttemptResult]:
        return await asyncio.gather(
            *(_send_delivery(url, signing_key, row, timeout_seconds) for row in rows)
        )

    # An event loop, because a socket's timeout applies to each read and not to the whole request.
    return asyncio.run(send_all())


async def _send_delivery(
    url: str, signing_key: bytes, row: DeliveryRow, timeout_seconds: float
) -> AttemptResult:
    # Imported here, so that a server without webhooks does not load it.
    import httpx

    message = {"id": row.id, "type": row.event, "timestamp": row.created_at, "data": row.data}
    body = orjson.dumps(message, option=orjson.OPT_UTC_Z)
    headers = _HEADERS | build_signature_headers(signing_key, row.id, int(time.time()), body)
    try:
        # Unlike a client, a transport follows no redirect, reads no proxy setting and logs no URL.
        async with (
            httpx.AsyncHTTPTransport(verify=_create_tls_context()) as transport,
            asyncio.timeout(timeout_seconds),
        ):
            request = httpx.Request("POST", url, headers=headers, content=body)
            response = await transport.handle_async_request(request)
            # The body is never read, and the HTTP parser limits the size of the headers.
            await response.aclose()
    except TimeoutError:
        return AttemptResult("timeout")
    except (httpx.TransportError, httpx.InvalidURL, OSError, UnicodeError) as error:
        return AttemptResult("tls_failed" if _is_tls_error(error) else "connection_failed")
    return AttemptResult(None if response.is_success else "http_status", response.status_code)


@cache
def _create_tls_context() -> ssl.SSLContext:
    """Return a context that trusts the system's certificates, or those in SSL_CERT_FILE."""
    return ssl.create_default_context()


def _is_tls_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None
