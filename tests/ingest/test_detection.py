"""Detection of special codes and integer-coded categories, and the spec keys that control it."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from loandesk.ingest.dataset import load_dataset
from loandesk.ingest.special_codes import detect_special_codes
from loandesk.inputs.converters import create_converter
from loandesk.inputs.encoding import FeatureEncoder
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER

ROW_COUNT = 1500


@pytest.mark.parametrize(
    ("ordinary", "extra", "expected"),
    [
        (range(100), [-9] * 5 + [-8, -7], (-9, -8, -7)),
        (range(14), [96] + [98] * 9, (96, 98)),
        (range(400), [9998] * 4, (9998,)),
        (range(1000, 90_000, 70), [99_999_999], (99_999_999,)),
        (range(800), [999] * 40, (999,)),
        (range(-500, 500), [-99_999] * 3, (-99_999,)),
        (range(-9000, 0, 10), [365_243] * 50, (365_243,)),
        # Percentages, terms, a symmetric scale, overdrafts and a single outlier are quantities.
        (range(96), [98, 99] * 30, ()),
        ([12, 24, 36], [96] * 30, ()),
        ([0, 1, 2], [-2, -1] * 30, ()),
        (range(5000), [-250] * 5, ()),
        (range(30), [97], ()),
        ([], [np.nan], ()),
    ],
)
def test_special_codes(ordinary, extra, expected):
    assert detect_special_codes(np.array([*ordinary, *extra], float)) == expected


@pytest.fixture
def load_columns(tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 6, ROW_COUNT)
    grades = rng.integers(1, 6, ROW_COUNT)
    good = rng.random(ROW_COUNT) < np.where(codes % 2, 0.7, 0.4) + 0.05 * grades
    frame = pl.DataFrame(
        {
            "x1": codes,
            "x2": grades,
            "delinquency_status": codes,
            "num_cards": codes,
            "purpose": rng.integers(12, size=ROW_COUNT),
            "balance": np.where(rng.random(ROW_COUNT) < 0.05, 99_999_999, codes * 100 + grades),
            "city": rng.choice(["Huế", "Vinh"], ROW_COUNT),
            "outcome": np.where(good, "good", "bad"),
        }
    )
    frame.write_csv(tmp_path / "book.csv")

    def load(**keys):
        spec = {"algorithm": "logistic", "target": "outcome", "good": "good"} | keys
        spec = TRAINING_SPEC_ADAPTER.validate_python(spec)
        dataset = load_dataset(tmp_path / "book.csv", spec, Limits())[1]
        return {column.name: column for column in dataset.features}, dataset, frame

    return load


def list_categorical_names(columns):
    return [name for name, column in columns.items() if column.type == "category"]


def test_detected_settings_equal_declared_ones(load_columns):
    columns, dataset, frame = load_columns()
    assert list_categorical_names(columns) == ["x1", "purpose", "city"]
    assert columns["balance"].range.highest == 505
    assert columns["x2"].discrete_values == (1, 2, 3, 4, 5)
    codes = [warning["code"] for warning in dataset.warnings]
    assert {"special_codes_found", "coded_categories_found"} <= set(codes)

    declared = {"x1": {"type": "category"}, "purpose": {"type": "category"}}
    expected, expected_dataset, _ = load_columns(
        columns=declared | {"balance": {"special": [99_999_999]}}
    )
    np.testing.assert_array_equal(dataset.values, expected_dataset.values)
    for name, column in columns.items():
        excluded = {"setting_reasons"}
        assert column.model_dump(exclude=excluded) == expected[name].model_dump(exclude=excluded)

    converter = create_converter(columns["purpose"])
    rows = [{"purpose": converter.convert(float(value))} for value in frame["purpose"]]
    encoded = FeatureEncoder([columns["purpose"]]).encode(rows)[:, 0]
    np.testing.assert_array_equal(encoded, dataset.values[:, list(columns).index("purpose")])


@pytest.mark.parametrize(
    "keys",
    [
        {"options": {"shape": "linear"}},
        {"algorithm": "c45", "options": {"preset": "classic"}},
        {"columns": {"balance": {"special": []}, "x1": {"type": "number"}, "purpose": {"min": 0}}},
    ],
)
def test_textbook_methods_and_declarations_disable_detection(load_columns, keys):
    columns, _, _ = load_columns(**keys)
    assert list_categorical_names(columns) == ["city"]
    assert columns["balance"].special == ()


def test_column_defaults_apply_where_they_fit(load_columns):
    columns, _, _ = load_columns(
        column_defaults={"special": [-9], "monotonic": "increasing", "changeable": False},
        columns={"X2": {"special": [5]}, "city": {"category_labels": {"HUẾ": {"en": "Hue"}}}},
    )
    assert [columns[name].special for name in ("balance", "x2", "city")] == [(-9,), (5,), ()]
    assert (columns["x2"].monotonic, columns["city"].monotonic) == ("increasing", None)
    assert not columns["city"].changeable
    assert columns["city"].category_labels == {"Huế": {"en": "Hue"}}


def test_classic_tree_rejects_constraints(load_columns):
    with pytest.raises(ValidationError, match="does not support blank"):
        load_columns(
            algorithm="c45", options={"preset": "classic"}, column_defaults={"blank": "worst"}
        )
