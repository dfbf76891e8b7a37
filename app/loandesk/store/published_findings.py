"""Queries on the monitoring findings that have been published to webhooks."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from loandesk.store.schema import published_findings


class FindingKey(NamedTuple):
    model: str
    version: int
    code: str
    # Empty if the finding concerns no input.
    feature: str


def find_last_seen_time(connection: Connection, key: FindingKey) -> datetime | None:
    query = select(published_findings.c.last_seen_at).filter_by(**key._asdict())
    last_seen_at: datetime | None = connection.scalar(query)
    return last_seen_at


def set_last_seen_time(connection: Connection, key: FindingKey, timestamp: datetime) -> None:
    connection.execute(delete(published_findings).filter_by(**key._asdict()))
    connection.execute(insert(published_findings).values(**key._asdict(), last_seen_at=timestamp))
