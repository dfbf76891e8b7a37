"""Sampling weights and a chosen validation date, from the spec to the stored version."""

import numpy as np
import pytest

from tests.api.calls import train_version
from tests.harness import assert_status
from tests.ingest.support import build_csv

SPEC = {"algorithm": "logistic", "target": "repaid", "good": "yes"}
GOOD = np.arange(400) % 5 > 0
COLUMNS = {
    "repaid": np.where(GOOD, "yes", "no"),
    "score": np.random.default_rng(0).normal(600 + 40 * GOOD, 60).round(2),
}
BOOK = build_csv(COLUMNS | {"sample_weight": np.where(GOOD, 5, 1)})
BAD_RATE = 1 / 21


@pytest.mark.parametrize("algorithm", ["logistic", "c45"])
@pytest.mark.parametrize("keys", [{"weight": "sample_weight"}, {"population_bad_rate": BAD_RATE}])
def test_weights_apply_throughout_and_are_stored(app, algorithm, keys):
    name = f"{algorithm}-{next(iter(keys))}"
    version = train_version(app, name, BOOK, SPEC | keys | {"algorithm": algorithm})
    validation = version["validation"]
    assert version["features"] == ["score"]
    assert version["weighted_bad_rate"] == pytest.approx(BAD_RATE)
    assert validation["cutoffs"][0]["bad_rate"] == pytest.approx(BAD_RATE)
    assert version["threshold"] == pytest.approx(1 - BAD_RATE, abs=0.01)
    assert min(band["predicted"] for band in validation["calibration"][3:]) > 0.9
    baseline = app.services.registry.get_artifact(name, 1).baseline
    effective_size = 1680**2 / 8080
    for counts in (baseline.inputs[0].counts, baseline.score.counts, baseline.held_out.loans):
        assert sum(counts) == pytest.approx(effective_size, abs=5)
    assert train_version(app, name)["validation"] == validation


@pytest.mark.parametrize(
    ("book", "keys", "text"),
    [
        (BOOK, {}, "`weight`"),
        (BOOK.replace("sample_weight", "factor"), {}, "`weight`"),
        (BOOK.replace(",5\r", ",0\r", 1), {"weight": "sample_weight"}, "weight_cells_invalid"),
        (BOOK, {"weight": "sample_weight", "population_bad_rate": 0.1}, "weight_keys_conflict"),
        (
            BOOK,
            {"weight": "sample_weight", "algorithm": "c45", "options": {"preset": "classic"}},
            "classic_weights_unsupported",
        ),
        (BOOK, {"validation": {"from": "2024-01-01"}}, "validation_date_column_required"),
        (BOOK, {"validation": {"from": 86400}, "date": "score"}, "validation"),
    ],
    ids=lambda value: "book" if isinstance(value, str) and len(value) > 100 else None,
)
def test_invalid_sampling_is_rejected(app, book, keys, text):
    response = app.train("rejected", book, SPEC | keys)
    assert_status(response, 422)
    assert text in response.text


def test_validation_date_is_applied_and_stored(app):
    book = build_csv(
        COLUMNS | {"day": np.datetime64("2024-01-01") + np.arange(400).astype("timedelta64[D]")}
    )
    spec = SPEC | {"date": "day", "validation": {"from": "2024-09-07"}}
    for version in (train_version(app, "dated", book, spec), train_version(app, "dated")):
        assert (version["validation"]["method"], version["validation"]["rows"]) == ("latest", 150)
        assert version["spec"]["validation"] == spec["validation"]
