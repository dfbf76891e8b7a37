"""Throw-away migrations that run against the released database."""

import shutil
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlalchemy.exc import IntegrityError

from loandesk.problems import Conflict
from loandesk.store.backends import create_backend
from loandesk.store.database import Database
from loandesk.store.migration import get_head_revision, get_schema_revision, upgrade_schema
from loandesk.store.schema import metadata
from tests.harness import PROJECT_ROOT
from tests.released.loading import count_rows, load_released_database

MIGRATION_TEMPLATE = """
from alembic import op

revision = "9999"
down_revision = "{head_revision}"


def upgrade():
    with op.batch_alter_table("keys") as batch:
        batch.alter_column("name", nullable=True)
    with op.batch_alter_table("decisions") as batch:
        batch.alter_column("language", nullable=True)
    {last_statement}
"""


@pytest.fixture
def database_url(database, empty_settings, tmp_path):
    return load_released_database(tmp_path, empty_settings(database).get("database_url"))


@pytest.fixture
def released_database(database_url):
    backend = create_backend(database_url)
    with backend.lock_exclusively(), closing(Database(backend)) as opened:
        opened.write(upgrade_schema)
        yield opened


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    def write_script(last_statement=""):
        directory = shutil.copytree(PROJECT_ROOT / "migrations", tmp_path / "migrations")
        head_revision = max(path.name[:4] for path in directory.glob("versions/[0-9]*.py"))
        (directory / "versions/9999_test.py").write_text(
            MIGRATION_TEMPLATE.format(head_revision=head_revision, last_statement=last_statement)
        )
        monkeypatch.setattr("loandesk.store.migration.get_resource_directory", lambda _: directory)

    return write_script


def list_schema_changes(connection):
    return compare_metadata(MigrationContext.configure(connection), metadata)


def get_index_predicates(connection):
    return {
        index["name"]: [str(value) for value in index.get("dialect_options", {}).values()]
        for index in inspect(connection).get_indexes("decisions")
    }


def assert_foreign_keys_enforced(opened):
    with pytest.raises(IntegrityError, match=r"(?i)foreign key"):
        opened.write(lambda connection: connection.execute(text("DELETE FROM keys")))


def test_migration_alters_tables_that_rows_refer_to(released_database, database_url, add_migration):
    expected_row_counts = count_rows(database_url)
    with released_database.read() as connection:
        expected_predicates = get_index_predicates(connection)
    add_migration()

    released_database.write(upgrade_schema)

    with released_database.read() as connection:
        assert get_schema_revision(connection) == get_head_revision()
        assert {(change[0], *change[2:4]) for (change,) in list_schema_changes(connection)} == {
            ("modify_nullable", "keys", "name"),
            ("modify_nullable", "decisions", "language"),
        }
        assert get_index_predicates(connection) == expected_predicates
    assert count_rows(database_url) == expected_row_counts
    assert_foreign_keys_enforced(released_database)


@pytest.mark.parametrize(
    ("last_statement", "expected_errors", "expected_message"),
    [
        ("raise LookupError('injected')", LookupError, "injected"),
        (
            """op.execute("DELETE FROM keys WHERE role = 'reviewer'")""",
            (Conflict, IntegrityError),
            "table .reviews.",
        ),
    ],
    ids=["exception", "foreign-key-violation"],
)
def test_failed_migration_is_rolled_back(
    released_database,
    database_url,
    add_migration,
    last_statement,
    expected_errors,
    expected_message,
):
    expected_row_counts = count_rows(database_url)
    add_migration(last_statement)

    with pytest.raises(expected_errors, match=expected_message):
        released_database.write(upgrade_schema)

    with released_database.read() as connection:
        assert get_schema_revision(connection) < get_head_revision()
        assert list_schema_changes(connection) == []
    assert count_rows(database_url) == expected_row_counts
    assert_foreign_keys_enforced(released_database)
