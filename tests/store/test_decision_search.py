"""Searches return what a scan would, and a rare match costs no scan."""

from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations

import orjson
import pytest
from sqlalchemy import event, insert, text

from loandesk.store import schema
from loandesk.store.backends import create_backend
from loandesk.store.database import Database
from loandesk.store.decision_search import (
    DecisionFilter,
    count_matching_decisions,
    list_decision_ids,
)
from loandesk.store.decisions import erase_decisions, list_decisions
from loandesk.store.ids import generate_ids
from loandesk.store.metadata_index import list_entries
from loandesk.store.migration import upgrade_schema

ROW_COUNT = 8000
START_TIME = datetime(2027, 1, 1, tzinfo=UTC)
MIDDLE_TIME = START_TIME + timedelta(seconds=ROW_COUNT // 2)
# SQLite's virtual machine takes at least this many steps for each row that it visits.
SQLITE_STEPS_PER_ROW = 3


def build_row(index):
    """Return decision `index`. The first three have rare values, and later ones common values."""
    created_at, is_rare = START_TIME + timedelta(seconds=index), index < 3
    model = "old" if created_at < MIDDLE_TIME else "new"
    return {
        "id": generate_ids(created_at, 1)[0],
        "created_at": created_at,
        "model": "rare" if is_rare else model,
        "caller_key": "rare" if is_rare else ("first", "second")[index % 2],
        "decision": ("approve", "refer", "refer")[index] if is_rare else "decline",
        "metadata": {"channel": "web", "branch": "rare" if is_rare else str(index % 3)},
        "reference_hash": index.to_bytes(16),
        **{"version": 1, "policy": 1, "language": "en", "probability": 0.5, "threshold": 0.5},
        **{"points": 1, "reasons": [], "warnings": [], "applicant": {}, "seal": b""},
    }


ROWS = list(map(build_row, range(ROW_COUNT)))
IDS = [row["id"] for row in ROWS]
REVIEWS = {IDS[1]: ["approve", "decline"], IDS[7]: ["approve", "approve"]}


def get_final_decision(row):
    return REVIEWS.get(row["id"], [row["decision"]])[-1]


# Pairs of the arguments of a filter and the equivalent test of a row.
COMMON_CONDITIONS = [
    ({"since": START_TIME}, lambda row: True),
    ({"models": ("old", "new")}, lambda row: row["model"] != "rare"),
    ({"caller_keys": ("first", "rare")}, lambda row: row["caller_key"] != "second"),
    ({"decision": "decline"}, lambda row: row["decision"] == "decline"),
    ({"final_decision": "decline"}, lambda row: get_final_decision(row) == "decline"),
    ({"metadata": [("channel", "web")]}, lambda row: True),
    ({"awaiting_review": False}, lambda row: row["id"] != IDS[2]),
]
RARE_CONDITIONS = [
    ({"model": "rare"}, lambda row: row["model"] == "rare"),
    ({"model": "old", "since": MIDDLE_TIME}, lambda row: False),
    ({"models": ("rare", "absent")}, lambda row: row["model"] == "rare"),
    ({"caller_keys": ("rare", "absent")}, lambda row: row["caller_key"] == "rare"),
    ({"decision": "approve"}, lambda row: row["decision"] == "approve"),
    ({"final_decision": "approve"}, lambda row: get_final_decision(row) == "approve"),
    ({"awaiting_review": True}, lambda row: row["id"] == IDS[2]),
    ({"reference_hashes": [bytes(16)]}, lambda row: row["id"] == IDS[0]),
    ({"metadata": [("channel", "web"), ("branch", "rare")]}, lambda row: row["model"] == "rare"),
]


def insert_rows(connection):
    shared = {"created_at": START_TIME}
    for name in ("rare", "first", "second"):
        key = {"id": name, "name": name, "role": "client", "hash": b"", "family": name}
        connection.execute(insert(schema.keys), shared | key | {"from_environment": False})
    for name in ("rare", "old", "new"):
        connection.execute(insert(schema.models), {"name": name, "book_columns": []})
        version = {"model": name, "version": 1, "report": {}, "fitted": {}, "summary": {}}
        connection.execute(insert(schema.versions), shared | version)
        policy = {"model": name, "policy": 1, "terms": {}}
        connection.execute(insert(schema.policies), shared | policy)
    connection.execute(insert(schema.decisions), ROWS)
    entries = list_entries((row["id"], orjson.dumps(row["metadata"])) for row in ROWS)
    entry_rows = [{"item_hash": item_hash, "decision_id": id} for item_hash, id in entries]
    connection.execute(insert(schema.metadata_index), entry_rows)
    for id, rulings in REVIEWS.items():
        for number, decision in enumerate(rulings, 1):
            review = {"decision_id": id, "number": number, "decision": decision, "reasons": []}
            connection.execute(insert(schema.reviews), shared | review | {"reviewer_key": "rare"})
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))


@pytest.fixture(scope="module")
def populated_database(database, empty_settings, tmp_path_factory):
    default_url = f"sqlite:///{tmp_path_factory.mktemp('search')}/loandesk.db"
    backend = create_backend(empty_settings(database).get("database_url", default_url))
    with backend.lock_exclusively(), closing(Database(backend)) as opened:
        opened.write(upgrade_schema)
        opened.write(insert_rows)
        yield opened


@pytest.fixture
def connection(populated_database):
    with populated_database.read() as connection, connection.begin():
        yield connection


def count_plan_rows(node):
    """Return how many rows the scans of the executed PostgreSQL plan `node` have visited."""
    row_count = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
    own_count = row_count * node["Actual Loops"] if "Scan" in node["Node Type"] else 0
    return own_count + sum(map(count_plan_rows, node.get("Plans", ())))


@contextmanager
def count_visited_rows(connection):
    """Yield a list whose sum, after the block, is at least the rows that its queries visited."""
    counts, driver = [], connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.set_progress_handler(lambda: counts.append(10), 10 * SQLITE_STEPS_PER_ROW)
        yield counts
        driver.set_progress_handler(None, 0)
        return

    def explain_query(_connection, _cursor, statement, parameters, *_):
        plan = driver.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters)
        counts.append(count_plan_rows(plan.fetchone()[0][0]["Plan"]))

    event.listen(connection, "before_cursor_execute", explain_query)
    yield counts
    event.remove(connection, "before_cursor_execute", explain_query)


def test_rare_match_is_found_without_a_scan(connection):
    with count_visited_rows(connection) as counts:
        # No index holds erased decisions, so this shows what a scan counts.
        assert list_decisions(connection, DecisionFilter(erased=True), 20) == []
    assert sum(counts) >= ROW_COUNT
    for rare_arguments, is_rare_match in RARE_CONDITIONS:
        for arguments, is_match in COMMON_CONDITIONS:
            if arguments.keys() & rare_arguments.keys():
                continue
            conditions = DecisionFilter(**arguments, **rare_arguments)
            with count_visited_rows(connection) as counts:
                rows = list_decisions(connection, conditions, 20)
            expected = [row["id"] for row in ROWS if is_rare_match(row) and is_match(row)]
            assert [row.id for row in rows] == expected[::-1], conditions
            assert sum(counts) < ROW_COUNT / 4, conditions


@pytest.mark.parametrize("oldest_first", [False, True])
def test_page_of_common_matches_needs_no_scan(connection, oldest_first):
    for (first, is_first_match), (second, is_second_match) in combinations(COMMON_CONDITIONS, 2):
        conditions = replace(DecisionFilter(**first), **second)
        expected = [row["id"] for row in ROWS if is_first_match(row) and is_second_match(row)]
        expected.sort(reverse=not oldest_first)
        with count_visited_rows(connection) as counts:
            ids = list_decision_ids(
                connection, conditions, 20, expected[1], oldest_first=oldest_first
            )
        assert ids == expected[2:22], conditions
        assert sum(counts) < ROW_COUNT / 2, conditions


def test_count_equals_the_number_of_matches(connection):
    for arguments, is_match in (*COMMON_CONDITIONS, *RARE_CONDITIONS):
        expected = sum(map(is_match, ROWS))
        assert count_matching_decisions(connection, DecisionFilter(**arguments)) == expected
    assert count_matching_decisions(connection, DecisionFilter(models=())) == 0


def test_erasure_deletes_a_decisions_index_entries(populated_database):
    query = text("SELECT count(*) FROM metadata_index WHERE decision_id IN (:first, :second)")
    ids = {"first": IDS[0], "second": IDS[1]}
    with populated_database.backend.writer.connect() as connection:
        connection.execute(text("UPDATE decisions SET metadata = '[]' WHERE id = :second"), ids)
        assert connection.scalar(query, ids) == 4
        erase_decisions(connection, dict.fromkeys(ids.values(), b""))
        assert connection.scalar(query, ids) == 0
        connection.rollback()
