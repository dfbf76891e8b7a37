"""Write `decisions.json.xz`: fitted models, policies, synthetic applicants and their decisions.

The models are stored, so that a change to a learner does not affect the test. Run this only when
decisions are meant to change, which also needs a new explanation or policy revision.
"""

import csv
import io
import json
import lzma
import random
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.policy import DERIVED, POLICY
from loandesk.sample_data import SAMPLE_SPEC, write_sample
from tests.harness import Server, assert_status

FULL_POLICY = POLICY | {
    "refer_from": 0.75,
    "rules": [
        *POLICY["rules"],
        {"field": "housing", "operator": "==", "value": "rent", "decision": "refer", "code": "rent"}
        | {"overrides_decline": True},
        {"when": "listed = 'Y' AND age > 30", "decision": "decline", "code": "listed"},
    ],
    "offer": POLICY["offer"] | {"loss_given_default": 0.45},
}
USE = "CASE WHEN card_utilisation > 0.5 THEN 'high' ELSE 'low' END"
CASES = {
    "logistic": ({}, None),
    "logistic_with_policy": ({"derived": DERIVED | {"use": USE}}, FULL_POLICY),
    "linear_classes": ({"options": {"shape": "linear"}, "multiclass": True}, None),
    "scorecard_with_policy": ({"options": {"shape": "scorecard"}, "derived": DERIVED}, FULL_POLICY),
    "credit_tree_with_policy": ({"algorithm": "c45", "derived": DERIVED}, FULL_POLICY),
    "classic_tree": ({"algorithm": "c45", "options": {"preset": "classic"}}, None),
}


def generate_csv(row_count, seed):
    text = io.StringIO()
    write_sample(text, row_count, seed)
    return text.getvalue()


def generate_applicants():
    """Return sample applicants, of which some have blanks, outliers and unseen categories."""
    generator = random.Random(0)
    applicants = list(csv.DictReader(io.StringIO(generate_csv(300, seed=5))))
    for applicant in applicants:
        del applicant["applied_on"], applicant["outcome"]
        applicant["listed"] = generator.choice(["N"] * 20 + ["Y", "", "perhaps"])
        for name in generator.sample(list(applicant)[1:], generator.choice([0, 0, 1, 3])):
            text = applicant[name]
            if not text or text[-1].isdigit():
                factor = generator.choice([0, 0.001, 0.1, 2, 5, 1000])
                applicant[name] = generator.choice(["", f"{float(text or 1) * factor:.4f}"])
            else:
                applicant[name] = generator.choice(["", "unseen", text.upper()])
    return applicants


def generate_case(server, name, applicants):
    spec, policy = CASES[name]
    spec = SAMPLE_SPEC | spec | {"validation": "none"}
    assert_status(server.train(name, generate_csv(20_000, seed=0), spec, activate=True), 201)
    if policy:
        assert_status(server.admin.put(f"/admin/models/{name}/policy", json=policy))
    else:
        applicants = [{k: v for k, v in each.items() if k != "listed"} for each in applicants]
    [[artifact]] = server.execute_sql("SELECT fitted FROM versions WHERE model = :m", m=name)
    query = "SELECT terms FROM policies WHERE model = :m ORDER BY policy DESC LIMIT 1"
    [[terms]] = server.execute_sql(query, m=name)
    results = server.score(name, applicants, "/score/batch", record=False)["results"]
    return {"artifact": json.loads(artifact), "policy": json.loads(terms), "results": results}


def main():
    applicants = generate_applicants()
    with tempfile.TemporaryDirectory() as directory, closing(Server(Path(directory))) as server:
        server.start()
        cases = {name: generate_case(server, name, applicants) for name in CASES}
    content = json.dumps({"applicants": applicants, "cases": cases}).encode()
    Path(__file__).with_name("decisions.json.xz").write_bytes(lzma.compress(content))


if __name__ == "__main__":
    main()
