"""Keeps a replica's cached keys and deployments less than one second behind the database.

Requests drive the refresh. One that finds the cache aging starts a check, and one that finds it
expired waits for the check or is rejected. A replica without its database thus decides nothing.
"""

import asyncio
import math
import time
from contextlib import suppress

from loandesk.messages import Message
from loandesk.problems import Unavailable
from loandesk.services.access import AccessService
from loandesk.services.models.registry import ModelRegistry
from loandesk.store import installation
from loandesk.store.database import Database

_REFRESH_AGE_SECONDS = 0.25
_MAX_AGE_SECONDS = 0.8
_TIMEOUT_SECONDS = 2


class CacheRefresher:
    """Not thread-safe: use it only on the event loop."""

    def __init__(self, database: Database, access: AccessService, registry: ModelRegistry) -> None:
        self._database = database
        self._access = access
        self._registry = registry
        self.has_replicas = database.has_replicas
        self._revision: int | None = None
        # The start of the last successful check: every earlier commit is in the caches.
        self._fresh_as_of = -math.inf
        self._check_task: asyncio.Task[bool] | None = None

    async def wait_until_fresh(self, min_timestamp: float | None = None) -> None:
        """Return once the caches hold every commit before the monotonic time `min_timestamp`."""
        if not self.has_replicas:
            return
        now = time.monotonic()
        min_timestamp = min_timestamp or now - _MAX_AGE_SECONDS
        if now - self._fresh_as_of > _REFRESH_AGE_SECONDS:
            self._start_check()
        if self._fresh_as_of >= min_timestamp:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while await asyncio.shield(self._start_check()):
                    if self._fresh_as_of >= min_timestamp:
                        return
        raise Unavailable(Message("cache_refresh_failed", seconds=_TIMEOUT_SECONDS))

    async def check_ready(self) -> None:
        """Raise `Unavailable` unless a decision could be stored now."""
        # A small write can still succeed on a disk where decisions have just failed.
        if time.monotonic() - self._database.last_failure_time > 1:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await self.wait_until_fresh()
                    return await asyncio.wrap_future(self._database.probe_write())
        raise Unavailable(Message("database_not_writable"))

    def _start_check(self) -> asyncio.Task[bool]:
        """Return the running check, starting one if there is none."""
        if self._check_task is None or self._check_task.done():
            self._check_task = asyncio.create_task(asyncio.to_thread(self._refresh_if_changed))
        return self._check_task

    def _refresh_if_changed(self) -> bool:
        """Reload the caches if the revision has changed. Return False if the database failed."""
        start_time = time.monotonic()
        try:
            with self._database.read(urgent=True) as transaction:
                revision = installation.get_revision(transaction)
            if revision != self._revision:
                self._access.refresh_cache()
                self._registry.refresh_cache()
        except Unavailable:
            return False
        self._revision, self._fresh_as_of = revision, start_time
        return True
