"""Offline commands must accept a database or backup that has not been migrated yet."""

from loandesk.services.decisions.verification import verify_record
from loandesk.services.operations.backups import create_backup, restore_backup
from loandesk.settings import Settings
from tests.released.fixture import extract_database
from tests.released.loading import count_rows


def test_unmigrated_database_is_backed_up_restored_and_verified(tmp_path):
    released_path = extract_database(tmp_path / "released.db")
    released = Settings(database_url=f"sqlite:///{released_path}")
    expected_counts = count_rows(released.database_url)
    backup_path = tmp_path / "backup.db"

    assert create_backup(released, backup_path) == expected_counts
    backup_bytes = backup_path.read_bytes()
    restored = Settings(database_url=f"sqlite:///{tmp_path}/restored/loandesk.db")
    assert (
        restore_backup(restored, backup_path).row_counts["decisions"]
        == expected_counts["decisions"]
    )

    for settings in (restored, Settings(database_url=f"sqlite:///{backup_path}")):
        result = verify_record(settings)
        assert result.replayed_count + result.erased_count == expected_counts["decisions"]
        assert result.differences == []
    assert backup_path.read_bytes() == backup_bytes
