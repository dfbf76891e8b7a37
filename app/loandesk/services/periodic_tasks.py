"""Background threads that run a task at an interval."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loandesk.problems import Unavailable

logger = logging.getLogger(__name__)

_CRASH_BACKOFF_SECONDS = 60


@contextmanager
def run_periodically(
    name: str, interval_seconds: float, task: Callable[[threading.Event], None]
) -> Iterator[None]:
    """Run `task` now and after every `interval_seconds`, until the block exits.

    `task` receives an event that is set at exit, which a long-running task must check.
    """
    stop_event = threading.Event()

    def run_loop() -> None:
        while not stop_event.is_set():
            try:
                task(stop_event)
            except Unavailable:
                pass  # `Database` has logged the cause.
            except Exception:
                logger.exception("Periodic task '%s' failed, and will be retried", name)
                stop_event.wait(_CRASH_BACKOFF_SECONDS)
            stop_event.wait(interval_seconds)

    thread = threading.Thread(target=run_loop, name=name)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
