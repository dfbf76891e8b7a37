"""Access to the services of a request, and the limit on the size of its body."""

from fastapi import Request
from starlette.types import Message as AsgiMessage
from starlette.types import Receive

from loandesk.bootstrap import Services
from loandesk.messages import Message
from loandesk.problems import TooLarge


def get_services(request: Request) -> Services:
    services: Services = request.state.services
    return services


def limit_request_body(request: Request, limit: int) -> Request:
    """Return `request` with a body that raises `TooLarge` if it exceeds `limit` bytes."""
    content_length = request.headers.get("content-length")
    return Request(request.scope, limit_receive(request.receive, content_length, limit))


def limit_receive(receive: Receive, content_length: str | bytes | None, limit: int) -> Receive:
    """Return `receive` limited to `limit` bytes, or raise `TooLarge` if `content_length` is more.

    Starlette's body limit is not used: it responds in plain text and does not state the limit.
    """
    if content_length:
        _check_body_size(int(content_length), limit)
        return receive
    received_bytes = 0

    async def receive_with_limit() -> AsgiMessage:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        _check_body_size(received_bytes, limit)
        return message

    return receive_with_limit


def _check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(Message("request_body_too_large", max_bytes=limit))
