"""Training, scoring and explanations on the public loan books."""

import csv
import itertools
import json
import math
import operator

import pytest

from tests.api.calls import train_version
from tests.harness import assert_status

GERMAN_BOOK = "german_credit.csv", {"target": "creditability", "good": "good"}
TAIWAN_BOOK = "UCI_Credit_Card.csv", {"target": "default.payment.next.month", "good": 0}
OPERATORS = {"<=": operator.le, ">": operator.gt, "==": operator.eq}


@pytest.mark.parametrize(
    ("file_name", "spec", "row_count"),
    [
        ("SouthGermanCredit.asc", {"target": "credit_risk", "good": 1}, 1000),
        ("crx.data", {"target": "P", "good": "+", "header": list("ABCDEFGHIJKLMNOP")}, 690),
        ("australian.dat", {"target": "O", "good": 1, "header": list("ABCDEFGHIJKLMNO")}, 690),
    ],
)
def test_model_scores_its_training_file(app, public_books_directory, file_name, spec, row_count):
    data = (public_books_directory / file_name).read_bytes()
    version = train_version(app, file_name, data, {"algorithm": "logistic", **spec}, activate=True)
    assert version["rows"] == row_count
    assert version["validation"]["auc"] > 0.75
    options = {"header": json.dumps(spec["header"])} if "header" in spec else {}
    response = app.admin.post(
        "/score/batch", params={"model": file_name}, files={"data": data}, data=options
    )
    assert sum("decision" in result for result in assert_status(response)["results"]) == row_count


def recompute_probability(explanation):
    """Return the probability that the steps of the explanation's path imply."""
    path = explanation["path"]
    if "log_odds" in path[0]:
        baseline = explanation["baseline"]
        log_odds = math.log(baseline / (1 - baseline)) + sum(step["log_odds"] for step in path)
        return 1 / (1 + math.exp(-log_odds))
    for step in path:
        if branches := step.get("branches"):
            return sum(branch["weight"] * branch["probability"] for branch in branches)
        assert OPERATORS[step["operator"]](step["value"], step["operand"])
    return path[-1]["probability"]


@pytest.mark.parametrize("algorithm", ["logistic", "c45"])
@pytest.mark.parametrize(
    ("file_name", "spec"), [GERMAN_BOOK, TAIWAN_BOOK], ids=["german", "taiwan"]
)
def test_adverse_decisions_have_faithful_explanations(
    app, public_books_directory, file_name, spec, algorithm
):
    model, book_path = f"{algorithm}-{file_name}", public_books_directory / file_name
    spec = {"algorithm": algorithm, "validation": "none", **spec}
    train_version(app, model, book_path, spec, activate=True)
    policy = {"threshold": 0.5, "refer_from": 0.4}
    assert_status(app.admin.put(f"/admin/models/{model}/policy", json=policy))
    with book_path.open() as book:
        rows = list(itertools.islice(csv.DictReader(book), 1000))

    def score_batch(applicants, threshold):
        query = {"threshold": threshold, "record": False}
        return app.score(model, applicants, "/score/batch", **query)["results"]

    counterfactual_count = 0
    for threshold in (0.5, 0.8, 0.95):
        adverse_pairs = [
            (row, result)
            for row, result in zip(rows, score_batch(rows, threshold), strict=True)
            if result["decision"] != "approve"
        ]
        assert all(1 <= len(result["reasons"]) <= 4 for _, result in adverse_pairs)
        assert len(adverse_pairs) > 50
        for row, result in adverse_pairs[:15]:
            explanation, probability = (
                app.score(model, row, "/explain", threshold=threshold),
                result["probability"],
            )
            assert explanation["reasons"] == result["reasons"]
            assert explanation["path"][-1]["probability"] == probability
            assert recompute_probability(explanation) == pytest.approx(probability, abs=1e-9)
            counterfactuals = explanation["what_if"]
            changed_rows = [row | {item["feature"]: item["value"]} for item in counterfactuals]
            assert [
                (item["decision"], item["probability"])
                for item in score_batch(changed_rows, threshold)
            ] == [("approve", item["probability"]) for item in counterfactuals]
            counterfactual_count += len(counterfactuals)
    assert counterfactual_count > 10
