"""The commands for policy previews and metadata filters, which also cover the client's methods."""

import json
import re
from pathlib import Path

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL


def test_preview_prints_rule_counts_and_warnings(run_cli):
    rule = {"when": "salary > 9 AND salary < 3", "decision": "decline", "code": "impossible"}
    Path("changes.json").write_text(json.dumps({"rules": [rule]}))
    stdout = run_cli("preview", SALARY_MODEL, "--amend", "changes.json").stdout
    assert re.search(r"impossible +decline +0 of \d+", stdout)
    assert "can never match" in stdout
    rules = run_cli("preview", SALARY_MODEL, "--json").json["rules"]
    assert [item["code"] for item in rules] == ["no_salary"]


def test_decisions_are_filtered_by_every_metadata_item(run_cli, server):
    metadata = {"branch": "HN:01", "created_at": "today"}
    decision = server.score(SALARY_MODEL, SALARY_APPLICANT | {"metadata": metadata})
    server.score(SALARY_MODEL, SALARY_APPLICANT | {"metadata": {"branch": "HN:01"}})
    filters = "--metadata", "branch:HN:01", "--metadata", "created_at:today"
    [match] = run_cli("decisions", *filters, "--json").json
    assert (match["id"], match["metadata"]) == (decision["id"], metadata)
    assert "HN:01" in run_cli("decisions", decision["id"]).stdout
