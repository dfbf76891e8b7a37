"""Form parsing that rejects an empty or truncated body, which Starlette parses without an error.

Absent fields have defaults, so a lost field would otherwise retrain on the stored book or spec.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData
from starlette.types import Message as AsgiMessage
from starlette.types import Receive

from loandesk.messages import Message
from loandesk.problems import InvalidInput, Malformed

MAX_FIELD_BYTES = 2**20
_FORM_TYPES = (b"multipart/form-data", b"application/x-www-form-urlencoded")


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


class _BodyScanner:
    """Wraps `receive` to record whether the body has any bytes and contains `delimiter`."""

    def __init__(self, receive: Receive, delimiter: bytes) -> None:
        self._receive = receive
        self._delimiter = delimiter
        self._tail = b""
        self.has_bytes = False
        self.has_delimiter = False

    async def __call__(self) -> AsgiMessage:
        message = await self._receive()
        if chunk := message.get("body"):
            window = self._tail + chunk
            self._tail = window[-len(self._delimiter) :]
            self.has_bytes = True
            self.has_delimiter |= self._delimiter in window
        return message


@asynccontextmanager
async def parse_form(request: Request) -> AsyncIterator[FormData]:
    """Yield the form of `request`. It is empty only for a non-multipart request with no body."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    scanner = _BodyScanner(request.receive, b"--%s--" % parameters.get(b"boundary", b""))
    request = Request(request.scope, scanner)
    async with request.form(max_files=4, max_fields=10, max_part_size=MAX_FIELD_BYTES) as form:
        if is_multipart(request):
            if not form:
                raise InvalidInput.for_field("data", Message("multipart_form_empty"))
            if not scanner.has_delimiter:
                raise Malformed(Message("multipart_form_truncated"))
        elif not form:
            if media_type not in _FORM_TYPES:
                # A chunked body declares no length, so it must be read to detect content.
                await anext(request.stream())
            if scanner.has_bytes:
                raise InvalidInput(Message("multipart_form_required"))
        yield form
