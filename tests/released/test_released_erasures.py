"""Decisions that the first release erased lose the hash of their idempotency key on upgrade."""

from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, text

from loandesk.store.backends import create_backend
from loandesk.store.database import Database
from loandesk.store.migration import upgrade_schema
from tests.released.loading import load_released_database

ERASED_WITH_HASH = "SELECT id FROM decisions WHERE applicant IS NULL AND request_hash IS NOT NULL"
UPLOAD_HASHES = "SELECT payload_hash FROM decisions WHERE request_row > 0 AND applicant IS NOT NULL"


@pytest.mark.both_databases
def test_upgrade_unlinks_erased_decisions(database, empty_settings, tmp_path):
    url = load_released_database(tmp_path, empty_settings(database).get("database_url"))
    with create_engine(url, poolclass=NullPool).begin() as connection:
        # The fixture has an erased single request. Erase a batch row as that release did.
        query = "SELECT id, request_hash, request_row FROM decisions WHERE request_row = 2"
        row_id, *expected_tombstone = connection.execute(text(query)).first()
        statement = (
            "UPDATE decisions SET applicant = NULL, reference = NULL, reference_hash = NULL, "
            "payload_hash = NULL WHERE id = :id"
        )
        connection.execute(text(statement), {"id": row_id})
        upload_hashes = set(connection.scalars(text(UPLOAD_HASHES)))
        assert len(connection.execute(text(ERASED_WITH_HASH)).all()) == 2

    backend = create_backend(url)
    with backend.lock_exclusively(), closing(Database(backend)) as upgraded:
        upgraded.write(upgrade_schema)
        with upgraded.read() as connection:
            assert connection.execute(text(ERASED_WITH_HASH)).all() == []
            tombstones = connection.execute(text("SELECT * FROM erased_batch_rows")).all()
            assert upload_hashes.isdisjoint(connection.scalars(text(UPLOAD_HASHES)))
            query = "SELECT request_hash FROM batch_secrets WHERE is_temporary"
            assert connection.scalars(text(query)).all() == expected_tombstone[:1]
    assert upload_hashes
    assert tombstones == [tuple(expected_tombstone)]
