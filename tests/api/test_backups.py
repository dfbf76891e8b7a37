"""`loandesk backup` and `loandesk restore`."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

from loandesk.store.schema import metadata
from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    count_rows,
    create_records,
    get_json,
    train_version,
)
from tests.api.messages import assert_command_error
from tests.harness import assert_status, wait_until

pytestmark = pytest.mark.both_databases

LISTING_PATHS = [
    "/models",
    "/decisions",
    "/admin/models/loans/versions",
    "/admin/holds",
    "/admin/books",
    "/admin/keys",
    "/admin/events",
]
MAX_DECISIONS_PER_THREAD = 100_000


def get_listings(app):
    """Return the response of each of LISTING_PATHS, without `last_used_at`, which they change."""
    listings = {path: get_json(app, path) for path in LISTING_PATHS}
    for key in listings["/admin/keys"]["items"]:
        del key["last_used_at"]
    return listings


def test_backup_under_load_contains_every_earlier_decision(
    start_server, create_in_process_app, empty_settings, database, tmp_path
):
    server, backup_path = start_server(), tmp_path / "backup.db"
    decision_ids, stop_event = [], threading.Event()

    def score_until_stopped():
        for _ in range(MAX_DECISIONS_PER_THREAD):
            if stop_event.is_set():
                return
            decision_ids.append(server.score(SALARY_MODEL, SALARY_APPLICANT)["id"])

    with ThreadPoolExecutor(4) as executor:
        futures = [executor.submit(score_until_stopped) for _ in range(4)]
        try:
            wait_until(lambda: len(decision_ids) >= 50)
            expected_ids = set(decision_ids)
            assert server.run_command("backup", backup_path).returncode == 0
        finally:
            stop_event.set()
    assert [future.exception() for future in futures] == [None] * 4
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [backup_path]
    result = server.run_command("backup", backup_path)
    assert_command_error(result, "backup_file_exists", path=str(backup_path))

    settings = empty_settings(database) | {"admin_key": server.admin_key}
    with closing(create_in_process_app(tmp_path, **settings)) as target:
        assert target.run_command("restore", backup_path).returncode == 0
        assert_command_error(target.run_command("restore", backup_path), "restore_target_not_empty")
        assert target.run_command("verify").returncode == 0
        assert {row.id for row in target.execute_sql("SELECT id FROM decisions")} >= expected_ids
        assert target.start().score(SALARY_MODEL, SALARY_APPLICANT)["decision"] == "approve"


@pytest.mark.usefixtures("cluster")
def test_restore_moves_all_data_to_the_other_backend(
    start_app, create_in_process_app, empty_settings, database, tmp_path
):
    source = start_app(admin_key="the-same-key-in-source-and-target")
    request, decision = create_records(source)
    expected_listings = get_listings(source)
    target_database = "postgresql" if database == "sqlite" else "sqlite"
    settings = empty_settings(target_database) | {"admin_key": source.admin_key}
    with closing(create_in_process_app(tmp_path, **settings)) as target:
        if database == "sqlite":
            backup_path = source.directory / "data/loandesk.db"
            result = target.run_command("restore", backup_path)
            assert_command_error(result, "database_in_use", path=str(backup_path))
            source.stop()
        else:
            source.stop()
            backup_path = tmp_path / "backup.db"
            assert source.run_command("backup", backup_path).returncode == 0
        options = [] if database == "sqlite" else ["--keep-all-keys"]
        assert target.run_command("restore", backup_path, *options).returncode == 0
        for table in metadata.tables:
            assert count_rows(target, table) == count_rows(source, table), table
        engine = create_engine(target.database_url, poolclass=NullPool)
        with engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        target.start()
        assert get_listings(target) == expected_listings
        assert assert_status(target.admin.post(**request)) == decision
        assert train_version(target, "loans")["rows"] == 600
        assert target.run_command("verify").returncode == 0
