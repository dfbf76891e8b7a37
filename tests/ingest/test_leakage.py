import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loandesk.messages import Message, summarize_values
from loandesk.problems import InvalidInput
from tests.ingest.support import build_csv, parse_dataset
from tests.inputs.assertions import assert_message, raises_field_error

GOOD = np.arange(600) % 4 != 0
NOISE = np.random.default_rng(0).normal(size=600).round(4)
# Half of the bad loans.
LEAK_MASK = np.arange(600) % 8 == 0

LEAKS = {
    "present": np.where(LEAK_MASK, NOISE.astype(str), ""),
    "missing": np.where(LEAK_MASK, "", NOISE.astype(str)),
    "nonzero": np.where(LEAK_MASK, NOISE, 0),
    "zero": np.where(LEAK_MASK, 0, NOISE + 9),
    "category": np.where(LEAK_MASK, "closed", np.where(NOISE > 0, "a", "b")),
    "AUC": NOISE + 4 * GOOD,
}


def build_dataset_with(columns, /, rows=600, **keys):
    columns = {"repaid": np.where(GOOD, "yes", "no"), "noise": NOISE, **columns}
    return parse_dataset(build_csv({name: cells[:rows] for name, cells in columns.items()}), **keys)


@pytest.mark.parametrize("kind", LEAKS)
def test_leak_is_rejected_unless_excluded_or_known_at_application(kind):
    if kind == "AUC":
        expected = Message("leakage_high_auc")
    else:
        parameters = {"category": "closed"} if kind == "category" else {}
        condition = Message(f"leakage_condition_{kind}", **parameters)
        expected = Message("leakage_pure_group", condition=condition, row_count=75)
    with raises_field_error(
        "x", expected.code, remedy=Message("leakage_remedy"), **expected.parameters
    ):
        build_dataset_with({"x": LEAKS[kind]})
    assert len(build_dataset_with({"x": LEAKS[kind]}, exclude=["x"]).features) == 1
    exempted = build_dataset_with({"x": LEAKS[kind]}, columns={"x": {"known_at_application": True}})
    assert (len(exempted.features), exempted.warnings) == (2, ())


def test_all_leaks_are_listed_together():
    columns = {f"x{number}": cells for number, cells in enumerate(LEAKS.values())}
    with pytest.raises(InvalidInput) as raised:
        build_dataset_with(columns)
    assert [error.field for error in raised.value.errors] == list(columns)
    assert_message(raised.value.message, "target_leakage", names=summarize_values(columns))


def test_non_monotonic_leak_is_detected():
    with raises_field_error("x", "leakage_high_auc"):
        build_dataset_with({"x": np.where(GOOD, NOISE + 20 * np.sign(NOISE), NOISE)})


def test_small_pure_group_or_small_dataset_is_not_a_leak():
    assert build_dataset_with({"x": np.where(np.arange(600) % 16 == 0, 1, 0)}).warnings == ()
    assert build_dataset_with({"x": LEAKS["AUC"]}, rows=199).warnings == ()


def test_strong_predictor_gives_a_warning_with_its_auc():
    score = NOISE + 2 * GOOD
    [warning] = build_dataset_with({"score": score}).warnings
    assert (warning["code"], warning["field"]) == ("possible_leak", "score")
    assert warning["parameters"]["auc"] == pytest.approx(roc_auc_score(GOOD, score), abs=5e-4)


def test_many_small_categories_are_not_a_leak():
    towns = np.random.default_rng(1).permutation([f"town {row // 2}" for row in range(600)])
    assert build_dataset_with({"town": towns}).warnings == ()


@pytest.mark.parametrize(
    "name", ["recoveries", "total_rec_prncp", "PredictedPD", "Số tiền thu hồi"]
)
def test_post_origination_name_gives_a_warning(name):
    [warning] = build_dataset_with({name: NOISE}).warnings
    assert (warning["code"], warning["field"]) == ("suspicious_name", name)
