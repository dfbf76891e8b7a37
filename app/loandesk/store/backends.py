"""Engines, locks and health checks for SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    NullPool,
    StaticPool,
    create_engine,
    event,
    false,
    make_url,
    text,
    update,
)
from sqlalchemy.exc import ArgumentError

from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.decision_writer import insert_into_postgresql, insert_into_sqlite
from loandesk.store.ids import get_utc_now
from loandesk.store.repeats import Repeats
from loandesk.store.schema import installation


def _create_engine(
    url: URL, begin_statement: str | None, *connect_statements: str, **options: Any
) -> Engine:
    """Return an engine that runs `connect_statements` on connect and `begin_statement` on begin."""
    engine = create_engine(
        url,
        hide_parameters=True,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        **options,
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: object) -> None:
        for statement in connect_statements:
            connection.execute(statement)
        connection.commit()

    if begin_statement:

        @event.listens_for(engine, "begin")
        def begin_transaction(connection: Connection) -> None:
            connection.exec_driver_sql(begin_statement)

    return engine


class SqliteBackend:
    """A SQLite file, used by one server process with one writing connection."""

    def __init__(self, file: Path) -> None:
        self.file = file
        url, manual_transactions = (
            URL.create("sqlite", database=str(file)),
            {"isolation_level": None},
        )
        self.reader = self.urgent_reader = _create_engine(
            url, "BEGIN", "PRAGMA query_only=ON", connect_args=manual_transactions, max_overflow=-1
        )
        self.writer = self.appender = _create_engine(
            url,
            "BEGIN IMMEDIATE",
            "PRAGMA synchronous=FULL",  # NORMAL can lose an acknowledged commit on power loss
            "PRAGMA fullfsync=ON",  # on macOS, a plain fsync leaves data in the drive's cache
            "PRAGMA secure_delete=ON",  # erased values are overwritten, not just unlinked
            "PRAGMA foreign_keys=ON",
            "PRAGMA cache_size=-6000",  # KiB: room for the index pages that a batch's slice touches
            "PRAGMA temp_store=MEMORY",  # else a long insert copies pages to a temporary file
            connect_args={**manual_transactions, "check_same_thread": False},
            poolclass=StaticPool,
        )

    @cached_property
    def _driver_connection(self) -> Any:
        """The writer's single `sqlite3` connection."""
        with closing(self.writer.raw_connection()) as pooled:
            return pooled.driver_connection

    def append_decisions(
        self, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes]
    ) -> Repeats:
        return insert_into_sqlite(self._driver_connection, groups, request_hashes)

    @contextmanager
    def lock_exclusively(self) -> Iterator[None]:
        """Create the database file if needed, and hold an exclusive lock on it."""
        file = self.file
        lock = FileLock(f"{file.resolve()}.lock", timeout=0, mode=0o600)
        try:
            try:
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock.acquire()
                # Owner-only from the first byte; SQLite gives its side files the same mode.
                file.touch(mode=0o600)
                with closing(sqlite3.connect(file)) as connection:
                    connection.execute("PRAGMA journal_mode=WAL")
            except Timeout:
                raise Conflict(Message("database_in_use", path=str(file))) from None
            except (OSError, sqlite3.Error) as error:
                message = Message("database_file_not_writable", path=str(file), cause=str(error))
                raise Conflict(message) from None
            yield
        finally:
            lock.release()

    def lock_startup(self) -> AbstractContextManager[None]:
        return nullcontext()

    def probe_write(self, connection: Connection) -> None:
        # A real change, since SQLite writes nothing for an update that alters nothing.
        connection.execute(update(installation).values(checked_at=get_utc_now()))

    def truncate_wal(self) -> bool:
        """Return whether the WAL was truncated. The timeout is short, as this blocks decisions."""
        with closing(self.writer.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA busy_timeout=20")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return not cursor.fetchall()[0][0]
            finally:
                cursor.execute("PRAGMA busy_timeout=5000")


class PostgresqlBackend:
    """A database shared by replicas. Writes are serialized; only appends run concurrently."""

    file = None

    # Advisory lock numbers: "loandesk" in ASCII, and the one after.
    _WRITE_LOCK_ID = 0x6C6F616E6465736B
    _STARTUP_LOCK_ID = _WRITE_LOCK_ID + 1
    # Connections of this service that hold a lock, and await their client within a statement.
    _TERMINATE_STALLED = text(
        "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
        "WHERE datname = current_database() AND usename = session_user "
        "AND application_name = current_setting('application_name') "
        "AND state = 'active' AND wait_event_type = 'Client' "
        "AND query_start < clock_timestamp() - make_interval(secs => :timeout_seconds) "
        "AND pid IN (SELECT pid FROM pg_locks WHERE locktype IN ('advisory', 'transactionid'))"
    )

    def __init__(self, parameters: Mapping[str, object]) -> None:
        """`parameters` are libpq's. No state outlives a transaction, as PgBouncer requires."""
        defaults = {
            # Time out on an unresponsive server within seconds.
            **{"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"},
            "application_name": "loandesk",
            # Among several hosts, find the primary.
            "target_session_attrs": "primary" if "," in str(parameters.get("host")) else "any",
        }
        create_pool = partial(
            _create_engine,
            URL.create("postgresql+psycopg"),
            connect_args={
                **defaults,
                **parameters,
                **{"client_encoding": "utf8", "prepare_threshold": None},
            },
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
        )
        # Urgent reads have a separate pool, which slow reports cannot exhaust.
        self.reader, self.urgent_reader = (
            create_pool(
                begin_statement,
                isolation_level="REPEATABLE READ",
                execution_options={"postgresql_readonly": True},
                pool_size=pool_size,
                max_overflow=2 * pool_size,
            )
            # With stale statistics, compiling a query can take 50 times as long as running it.
            for pool_size, begin_statement in ((4, "SET LOCAL jit = off"), (1, None))
        )
        configure_transaction = (
            # A frozen replica must not keep the others from writing.
            "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
            "set_config('jit', 'off', true), "
            # Whatever the server's default, a commit must be on disk when it returns.
            "CASE WHEN current_setting('synchronous_commit') = 'off' "
            "THEN set_config('synchronous_commit', 'on', true) END"
        )
        self.writer = create_pool(
            f"{configure_transaction}, pg_advisory_xact_lock({self._WRITE_LOCK_ID})"
        )
        self.appender = create_pool(configure_transaction)
        self._startup_engine = create_pool(None, poolclass=NullPool)

    def append_decisions(
        self, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes]
    ) -> Repeats:
        with self.appender.begin() as connection:
            return insert_into_postgresql(connection, groups, request_hashes)

    def lock_exclusively(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def lock_startup(self) -> Iterator[None]:
        """Hold an advisory lock in an open transaction, which ends even if this process dies."""
        with self._startup_engine.begin() as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({self._STARTUP_LOCK_ID})")
            yield

    def probe_write(self, connection: Connection) -> None:
        # The update fails on a read-only server, and locks no row that a frozen replica could hold.
        connection.execute(update(installation).where(false()).values(checked_at=None))
        # A transaction id forces a commit record.
        connection.exec_driver_sql("SELECT pg_current_xact_id()")

    def terminate_stalled_connections(self, timeout_seconds: float) -> int:
        """End the writes that replicas left unfinished for `timeout_seconds`. Return their count.

        No timeout of PostgreSQL applies while it awaits the rest of a statement, as in COPY.
        """
        with self.urgent_reader.connect() as connection:
            result = connection.execute(
                self._TERMINATE_STALLED, {"timeout_seconds": timeout_seconds}
            )
            return int(result.scalar_one())

    def truncate_wal(self) -> bool:
        # Dead tuples and the WAL are the database operator's responsibility: see docs/erasure.md.
        return True


type Backend = SqliteBackend | PostgresqlBackend


def create_backend(url: str) -> Backend:
    """Return the backend for the database `url`, without connecting."""
    scheme, _, location = url.partition("://")
    if scheme.partition("+")[0] in ("postgresql", "postgres"):
        # libpq's own parser, since SQLAlchemy's rejects a list of hosts with ports.
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict

        # The parser's error is not shown, because it can quote the password.
        with suppress(ProgrammingError):
            return PostgresqlBackend(conninfo_to_dict(f"postgresql://{location}"))
    elif scheme.partition("+")[0] == "sqlite":
        with suppress(ArgumentError, ValueError):
            if (path := make_url(url).database) not in (None, "", ":memory:"):
                return SqliteBackend(Path(str(path)).absolute())
    raise InvalidInput(Message("database_url_invalid"))
