"""A database written by the first release must open, whole, under this code.

These tests use only HTTP, the CLI and SQL. Never regenerate the fixture to make one pass.
"""

import re
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.harness import Server
from tests.released.comparison import find_differences, parse_csv
from tests.released.fixture import ENVIRONMENT_ADMIN_KEY, load_exchanges, send_request
from tests.released.loading import count_rows, load_released_database

# Recomputed floats may differ in their last digits between CPUs and NumPy releases.
TOLERANCE = 1e-9
STORED = {"exact_keys": {"reasons"}}
COMPARISON_OPTIONS = {
    "models": STORED,
    "versions": STORED,
    "administration": STORED,
    "decisions": STORED,
    "replays": STORED,
    "exports": STORED,
    "explanations": STORED | {"tolerance": TOLERANCE},
    "monitoring": {"tolerance": TOLERANCE},
    "scoring": {"tolerance": TOLERANCE},
    "retraining": {"tolerance": TOLERANCE},
}
RENAMED_TABLES = {"tallies": "rollup_segments"}
# A later learner may fit another model, but it must read the same data with the same spec.
RETRAINING_KEYS = {
    *("status", "model", "version", "spec", "data_hash"),
    *("rows", "good_rows", "features", "columns"),
}


def is_retry_of_erased_decision(exchange):
    """The release answered 409. The upgrade removes the key's hash, so it is a new decision."""
    return exchange["group"] == "replays" and exchange["response"]["status"] == 409


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def upgrade(request, tmp_path_factory):
    """Start a server on the released data, and replay every request in its recorded order."""
    directory = tmp_path_factory.mktemp("released")
    postgresql_url = None
    if request.param == "postgresql":
        postgresql_url = request.getfixturevalue("cluster").create_database()
    url = load_released_database(directory, postgresql_url)
    result = SimpleNamespace(row_counts_before=count_rows(url), responses=defaultdict(list))
    with closing(Server(directory, database_url=url, admin_key=ENVIRONMENT_ADMIN_KEY)) as server:
        server.start()
        result.row_counts_after = count_rows(url)
        result.changes = server.admin.get("/changes?limit=1000").json()["items"]
        result.reviews = server.execute_sql(
            "SELECT decision_id, number, decision FROM reviews ORDER BY created_at"
        )
        result.verification = server.run_command("verify")
        for exchange in load_exchanges():
            if is_retry_of_erased_decision(exchange):
                continue
            response = send_request(server.admin, exchange["request"])
            result.responses[exchange["group"]].append((exchange, response))
    assert result.responses.keys() == COMPARISON_OPTIONS.keys()
    return result


def select_expected_members(group, body):
    if group == "retraining":
        members = {key: value for key, value in body.items() if key in RETRAINING_KEYS}
        # Retraining now infers each direction that the spec does not declare.
        columns = [
            {key: value for key, value in column.items() if key != "monotonic" or value}
            for column in body.get("columns", ())
        ]
        return members | ({"columns": columns} if columns else {})
    if group == "scoring":
        body = {key: value for key, value in body.items() if key not in ("id", "created_at")}
    # What-ifs and the reasons of a new decision follow the current explanation revision.
    if group in ("scoring", "explanations"):
        body = {key: value for key, value in body.items() if key != "what_if"}
    return body


def remove_score_reasons(body):
    """Return `body` with only the reasons that come from a rule or an unsupported value."""
    if "results" in body:
        return body | {"results": list(map(remove_score_reasons, body["results"]))}
    if "reasons" not in body:
        return body
    reasons = [
        reason
        for reason in body["reasons"]
        if reason["code"] not in (reason["feature"], "below_threshold")
    ]
    return body | {"reasons": reasons}


def remove_reversal_warning(document):
    """A `json.loads` object hook that drops the warning added when a stored report is read."""
    if isinstance(warnings := document.get("warnings"), list):
        document["warnings"] = [item for item in warnings if item["code"] != "inputs_run_backwards"]
    return document


def test_stored_versions_that_run_backwards_are_flagged(upgrade):
    flagged_models = {
        response.json()["model"]
        for _, response in upgrade.responses["versions"]
        if "inputs_run_backwards" in response.text
    }
    assert {"curves", "credit-tree"} <= flagged_models
    assert "salary-experience" not in flagged_models


def test_migration_keeps_every_row(upgrade):
    assert all(upgrade.row_counts_before.values())
    actual = {
        table: upgrade.row_counts_after.get(RENAMED_TABLES.get(table, table))
        for table in upgrade.row_counts_before
    }
    assert actual == upgrade.row_counts_before


def test_stored_reviews_are_in_the_change_feed(upgrade):
    keys = ("decision_id", "review_number", "final_decision")
    assert upgrade.reviews
    assert [tuple(map(item["data"].get, keys)) for item in upgrade.changes] == upgrade.reviews


def test_every_recorded_decision_verifies(upgrade):
    result = upgrade.verification
    assert result.returncode == 0, result.stdout + result.stderr
    replayed_count, erased_count, difference_count = map(int, re.findall(r"\d+", result.stdout))
    assert replayed_count == upgrade.row_counts_before["decisions"] - 1
    assert (erased_count, difference_count) == (1, 0)


@pytest.mark.parametrize("group", COMPARISON_OPTIONS)
def test_responses_match_the_release(upgrade, group):
    differences = []
    for exchange, response in upgrade.responses[group]:
        expected = exchange["response"]
        label = "{method} {url}".format(**exchange["request"])
        media_type = response.headers["content-type"].partition(";")[0]
        assert response.status_code == expected["status"], f"{label}: {response.text[:500]}"
        assert media_type == expected["media_type"], label
        if media_type == "text/csv":
            bodies = parse_csv(expected["body"]), parse_csv(response.content.decode())
        else:
            actual = response.json(object_hook=remove_reversal_warning)
            bodies = select_expected_members(group, expected["body"]), actual
            if group == "scoring":
                bodies = map(remove_score_reasons, bodies)
        differences += find_differences(*bodies, path=f"{label} $", **COMPARISON_OPTIONS[group])
    assert not differences, "\n".join(differences[:20])
