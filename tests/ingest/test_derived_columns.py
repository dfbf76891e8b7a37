"""Computation, roles and errors of a spec's derived columns."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from loandesk.ingest.dataset import build_dataset
from loandesk.ingest.table import RawTable
from loandesk.inputs.encoding import FeatureEncoder
from loandesk.inputs.spec import DatasetSpec
from loandesk.problems import InvalidInput

ROW_COUNT = 200
_rng = np.random.default_rng(0)
CELLS = {
    "loan_id": [f"L{index}" for index in range(ROW_COUNT)],
    "debt": _rng.choice([-9, *range(10, 30)], ROW_COUNT).tolist(),
    "income": _rng.integers(0, 40, ROW_COUNT).tolist(),
    "home": _rng.choice(["Own", "Rent", ""], ROW_COUNT).tolist(),
    "sex": _rng.choice(["female", "male"], ROW_COUNT).tolist(),
    "opened": _rng.choice(["2020-01-31", "2021-06-15", "n/a"], ROW_COUNT).tolist(),
    "outcome": _rng.choice(["good", "bad"], ROW_COUNT).tolist(),
}


def build_derived_dataset(derived, **keys):
    columns = {name: pl.Series(list(map(str, cells))) for name, cells in CELLS.items()}
    spec = DatasetSpec(target="outcome", good="good", derived=derived, **keys)
    return build_dataset(RawTable(columns, np.arange(ROW_COUNT) + 2), spec)


def test_training_values_equal_those_of_requests():
    derived = {
        "ratio": "debt / income",
        "is_owner": "home = 'OWN'",
        "band": "CASE WHEN ratio > 1 THEN 'High' WHEN is_owner THEN 'Low' END",
    }
    dataset = build_derived_dataset(derived, features=list(derived))
    rows = [
        {"debt": float(debt), "income": float(income), "home": home or None}
        for debt, income, home in zip(CELLS["debt"], CELLS["income"], CELLS["home"], strict=True)
    ]
    encoded = FeatureEncoder(dataset.features, dataset.columns).encode(rows)
    np.testing.assert_array_equal(encoded, dataset.values)
    # The detected code -9 and a zero divisor both give a blank.
    expected_blanks = [row["debt"] == -9 or row["income"] == 0 for row in rows]
    assert np.isnan(encoded[:, 0]).tolist() == expected_blanks
    assert dataset.features[2].categories == ("high", "low")


@pytest.mark.parametrize("keys", [{}, {"exclude": ["sex"]}, {"features": ["income"]}])
def test_protection_is_inherited_through_derived_columns(keys):
    derived = {"flag": "sex = 'male'", "product": "CASE WHEN flag THEN income ELSE 0 END"}
    columns = build_derived_dataset(derived, **keys).columns[-2:]
    assert [(c.role, c.reason_code) for c in columns] == [("monitor", "derived_protected")] * 2


def test_column_derived_from_a_monitored_one_is_monitored():
    column = build_derived_dataset({"flag": "home = 'own'"}, monitor=["home"]).columns[-1]
    assert (column.role, column.reason_code) == ("monitor", "derived_from_monitored")


def test_selected_protected_column_is_scored_with_a_warning():
    dataset = build_derived_dataset({"flag": "sex = 'male'"}, features=["flag"])
    assert ("protected_input", "flag") in [(w["code"], w["field"]) for w in dataset.warnings]


@pytest.mark.parametrize(
    ("derived", "code", "position"),
    [
        ({"x": "debt / incme"}, "expression_unknown_field", 8),
        ({"x": "debt + home"}, "expression_type_mismatch", 8),
        ({"x": "1 + opened"}, "expression_type_mismatch", 5),
        ({"x": "outcome = 'good'"}, "expression_field_not_input", 1),
        ({"x": "loan_id = 'L1'"}, "expression_field_not_input", 1),
        ({"x": "x + 1"}, "derived_cycle", None),
        ({"x": "opened"}, "derived_result_unusable", None),
        ({"x": "1"}, "derived_result_unusable", None),
        ({"Debt": "income"}, "derived_name_unavailable", None),
    ],
)
def test_invalid_definition_is_rejected(derived, code, position):
    with pytest.raises(InvalidInput) as caught:
        build_derived_dataset(derived)
    [error] = caught.value.errors
    assert (error.field, error.message.code) == (f"derived.{next(iter(derived))}", code)
    assert error.message.serialize_parameters().get("position") == position


def test_date_cannot_be_a_feature():
    with pytest.raises(InvalidInput) as caught:
        build_derived_dataset({"x": "YEARS_BETWEEN(opened, opened)"}, features=["opened"])
    assert caught.value.errors[0].message.code == "date_field_not_scored"


def test_cell_settings_are_rejected_on_a_derived_column():
    with pytest.raises(ValidationError, match="`min` does not apply"):
        build_derived_dataset({"x": "debt"}, columns={"x": {"min": 0}})
