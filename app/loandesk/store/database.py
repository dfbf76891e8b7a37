"""Transactions: concurrent readers, and one thread for each writing connection."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError, ProgrammingError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from loandesk.messages import Message
from loandesk.problems import Conflict, Unavailable
from loandesk.store.backends import Backend, PostgresqlBackend
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.repeats import Repeats

logger = logging.getLogger(__name__)

# Services treat a transaction as opaque, and only pass it to the functions of this package.
type Transaction = Connection

# insufficient_privilege, and invalid_schema_name if no schema of the search path is usable.
_PERMISSION_SQLSTATES = ("42501", "3F000")
_MAX_TRUNCATE_ATTEMPTS = 50
_TRUNCATE_RETRY_SECONDS = 0.1
_STALLED_WRITE_SECONDS = 20
STALL_CHECK_INTERVAL_SECONDS = 5


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # By the monotonic clock.
        self.last_failure_time = -math.inf
        # FIFO queues, so that a long series of small writes cannot starve decisions.
        self._executors = {
            engine: ThreadPoolExecutor(1, thread_name_prefix="writer")
            for engine in {backend.writer, backend.appender}
        }

    @property
    def has_replicas(self) -> bool:
        """Whether another process may write to the database."""
        return self.backend.file is None

    @contextmanager
    def translate_outages(self) -> Iterator[None]:
        """Log connection and storage errors raised in the block, and raise `Unavailable`."""
        try:
            yield
        except (OperationalError, InterfaceError, InternalError, PoolTimeout) as error:
            # Only the first line, because PostgreSQL quotes the row in later lines.
            cause = str(getattr(error, "orig", "connection pool timeout")).partition("\n")[0]
            if time.monotonic() - self.last_failure_time > 1:
                logger.error("The database failed: %s", cause)
            self.last_failure_time = time.monotonic()
            raise Unavailable(Message("database_unavailable")) from error
        except ProgrammingError as error:
            if getattr(error.orig, "sqlstate", None) not in _PERMISSION_SQLSTATES:
                raise
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(Message("database_permission_denied", cause=cause)) from error

    @contextmanager
    def read(self, *, urgent: bool = False) -> Iterator[Transaction]:
        """Yield a read-only snapshot. `urgent` is for the short reads that block decisions."""
        engine = self.backend.urgent_reader if urgent else self.backend.reader
        with self.translate_outages(), engine.connect() as connection:
            yield connection

    def write[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` in a transaction, and return its result once the commit is durable.

        Write transactions are serialized across all replicas.
        """
        writer = self.backend.writer
        return self._submit(writer, _run_transaction, writer, operation).result()

    def append_decisions(
        self, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes] = ()
    ) -> Future[Repeats]:
        """Insert `groups` concurrently with other replicas, and return a future of the commit.

        Its result has the rows that were omitted because they repeat an earlier decision.
        The future raises `IdempotencyKeysUsed` if any of `request_hashes` is already stored.
        """
        return self._submit(
            self.backend.appender, self.backend.append_decisions, groups, request_hashes
        )

    def probe_write(self) -> Future[None]:
        """Return a future of a trivial commit on the connection that stores decisions."""
        appender = self.backend.appender
        return self._submit(appender, _run_transaction, appender, self.backend.probe_write)

    def truncate_wal(self) -> None:
        """Truncate the write-ahead log, whose old pages still hold erased values."""
        for _ in range(_MAX_TRUNCATE_ATTEMPTS):
            if self._executors[self.backend.writer].submit(self.backend.truncate_wal).result():
                return
            time.sleep(_TRUNCATE_RETRY_SECONDS)
        raise Conflict(Message("wal_not_truncated"))

    def terminate_stalled_writes(self, _stop_event: threading.Event | None = None) -> None:
        """Roll back the writes of frozen replicas, whose locks would block this one forever."""
        if isinstance(self.backend, PostgresqlBackend):
            with self.translate_outages():
                count = self.backend.terminate_stalled_connections(_STALLED_WRITE_SECONDS)
            if count:
                logger.warning("Terminated %d database connections of a stalled replica", count)

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown()
        for engine in (self.backend.reader, self.backend.urgent_reader, *self._executors):
            engine.dispose()

    def _submit[T, *Ts](
        self, engine: Engine, operation: Callable[[*Ts], T], *arguments: *Ts
    ) -> Future[T]:
        def run_operation() -> T:
            with self.translate_outages():
                return operation(*arguments)

        # The context is copied so that a failure is logged with its request id.
        return self._executors[engine].submit(copy_context().run, run_operation)


def _run_transaction[T](engine: Engine, operation: Callable[[Transaction], T]) -> T:
    with engine.begin() as connection:
        return operation(connection)
