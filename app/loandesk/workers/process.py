"""One worker process, and the pipe protocol between it and the server.

The server sends a task. The worker replies with any number of items and `_InputRequest`s, and then
with either `_Done` or `_Crash`.
"""

import gc
import logging
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple

from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, Problem, TooLarge
from loandesk.telemetry.logs import format_traceback

logger = logging.getLogger(__name__)

# An idle worker exits after one of these times, to release its memory. A small one waits longer,
# because starting a process takes longer than a small training.
_IDLE_TIMEOUT_SECONDS = 60
_SMALL_WORKER_IDLE_TIMEOUT_SECONDS = 900
_SMALL_WORKER_MEMORY_BYTES = 300 * 2**20
_ENTRY_POINT = f"import sys, {__name__} as worker; worker.serve_tasks(int(sys.argv[1]))"
_POLL_INTERVAL_SECONDS = 0.1


class Cancelled(Conflict):
    """The task was cancelled before it finished."""


class _Crash(NamedTuple):
    traceback: str


class _Done(NamedTuple):
    peak_memory_bytes: int
    problem: Problem | None = None


class _InputRequest:
    """Requests the next input item."""


class Channel:
    """A task's end of the pipe."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def send(self, item: object) -> None:
        self._pipe.send(item)

    def receive_inputs(self) -> Iterator[Any]:
        """Yield the task's inputs one at a time, so that neither process holds them all."""
        while True:
            self._pipe.send(_InputRequest())
            if (item := self._pipe.recv()) is None:
                return
            yield item


type Task = Callable[[Channel], None]


class WorkerProcess:
    def __init__(self) -> None:
        self._pipe, child_pipe = Pipe()
        # polars deadlocks after a fork, and multiprocessing's "spawn" would import the CLI again.
        with child_pipe:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _ENTRY_POINT, str(child_pipe.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[child_pipe.fileno()],
                # BLAS threads busy-wait, which takes processor time from scoring.
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            )
        self.peak_memory_bytes = 0
        self.is_idle = True

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        """Kill the process, even in the middle of a task."""
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def run_task(
        self,
        task: Task,
        inputs: Iterable[object],
        timeout_seconds: float,
        cancel_event: threading.Event | None,
    ) -> Iterator[Any]:
        """Run `task` in the process and yield the items that it sends. Raise any `Problem`."""
        self.is_idle = False
        self._send_item(task)
        remaining_inputs = iter(inputs)
        deadline = time.monotonic() + timeout_seconds
        while True:
            if cancel_event and cancel_event.is_set():
                raise Cancelled(Message("job_cancelled"))
            if time.monotonic() > deadline:
                raise InvalidInput(Message("worker_timeout", seconds=timeout_seconds))
            if not self._pipe.poll(_POLL_INTERVAL_SECONDS):
                continue
            match item := self._receive_item():
                case _Done(peak_memory_bytes, problem):
                    self.peak_memory_bytes, self.is_idle = peak_memory_bytes, True
                    if problem:
                        raise problem
                    return
                case _InputRequest():
                    self._send_item(next(remaining_inputs, None))
                case _:
                    yield item

    def _send_item(self, item: object) -> None:
        # If the process has died, the next `_receive_item` reports it.
        with suppress(ConnectionError):
            self._pipe.send(item)

    def _receive_item(self) -> object:
        try:
            item = self._pipe.recv()
        except EOFError, OSError:
            raise TooLarge(Message("worker_killed")) from None
        if isinstance(item, _Crash):
            logger.error("A worker process crashed:\n%s", item.traceback)
            raise RuntimeError("A worker process crashed")
        return item


def get_idle_timeout_seconds(peak_memory_bytes: int) -> int:
    is_small = peak_memory_bytes < _SMALL_WORKER_MEMORY_BYTES
    return _SMALL_WORKER_IDLE_TIMEOUT_SECONDS if is_small else _IDLE_TIMEOUT_SECONDS


def serve_tasks(pipe_descriptor: int) -> None:
    """Run the tasks that the server sends. This is the main function of a worker."""
    pipe = Connection(pipe_descriptor)
    # The server controls this process's lifetime.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Scoring has priority.
    os.nice(10)
    # The Linux OOM killer should choose this process rather than the server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Libraries' warnings on stderr can quote cells.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # A block of rows allocates thousands of objects, and reference counting frees them all.
    gc.set_threshold(50_000)
    while pipe.poll(get_idle_timeout_seconds(_get_peak_memory_bytes())):
        try:
            pipe.recv()(Channel(pipe))
            pipe.send(_Done(_get_peak_memory_bytes()))
        except Problem as problem:
            pipe.send(_Done(_get_peak_memory_bytes(), problem))
        except MemoryError:
            # The peak is reported as unbounded, so that the pool discards this worker.
            pipe.send(_Done(sys.maxsize, TooLarge(Message("worker_out_of_memory"))))
        except Exception as error:
            pipe.send(_Crash(format_traceback(error)))


def _get_peak_memory_bytes() -> int:
    # macOS reports bytes, and Linux kibibytes.
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
