"""Interrupted backups and restores, and keys that were revoked after a backup."""

import subprocess
import sys
from contextlib import closing

import pytest

from loandesk.problems import Conflict
from tests.api.messages import assert_command_error
from tests.harness import assert_problem, assert_status, build_environment, wait_until

# Runs a command that is killed just after it has copied the data.
KILLED_COMMAND = """
import os, signal
from loandesk.cli.main import main
from loandesk.services.operations import backups
backups.count_rows = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def run_and_kill(app, *arguments):
    command = [sys.executable, "-c", KILLED_COMMAND, *arguments]
    result = subprocess.run(command, cwd=app.directory, env=build_environment(**app.settings))
    assert result.returncode == -9


def test_killed_backup_leaves_no_file(start_app, tmp_path):
    run_and_kill(start_app(), "backup", tmp_path / "backup.db")
    wait_until(lambda: not any(tmp_path.iterdir()), timeout_seconds=30)


@pytest.mark.both_databases
def test_killed_restore_is_never_served_and_can_be_repeated(
    start_app, create_in_process_app, empty_settings, database, tmp_path
):
    backup_path = tmp_path / "backup.db"
    assert start_app().run_command("backup", backup_path).returncode == 0
    with closing(create_in_process_app(tmp_path, **empty_settings(database))) as target:
        run_and_kill(target, "restore", backup_path)
        assert_command_error(target.run_command("verify"), "restore_incomplete")
        with pytest.raises(Conflict) as raised:
            target.start()
        assert raised.value.code == "restore_incomplete"
        assert target.run_command("restore", backup_path).returncode == 0
        assert len(assert_status(target.start().admin.get("/models"))["items"]) == 2


def test_restore_revokes_every_key_that_is_not_kept(start_app, create_in_process_app, tmp_path):
    source, backup_path = start_app(), tmp_path / "backup.db"
    leaked, kept = source.create_key("client", "leaked"), source.create_key("client", "kept")
    assert source.run_command("backup", backup_path).returncode == 0
    with closing(create_in_process_app(tmp_path)) as target:
        result = target.run_command("restore", backup_path, "--keep-key", "mistyped")
        assert_command_error(result, "kept_key_not_found")
        result = target.run_command("restore", backup_path, "--keep-key", kept["id"])
        assert leaked["id"] in result.stdout
        target.start()
        for secret in (leaked["key"], source.admin_key):
            assert_problem(target.create_http_client(secret).get("/models"), 401)
        assert_status(target.create_http_client(kept["key"]).get("/models"))
        assert_status(target.admin.get("/admin/keys"))
        assert target.run_command("verify").returncode == 0
