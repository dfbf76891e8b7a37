"""Temporary copies of a database, which hold personal data and must not outlive their process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loandesk.messages import Message
from loandesk.problems import Conflict

# The pipe closes however the parent ends, even by SIGKILL.
_CLEANUP_SCRIPT = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


@contextmanager
def create_scratch_directory(parent_directory: Path | None = None) -> Iterator[Path]:
    """Yield a private directory that a watchdog process deletes when this block or process ends."""
    parent_directory = parent_directory or Path(tempfile.gettempdir())
    try:
        parent_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory = tempfile.mkdtemp(prefix=".loandesk-unfinished-", dir=parent_directory)
    except OSError as error:
        path = str(parent_directory)
        raise Conflict(Message("file_write_failed", path=path, cause=error.strerror)) from None
    command = [sys.executable, "-I", "-S", "-c", _CLEANUP_SCRIPT, directory]
    # Its own session, so that a signal to this process's group does not reach it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(directory)
