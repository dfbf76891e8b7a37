"""Temporary files for uploads, which exist only while they are being processed."""

import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from loandesk.store.ids import generate_id

_DIRECTORY_PREFIX = "loandesk-spool-"
_BLOCK_BYTES = 2**18


class UploadSpool:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._active_ids: set[str] = set()
        self._condition = threading.Condition()

    @property
    def is_busy(self) -> bool:
        return bool(self._active_ids)

    @contextmanager
    def track_operation(self) -> Iterator[str]:
        """Register an operation on applicants' data, which erasure waits for, and yield its id."""
        operation_id = generate_id()
        with self._condition:
            self._active_ids.add(operation_id)
        try:
            yield operation_id
        finally:
            with self._condition:
                self._active_ids.remove(operation_id)
                self._condition.notify_all()

    @contextmanager
    def store_upload(self, upload: BinaryIO) -> Iterator[Path]:
        """Copy `upload` to a file, and yield its path. The file is deleted when the block exits."""
        with self.store_chunks(iter(partial(upload.read, _BLOCK_BYTES), b"")) as path:
            yield path

    @contextmanager
    def store_chunks(self, chunks: Iterable[bytes]) -> Iterator[Path]:
        """Like `store_upload`, for the concatenation of `chunks`."""
        with self.track_operation() as operation_id:
            path = self._directory / operation_id
            try:
                with path.open("wb") as file:
                    file.writelines(chunks)
                yield path
            finally:
                path.unlink(missing_ok=True)

    def wait_for_active_operations(self, timeout_seconds: float) -> bool:
        """Wait until the operations that are active now have ended. Return False on timeout."""
        with self._condition:
            awaited_ids = set(self._active_ids)
            return self._condition.wait_for(
                lambda: self._active_ids.isdisjoint(awaited_ids), timeout_seconds
            )


@contextmanager
def open_spool(parent_directory: Path | None) -> Iterator[UploadSpool]:
    """Yield a spool in a private subdirectory of `parent_directory`, by default of TMPDIR."""
    parent_directory = parent_directory or Path(tempfile.gettempdir())
    # A directory whose lock is free belongs to a server that crashed.
    for lock_path in parent_directory.glob(f"{_DIRECTORY_PREFIX}*/in-use"):
        with suppress(OSError), FileLock(lock_path, timeout=0):
            shutil.rmtree(lock_path.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX, dir=parent_directory) as directory,
        FileLock(Path(directory, "claimed")) as lock,
    ):
        # The file is locked before it gets the name that other servers search for.
        Path(lock.lock_file).rename(Path(directory, "in-use"))
        yield UploadSpool(Path(directory))
