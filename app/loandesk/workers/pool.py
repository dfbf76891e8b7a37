"""The pool of worker processes that read files and train models.

polars and the learners would double the server's memory, and one file can take gigabytes.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from loandesk.workers.process import Channel, Task, WorkerProcess, get_idle_timeout_seconds

# A worker that is close to its idle timeout could exit while a task is being sent.
_IDLE_MARGIN_SECONDS = 10
# Allocators keep freed memory, so a worker that has grown beyond this is not reused.
_MAX_REUSABLE_MEMORY_BYTES = 2**30


class WorkerPool:
    """Starts one process per concurrent task, and keeps one idle process for reuse."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._idle_workers: deque[tuple[WorkerProcess, float]] = deque()

    def run_task(
        self,
        task: Task,
        *,
        inputs: Iterable[object] = (),
        cancel_event: threading.Event | None = None,
        timeout_seconds: float | None = None,
    ) -> Generator[Any]:
        """Run `task` in a worker and yield the items that it sends.

        The worker is killed on timeout, when `cancel_event` is set, or if the generator is closed.
        """
        worker = self._acquire_worker()
        try:
            timeout_seconds = timeout_seconds or self._timeout_seconds
            yield from worker.run_task(task, inputs, timeout_seconds, cancel_event)
        finally:
            is_reusable = worker.is_idle and worker.peak_memory_bytes < _MAX_REUSABLE_MEMORY_BYTES
            if is_reusable and not self._idle_workers:
                self._idle_workers.append((worker, time.monotonic()))
            else:
                worker.close()

    def call[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return the result of calling `function` in a worker."""
        results: list[T] = list(
            self.run_task(partial(_send_result, partial(function, *args, **kwargs)))
        )
        return results[0]

    def stream[**P, T](
        self, function: Callable[P, Iterable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[T]:
        """Yield the items of `function`, while a worker is still producing later ones."""
        return self.run_task(partial(_send_items, partial(function, *args, **kwargs)))

    def close(self) -> None:
        """Stop the idle workers. The pool remains usable."""
        while self._idle_workers:
            self._idle_workers.pop()[0].close()

    def _acquire_worker(self) -> WorkerProcess:
        with suppress(IndexError):
            worker, idle_since = self._idle_workers.pop()
            max_seconds = get_idle_timeout_seconds(worker.peak_memory_bytes) - _IDLE_MARGIN_SECONDS
            if time.monotonic() - idle_since < max_seconds and worker.is_alive():
                return worker
            worker.close()
        return WorkerProcess()


def _send_result(function: Callable[[], object], channel: Channel) -> None:
    channel.send(function())


def _send_items(function: Callable[[], Iterable[object]], channel: Channel) -> None:
    for item in function():
        channel.send(item)
