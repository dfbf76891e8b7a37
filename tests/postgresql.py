"""A temporary PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

from tests.harness import find_free_port, skip_or_fail


def _find_bin_directory():
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb_path = debian_paths[-1] if debian_paths else shutil.which("initdb")
    return Path(initdb_path).parent if initdb_path else skip_or_fail("PostgreSQL's initdb")


class Cluster:
    def __init__(self):
        self._bin_directory = _find_bin_directory()
        self._directory = Path(tempfile.mkdtemp(prefix="loandesk-postgresql-"))
        # PostgreSQL does not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory, self._user)
        self._port = find_free_port()
        self._database_numbers = count()
        self._run_program(
            "initdb", "--no-sync", "--auth=trust", "--username=loandesk", "--encoding=UTF8"
        )
        self.start()

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._directory, user=self._user, check=True, capture_output=True
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k ''"
        self._run_program("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        """Stop without a checkpoint, like a crash, so that the next start runs recovery."""
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        if (self._directory / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._directory)

    def create_database(self, template_url=None):
        """Create a database, empty or copied from `template_url`, and return its URL."""
        name = f"test_{next(self._database_numbers)}"
        template = template_url.rpartition("/")[2] if template_url else "template0"
        base_url = f"postgresql://loandesk@127.0.0.1:{self._port}"
        with psycopg.connect(f"{base_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{base_url}/{name}"
