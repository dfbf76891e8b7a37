"""Queries on models and their numbered versions and policies."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Column, Connection, Select, func, insert, select, update

from loandesk.schemas.models import TrainingReport
from loandesk.store.chain_queue import enqueue_rows, format_row_key
from loandesk.store.ids import get_utc_now
from loandesk.store.installation import increment_revision
from loandesk.store.rows import fetch_all, fetch_first
from loandesk.store.schema import models, policies, versions


@dataclass(frozen=True, slots=True)
class ModelRow:
    name: str
    live_version: int | None
    policy: int | None
    retrain_from: int | None
    book_columns: list[str]


@dataclass(frozen=True, slots=True)
class VersionRow:
    """A version without its `fitted` and `summary` columns, which can be megabytes."""

    model: str
    version: int
    created_at: datetime
    author_key: str | None
    book: str | None
    report: TrainingReport


@dataclass(frozen=True, slots=True)
class PolicyRow:
    model: str
    policy: int
    created_at: datetime
    author_key: str | None
    terms: dict[str, Any]


def list_models(connection: Connection) -> list[ModelRow]:
    return fetch_all(connection, select(models).order_by(models.c.name), ModelRow)


def find_model(connection: Connection, name: str) -> ModelRow | None:
    return fetch_first(connection, select(models).where(models.c.name == name), ModelRow)


def update_model(connection: Connection, name: str, **values: object) -> None:
    connection.execute(update(models).where(models.c.name == name).values(values))
    increment_revision(connection)


def upsert_model(connection: Connection, name: str, column_names: Iterable[str]) -> None:
    """Add `column_names` to the `book_columns` of model `name`, creating the model if needed."""
    model = find_model(connection, name)
    book_columns = sorted({*column_names, *(model.book_columns if model else ())})
    if model:
        update_model(connection, name, book_columns=book_columns)
    else:
        connection.execute(insert(models).values(name=name, book_columns=book_columns))


def get_latest_version_number(connection: Connection, model: str) -> int:
    """Return the highest version number of `model`, or 0 if it has none."""
    return _get_max_number(connection, versions.c.version, model)


def insert_version(
    connection: Connection,
    model: str,
    author_key: str | None,
    book_id: str | None,
    report: TrainingReport,
    artifact: dict[str, Any],
    summary: dict[str, Any],
) -> int:
    """Insert the next version of `model`, and return its number."""
    return _insert_numbered_row(
        connection,
        versions.c.version,
        model,
        author_key=author_key,
        book=book_id,
        report=report,
        fitted=artifact,
        summary=summary,
    )


def insert_policy(
    connection: Connection, model: str, author_key: str | None, terms: dict[str, Any]
) -> int:
    """Insert the next policy of `model`, and return its number."""
    number_column = policies.c.policy
    return _insert_numbered_row(
        connection, number_column, model, author_key=author_key, terms=terms
    )


def find_version(connection: Connection, model: str, number: int) -> VersionRow | None:
    query = select(*versions.c[VersionRow.__match_args__]).filter_by(model=model, version=number)
    return fetch_first(connection, query, VersionRow)


def get_version_document(
    connection: Connection, model: str, number: int, column: Literal["fitted", "summary"]
) -> dict[str, Any]:
    """Return the large JSON `column` of version `number` of `model`, which must exist."""
    query = select(versions.c[column]).filter_by(model=model, version=number)
    document: dict[str, Any] = connection.execute(query).scalar_one()
    return document


def find_policy(connection: Connection, model: str, number: int) -> PolicyRow | None:
    query = select(policies).filter_by(model=model, policy=number)
    return fetch_first(connection, query, PolicyRow)


def list_versions(
    connection: Connection, model: str, before: int | None, limit: int
) -> list[VersionRow]:
    """Return at most `limit` versions of `model` numbered below `before`, newest first."""
    query = select(*versions.c[VersionRow.__match_args__]).filter_by(model=model)
    return fetch_all(connection, _paginate(query, versions.c.version, before, limit), VersionRow)


def list_policies(
    connection: Connection, model: str, before: int | None, limit: int
) -> list[PolicyRow]:
    """Return at most `limit` policies of `model` numbered below `before`, newest first."""
    query = select(policies).filter_by(model=model)
    return fetch_all(connection, _paginate(query, policies.c.policy, before, limit), PolicyRow)


def _get_max_number(connection: Connection, number_column: Column[int], model: str) -> int:
    query = select(func.max(number_column)).where(number_column.table.c.model == model)
    return connection.scalar(query) or 0


def _insert_numbered_row(
    connection: Connection, number_column: Column[int], model: str, **values: object
) -> int:
    number = _get_max_number(connection, number_column, model) + 1
    row = {"model": model, number_column.name: number, "created_at": get_utc_now(), **values}
    connection.execute(insert(number_column.table).values(row))
    enqueue_rows(connection, number_column.table, [format_row_key(model, number)])
    return number


def _paginate(
    query: Select[*tuple[Any, ...]], number_column: Column[int], before: int | None, limit: int
) -> Select[*tuple[Any, ...]]:
    if before is not None:
        query = query.where(number_column < before)
    return query.order_by(number_column.desc()).limit(limit)
