"""Grades and offers on the command line."""

import json
import re
from pathlib import Path

from tests.api.calls import SALARY_MODEL

PRICING = {
    "rules": [{"when": "amount > 20 * salary", "decision": "decline", "code": "exposure"}],
    "grades": [{"name": "Prime", "from": 0, "rate": 0.1, "max_amount": "3 * salary"}],
    "offer": {"amount_field": "amount", "loss_given_default": 0.5},
}


def test_pricing_is_set_and_printed(run_cli):
    Path("pricing.json").write_text(json.dumps(PRICING))
    arguments = ("policy", SALARY_MODEL, "--amend", "pricing.json", "--based-on", 1)
    stdout = run_cli(*arguments, "--accept-new-inputs").stdout
    assert "decline if amount > 20 * salary (exposure)" in stdout
    assert re.search(r"Prime.*10\.0%.*3 \* salary", stdout)
    assert run_cli(*arguments, exit_code=5).error.code == "policy_changed"

    applicant = ("score", SALARY_MODEL, "salary=7", "experience=1")
    stdout = run_cli(*applicant, "amount=20").stdout
    assert re.search(r"Offer +20 at 10\.00%; expected loss 2\.68", stdout)
    assert re.search(r"Counter-offer +21 at 10\.00%", run_cli(*applicant, "amount=50").stdout)
    assert re.search(r"Prime +2 +50\.0%", run_cli("monitor", SALARY_MODEL).stdout)
    stdout = run_cli("compare", SALARY_MODEL, "--policy", 1).stdout
    assert re.search(r"Amount counter-offered +21\.00", stdout)
