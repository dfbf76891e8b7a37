from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, select, text

from loandesk.schemas.decisions import RESULT_FIELDS
from loandesk.store import events
from loandesk.store.backends import create_backend
from loandesk.store.database import Database
from loandesk.store.decisions import DecisionRow
from loandesk.store.migration import get_head_revision, get_schema_revision, upgrade_schema
from loandesk.store.schema import metadata


@pytest.fixture
def migrated_database(database, empty_settings, tmp_path):
    url = empty_settings(database).get("database_url", f"sqlite:///{tmp_path}/loandesk.db")
    backend = create_backend(url)
    with backend.lock_exclusively(), closing(Database(backend)) as opened:
        opened.write(upgrade_schema)
        yield opened


def test_migrations_produce_the_declared_schema(migrated_database):
    with migrated_database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert get_schema_revision(connection) == get_head_revision()


def test_decision_row_covers_every_column():
    columns = metadata.tables["decisions"].c.keys()
    assert {*RESULT_FIELDS, *DecisionRow.__match_args__} == {"result", *columns}


def test_failed_write_is_rolled_back(migrated_database):
    def append_event_and_fail(connection):
        events.append_event(connection, "export", None)
        raise LookupError

    with pytest.raises(LookupError):
        migrated_database.write(append_event_and_fail)
    with migrated_database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(metadata.tables["events"])) == 0


def test_commits_are_synced_to_disk(migrated_database, database):
    query, expected = {
        "sqlite": ("PRAGMA synchronous", 2),
        "postgresql": ("SHOW synchronous_commit", "on"),
    }[database]

    def read_setting(connection):
        return connection.scalar(text(query))

    assert migrated_database.write(read_setting) == expected
    with migrated_database.backend.appender.begin() as connection:
        assert read_setting(connection) == expected


def test_sqlite_commits_flush_the_drives_cache_on_macos(tmp_path):
    with closing(Database(create_backend(f"sqlite:///{tmp_path}/loandesk.db"))) as opened:
        assert opened.write(lambda connection: connection.scalar(text("PRAGMA fullfsync"))) == 1


@pytest.mark.server
def test_postgresql_compiles_no_query(empty_settings):
    def read_setting(connection):
        return connection.scalar(text("SHOW jit"))

    with closing(Database(create_backend(empty_settings("postgresql")["database_url"]))) as opened:
        assert opened.write(read_setting) == "off"
        with opened.read() as connection:
            assert read_setting(connection) == "off"
