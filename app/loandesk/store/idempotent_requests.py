"""Queries on the idempotency keys of requests that created a job or an API key."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select, update

from loandesk.store.rows import fetch_first
from loandesk.store.schema import idempotent_requests as requests


@dataclass(frozen=True, slots=True)
class RequestRow:
    request_hash: bytes
    payload_hash: bytes
    resource_id: str
    error_status: int | None = None


def insert_request(connection: Connection, request: RequestRow) -> None:
    connection.execute(insert(requests).values(asdict(request)))


def find_request(connection: Connection, request_hash: bytes) -> RequestRow | None:
    query = select(requests).where(requests.c.request_hash == request_hash)
    return fetch_first(connection, query, RequestRow)


def delete_request(connection: Connection, resource_id: str) -> None:
    connection.execute(delete(requests).where(requests.c.resource_id == resource_id))


def get_error_status(connection: Connection, resource_id: str) -> int | None:
    query = select(requests.c.error_status).where(requests.c.resource_id == resource_id)
    status: int | None = connection.scalar(query)
    return status


def set_error_status(connection: Connection, resource_id: str, status: int) -> None:
    query = update(requests).where(requests.c.resource_id == resource_id)
    connection.execute(query.values(error_status=status))
