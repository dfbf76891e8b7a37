"""The hash chain reveals any edit, insertion or deletion, and survives erasure and copying."""

import json
import math
import random
import threading
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    NullPool,
    Text,
    and_,
    create_engine,
    text,
)

from loandesk.services.chain import appending
from loandesk.services.chain.digests import DELETED_SALT, SALT_BYTES, split_bytes
from loandesk.services.chain.verification import verify_chain
from loandesk.store import chain_segments, chained_tables
from loandesk.store.chained_tables import CHAINED_TABLES
from loandesk.store.schema import UtcDateTime
from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    count_rows,
    post_erasure,
    report_outcomes,
    score_rows,
)
from tests.api.messages import render_cli_message
from tests.harness import assert_status, wait_until

REVIEW = {"decision": "decline", "reasons": ["Phiếu lương giả."], "note": "Line 1\nLine 2"}


def create_records(app, references="abcd"):
    """Create a reviewed decision with an outcome for each of `references`. Return their ids."""
    ids = []
    for reference in references:
        decision = app.score(SALARY_MODEL, {**SALARY_APPLICANT, "reference": reference})
        report_outcomes(app, [decision | {"outcome": "bad"}])
        assert_status(app.admin.post(f"/decisions/{decision['id']}/review", json=REVIEW), 201)
        ids.append(decision["id"])
    return ids


def create_checkpoint(app):
    result = app.run_command("checkpoint")
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def assert_verified(app, *arguments):
    result = app.run_command("verify", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def assert_reported(app, row_id, code, *arguments, **parameters):
    result = app.run_command("verify", *arguments)
    assert result.returncode == 1, result.stdout + result.stderr
    assert f"{row_id}: {render_cli_message(code, **parameters)}" in result.stdout


@pytest.fixture
def unchained_app(start_app, monkeypatch):
    """An app that chains only at start-up and shutdown."""
    monkeypatch.setattr(appending, "run_periodically", lambda *_: nullcontext())
    return start_app()


def generate_edit(column, value):
    """Return a value of `column` that differs from `value` as little as possible."""
    if isinstance(column.type, JSON):
        return ["edited"]
    if isinstance(column.type, Boolean):
        return not value
    if isinstance(column.type, Float):
        return math.nextafter(value or 0, 2)
    if isinstance(column.type, Integer):
        return (value or 0) + 1
    if isinstance(column.type, UtcDateTime):
        return (value or datetime.now(UTC)) + timedelta.resolution
    return (value or b"") + b"x" if isinstance(column.type, LargeBinary) else f"{value}x"


def verify_after_statement(app, statement):
    """Return the differences that `statement` causes, and roll it back."""
    with closing(open_connection(app)) as connection:
        assert connection.execute(statement).rowcount == 1
        uncommitted = SimpleNamespace(read=lambda: nullcontext(connection))
        return {item.id: item.message.code for item in verify_chain(uncommitted, None)}


def open_connection(app):
    """Return a connection that does not enforce foreign keys."""
    connection = create_engine(app.database_url, poolclass=NullPool).connect()
    if connection.dialect.name == "postgresql":
        connection.execute(text("SET session_replication_role = replica"))
    return connection


@pytest.mark.both_databases
def test_any_edited_or_deleted_row_is_named(start_app):
    app = start_app()
    assert_status(post_erasure(app, id=create_records(app)[0]))
    app.stop()
    generator = random.Random(17)
    for name, chained in CHAINED_TABLES.items():
        table = chained.table
        with closing(open_connection(app)) as connection:
            rows = connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
        # None stands for a deletion.
        for column_name in (None, *chained.immutable, *chained.erasable, *chained.replaceable):
            row = generator.choice(rows)
            condition = and_(*(column == row[column.name] for column in table.primary_key))
            statement = table.delete()
            if column_name:
                value = generate_edit(table.c[column_name], row[column_name])
                statement = table.update().values({column_name: value})
            row_id = "/".join([name, *(str(row[column.name]) for column in table.primary_key)])
            expected_code = "row_edited" if column_name else "row_deleted"
            actual = verify_after_statement(app, statement.where(condition))
            assert actual == {row_id.removeprefix("decisions/"): expected_code}, column_name


@pytest.mark.both_databases
def test_inserted_row_is_named_and_never_chained(start_app):
    app = start_app()
    [decision_id] = create_records(app, "a")
    app.execute_sql(
        "INSERT INTO outcomes (decision_id, number, created_at, reporter_key, outcome, model) "
        "SELECT decision_id, 2, created_at, reporter_key, 'good', model FROM outcomes"
    )
    app.restart()
    assert_reported(app, f"outcomes/{decision_id}/2", "row_inserted")


def test_rows_are_chained_in_the_background(start_app):
    app = start_app()
    create_records(app, "a")
    wait_until(lambda: count_rows(app, "chain_queue") == 0)
    app.execute_sql("UPDATE outcomes SET outcome = 'good'")
    assert app.run_command("verify").returncode == 1


def test_an_upload_defers_chaining_at_most_nine_times(unchained_app):
    app = unchained_app
    create_records(app, "a")
    service = appending.ChainService(app.services.chain.database, lambda: True)
    are_chained = []
    for _ in range(10):
        service.chain_unless_deferred(threading.Event())
        are_chained.append(count_rows(app, "chain_queue") == 0)
    assert are_chained == [False] * 9 + [True]


def test_queued_rows_verify_and_are_chained_at_shutdown(unchained_app):
    app = unchained_app
    first_id, second_id = create_records(app, "ab")
    assert_status(post_erasure(app, id=first_id))
    assert count_rows(app, "chain_queue") > 0
    assert_verified(app)
    app.execute_sql("DELETE FROM outcomes WHERE decision_id = :id", id=second_id)
    app.stop()
    assert count_rows(app, "chain_queue") == 0
    assert_reported(app, f"outcomes/{second_id}/1", "row_deleted")
    assert "Differences: 1." in app.run_command("verify").stdout


@pytest.mark.both_databases
def test_late_commit_with_an_old_id_is_chained(start_app, monkeypatch):
    app = start_app()
    create_records(app, "a")
    checkpoint = create_checkpoint(app)
    past = datetime.now(UTC) - timedelta(hours=1)
    monkeypatch.setattr("loandesk.services.decisions.pipeline.get_utc_now", lambda: past)
    late_id = app.score(SALARY_MODEL, SALARY_APPLICANT)["id"]
    assert create_checkpoint(app) != checkpoint
    assert_verified(app, "--checkpoint", checkpoint)
    app.execute_sql("DELETE FROM decisions WHERE id = :id", id=late_id)
    assert_reported(app, late_id, "row_deleted")


@pytest.mark.parametrize("rival", ["erasure", "checkpoint"])
def test_segments_that_became_stale_while_hashing_are_discarded(unchained_app, monkeypatch, rival):
    app = unchained_app
    [decision_id] = create_records(app, "a")
    database = app.services.chain.database
    run_rival = {
        "erasure": partial(post_erasure, app, id=decision_id),
        "checkpoint": partial(create_checkpoint, app),
    }
    pending = [run_rival[rival]]

    def write_after_rival(operation):
        if pending:
            pending.pop()()
        return database.write(operation)

    appending.chain_queued_rows(SimpleNamespace(read=database.read, write=write_after_rival))
    assert_verified(app)
    query = "SELECT row_keys FROM chain_segments WHERE table_name = 'decisions' AND NOT is_erasure"
    assert app.execute_sql(query) == [(decision_id,)]


@pytest.mark.both_databases
def test_erasure_deletes_the_salts_and_keeps_a_checkpoint_valid(start_app, database):
    app = start_app()
    erased_id, *_ = create_records(app)
    checkpoint = create_checkpoint(app)

    def list_salts():
        with app.services.chain.database.read() as transaction:
            segments = chain_segments.list_segments(transaction, 0, 1000)
        return [
            salt
            for segment in segments
            for key, salt in zip(
                segment.list_row_keys(), split_bytes(segment.salts, SALT_BYTES), strict=False
            )
            if key.startswith(erased_id) and not segment.is_erasure
        ]

    salts = list_salts()
    assert_status(post_erasure(app, id=erased_id))
    assert list_salts() == [DELETED_SALT] * 2 != salts
    if database == "sqlite":
        stored = b"".join(path.read_bytes() for path in app.directory.glob("data/*.db*"))
        assert erased_id.encode() in stored
        assert not any(salt in stored for salt in salts)
    assert_verified(app, "--checkpoint", checkpoint)


def test_forged_erasure_cannot_hide_an_edit(start_app):
    app = start_app()
    edited_id, blanked_id = create_records(app, "ab")
    checkpoint = create_checkpoint(app)
    app.execute_sql("UPDATE reviews SET note = 'edited' WHERE decision_id = :id", id=edited_id)
    app.services.chain.database.write(partial(appending.chain_erasure, decision_ids=[edited_id]))
    assert_reported(app, f"reviews/{edited_id}/1", "row_edited", "--checkpoint", checkpoint)
    statement = "UPDATE reviews SET note = NULL, reasons = '[]' WHERE decision_id = :id"
    app.execute_sql(statement, id=blanked_id)
    assert_reported(app, f"reviews/{blanked_id}/1", "row_edited")


def test_checkpoint_reveals_a_rebuilt_chain(unchained_app):
    app = unchained_app
    [decision_id] = create_records(app, "a")
    checkpoint = create_checkpoint(app)
    app.execute_sql("UPDATE outcomes SET outcome = 'good'")
    app.execute_sql(
        "INSERT INTO chain_queue (table_name, row_keys) "
        "SELECT table_name, row_keys FROM chain_segments"
    )
    app.execute_sql("DELETE FROM chain_segments")
    assert_reported(app, checkpoint, "checkpoint_not_in_chain", "--checkpoint", checkpoint)
    assert_verified(app, "--checkpoint", create_checkpoint(app))
    assert_reported(app, checkpoint, "checkpoint_not_in_chain", "--checkpoint", checkpoint)
    assert app.run_command("verify", "--checkpoint", decision_id).returncode == 2

    app.execute_sql("UPDATE chain_segments SET hash = digests WHERE number = 1")
    assert_reported(app, "chain_segments/1", "row_edited")
    app.execute_sql("DELETE FROM chain_segments WHERE number = 1")
    assert_reported(app, "chain_segments/1", "row_deleted")


def test_keys_and_live_state_are_checked_against_events(start_app):
    app = start_app()
    key_id = app.create_key("client")["id"]
    assert_status(app.admin.delete(f"/admin/keys/{key_id}"))
    assert_status(app.admin.post(f"/admin/models/{SALARY_MODEL}/retire"))
    assert_verified(app)
    app.execute_sql("UPDATE keys SET revoked_at = NULL")
    app.execute_sql("UPDATE models SET live_version = 2 WHERE name = :name", name=SALARY_MODEL)
    revived = {"field": "revoked", "actual": "False", "expected": "True"}
    assert_reported(app, f"keys/{key_id}", "state_mismatch", **revived)
    activated = {"field": "live_version", "actual": "2", "expected": "None"}
    assert_reported(app, f"models/{SALARY_MODEL}", "state_mismatch", **activated)


def test_new_nullable_columns_are_covered_without_changing_old_digests(start_app, monkeypatch):
    app = start_app()
    [decision_id] = create_records(app, "a")
    checkpoint = create_checkpoint(app)
    chained = CHAINED_TABLES["reviews"]
    table = chained.table.to_metadata(MetaData())
    for column in (Column("added_number", Float), Column("added_text", Text)):
        table.append_column(column)
        app.execute_sql(f"ALTER TABLE reviews ADD COLUMN {column.name} {column.type}")
    immutable, erasable = (*chained.immutable, "added_number"), (*chained.erasable, "added_text")
    extended = replace(chained, table=table, immutable=immutable, erasable=erasable)
    monkeypatch.setitem(CHAINED_TABLES, "reviews", extended)
    assert_verified(app, "--checkpoint", checkpoint)
    for values in ("added_number = 0", "added_number = NULL, added_text = ''"):
        app.execute_sql(f"UPDATE reviews SET {values}")
        assert_reported(app, f"reviews/{decision_id}/1", "row_edited")


@pytest.mark.both_databases
def test_chain_survives_a_restore_into_the_other_database(
    unchained_app, database, cluster, tmp_path, monkeypatch
):
    app = unchained_app
    # Another orjson release would write other JSON text for the same values.
    with monkeypatch.context() as patch:
        patch.setattr(
            "loandesk.services.decisions.pipeline.dumps", lambda v: json.dumps(v).encode()
        )
        app.score(SALARY_MODEL, SALARY_APPLICANT, threshold=1)
        assert_status(post_erasure(app, id=create_records(app)[0]))
    checkpoint = create_checkpoint(app)
    create_records(app, "e")
    assert app.run_command("backup", tmp_path / "backup.db").returncode == 0
    url = cluster.create_database() if database == "sqlite" else f"sqlite:///{tmp_path}/new.db"
    for arguments in (
        ("restore", tmp_path / "backup.db"),
        ("checkpoint",),
        ("verify", "--checkpoint", checkpoint),
    ):
        result = app.run_command(*arguments, database_url=url)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.both_databases
def test_retention_and_many_pages_keep_a_checkpoint_valid(start_app, monkeypatch):
    monkeypatch.setattr("loandesk.store.chain_queue._PAGE_CHARACTERS", 200)
    monkeypatch.setattr("loandesk.store.chain_queue._MAX_KEYS_PER_ITEM", 4)
    monkeypatch.setattr("loandesk.services.chain.verification._KEYS_PER_READ", 3)
    app = start_app()
    past = datetime.now(UTC) - timedelta(days=2)
    with monkeypatch.context() as patch:
        patch.setattr("loandesk.services.decisions.pipeline.get_utc_now", lambda: past)
        create_records(app)
        score_rows(app, SALARY_MODEL, [SALARY_APPLICANT] * 30)
    checkpoint = create_checkpoint(app)
    assert count_rows(app, "chain_queue") == 0
    app.restart(retention_days=1)
    wait_until(lambda: app.execute_sql("SELECT count(applicant) FROM decisions") == [(0,)])
    assert_verified(app, "--checkpoint", checkpoint)


def test_rows_of_small_segments_are_read_together(unchained_app, monkeypatch):
    app, ids, reads = unchained_app, [], []
    for _ in range(30):
        ids.append(app.score(SALARY_MODEL, SALARY_APPLICANT)["id"])
        appending.chain_queued_rows(app.services.chain.database)
    app.execute_sql("UPDATE decisions SET grade = 'A' WHERE id = :id", id=ids[20])
    # The digests of this segment's neighbours must stay aligned with their rows.
    query = "SELECT number FROM chain_segments WHERE row_keys = :id"
    [[number]] = app.execute_sql(query, id=ids[15])
    app.execute_sql(
        "UPDATE chain_segments SET salts = :salts WHERE number = :n", salts=b"", n=number
    )
    get_row_contents = chained_tables.get_row_contents

    def record_read(transaction, chained, row_keys):
        reads.append(chained.table.name)
        return get_row_contents(transaction, chained, row_keys)

    monkeypatch.setattr(chained_tables, "get_row_contents", record_read)
    differences = verify_chain(app.services.chain.database, None)
    assert [difference.id for difference in differences] == [f"chain_segments/{number}", ids[20]]
    assert reads.count("decisions") <= 3


def test_deleting_every_decision_is_reported(start_app):
    app = start_app()
    ids = [app.score(SALARY_MODEL, SALARY_APPLICANT)["id"] for _ in range(2)]
    app.stop()
    app.execute_sql("DELETE FROM decisions")
    for decision_id in ids:
        assert_reported(app, decision_id, "row_deleted")
