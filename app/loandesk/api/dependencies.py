"""The authorized request, and the FastAPI dependencies that routes declare."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from loandesk.bootstrap import Services
from loandesk.messages import Language
from loandesk.services.idempotency import IDEMPOTENCY_HEADER
from loandesk.services.permissions import Principal
from loandesk.web.negotiation import find_request_language
from loandesk.web.requests import get_services

_IDEMPOTENCY_HEADER_NAME = IDEMPOTENCY_HEADER.lower().encode()


@dataclass(slots=True)
class AuthorizedRequest:
    """A minimal request. Starlette's headers and body cost as much CPU time as a decision."""

    services: Services
    caller: Principal
    query_string: bytes
    headers: dict[bytes, bytes]
    receive: Receive

    def get_header(self, name: bytes) -> str | None:
        """Return the value of the header with the lowercase `name`, or None if it is absent."""
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    @property
    def idempotency_key(self) -> str | None:
        return self.get_header(_IDEMPOTENCY_HEADER_NAME)

    async def read_body(self) -> bytes:
        chunks = []
        while (message := await self.receive())["type"] == "http.request":
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                return b"".join(chunks)
        raise ClientDisconnect


# These are coroutines because FastAPI runs a synchronous dependency in a thread.
async def _get_authorized_request(request: Request) -> AuthorizedRequest:
    authorized: AuthorizedRequest = request.state.authorized_request
    return authorized


async def _get_services(request: Request) -> Services:
    return get_services(request)


async def _get_caller(request: Request) -> Principal:
    caller: Principal = request.state.caller
    return caller


async def _get_language(request: Request) -> Language:
    return find_request_language(request) or "en"


AuthorizedRequestDep = Annotated[AuthorizedRequest, Depends(_get_authorized_request)]
ServicesDep = Annotated[Services, Depends(_get_services)]
CallerDep = Annotated[Principal, Depends(_get_caller)]
LanguageDep = Annotated[Language, Depends(_get_language)]
