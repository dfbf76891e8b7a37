"""Locating and running the external programs that these tests use."""

import shutil
import subprocess
from pathlib import Path

from tests.harness import skip_or_fail

TEST_DIRECTORY = Path(__file__).parent
TIMEOUT_SECONDS = 300


def find_program(name, description):
    """Return the path of `name`, a command or a path. Skip or fail the test if it is absent."""
    return shutil.which(name) or skip_or_fail(description)


def run_program(*command, **options):
    """Return the standard output of `command`, which must exit with status 0."""
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
