"""Spec keys, and the role inference that applies where the spec declares nothing."""

import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message, summarize_values
from tests.ingest.support import (
    LIMITS,
    build_csv,
    build_spec,
    decode_values,
    get_column,
    parse_dataset,
)
from tests.inputs.assertions import assert_message, raises_field_error

STARTERS = Path(__file__).parents[2] / "models"
# Distinct and unsorted.
INCOMES = [row * 7919 % 1009 for row in range(120)]


def infer_role(name, cells=INCOMES, **keys):
    return get_column(
        parse_dataset(build_csv({name: cells, "x": INCOMES[: len(cells)]}), **keys), name
    ).role


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("loan_id", INCOMES, "id"),
        ("CustomerID", INCOMES, "id"),
        ("Mã khách hàng", INCOMES, "id"),
        ("reference", INCOMES, "id"),
        ("reference", ["y", "y", "n"] * 40, "feature"),
        ("branch_id", [1, 2, 3] * 40, "left_out"),
        ("row", range(120), "id"),
        ("row", range(20), "feature"),
        ("income", INCOMES, "feature"),
        ("paid", INCOMES, "feature"),
        ("du_no", INCOMES, "feature"),
        ("country", ["VN"] * 120, "left_out"),
        ("spare", ["", "NA"] * 60, "left_out"),
        ("flag", ["Y", "", ""] * 40, "feature"),
        ("note", [f"note {n}" for n in range(21)] + ["none"] * 99, "left_out"),
        (
            "town",
            [f"town {n}" for n in range(12)] + [f"city {n}" for n in range(18)] * 6,
            "feature",
        ),
        ("town", [f"town {n}" for n in range(20)], "feature"),
    ],
)
def test_role_is_inferred_from_name_and_values(name, cells, role):
    assert infer_role(name, cells) == role


@pytest.mark.parametrize(
    "name",
    [
        *("SEX", "CODE_GENDER", "MaritalStatus", "personal_status_and_sex", "race", "religion"),
        *("nationality", "foreign_worker", "age_in_years", "DAYS_BIRTH", "age_at_loan_start"),
        *("Giới tính", "tinh_trang_hon_nhan", "Dân tộc", "TÔN GIÁO", "QuocTich", "Độ tuổi"),
    ],
)
def test_protected_attribute_is_monitored_and_not_scored(name):
    assert infer_role(name) == "monitor"


@pytest.mark.parametrize(
    "name",
    [
        *("mortgage", "account_age", "age_of_car", "tuổi nợ", "tuoi_tai_khoan", "average_wage"),
        *("grace_period", "foreign_currency", "Essex"),
    ],
)
def test_name_resembling_a_protected_attribute_is_a_feature(name):
    assert infer_role(name) == "feature"


def test_features_key_overrides_role_inference():
    columns = {"age": INCOMES, "row": range(120), "sex": [*"ffm"] * 40, "other": INCOMES}
    book = parse_dataset(build_csv(columns), features=["ROW", "age"])
    assert [feature.name for feature in book.features] == ["row", "age"]
    assert book.values[1].tolist() == [1, INCOMES[1]]
    assert [get_column(book, name).role for name in ("sex", "other")] == ["monitor", "left_out"]
    assert [(warning["code"], warning["field"]) for warning in book.warnings] == [
        ("protected_input", "age")
    ]


def test_columns_are_reported_in_file_order_with_reasons():
    columns = dict.fromkeys(["member_id", "key", "note", "town", "x", ""], INCOMES)
    book = parse_dataset(build_csv(columns), id="key", exclude=["note"], monitor=["town"])
    assert [column.role for column in book.columns] == [
        *("target", "left_out", "id", "left_out", "monitor", "feature", "left_out")
    ]
    assert all(
        column.reason and column.reason_code for column in book.columns if column.role != "feature"
    )


def test_named_id_is_preferred_to_row_number():
    book = parse_dataset(build_csv({"n": range(120), "loan_id": INCOMES, "x": INCOMES}))
    assert [column.name for column in book.columns if column.role == "id"] == ["loan_id"]


def test_target_values_match_exactly_and_other_rows_are_excluded():
    outcomes = ["NO DEFAULT", "Default", "no default ", "Current", "", "DEFAULT"]
    book = parse_dataset(
        build_csv({"repaid": outcomes, "x": range(6)}), good="No Default", bad="DEFAULT"
    )
    assert book.good.tolist() == [True, False, True, False]
    assert decode_values(book) == {"x": [0, 1, 2, 5]}
    assert (book.rows_left_out, book.warnings[0]["code"]) == (2, "rows_left_out")


@pytest.mark.parametrize(("good", "cells"), [(True, ["True", "False"]), ("1", ["1.0", "0.0"])])
def test_good_value_matches_across_types(good, cells):
    assert parse_dataset(build_csv({"repaid": cells, "x": [1, 2]}), good=good).good.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("outcomes", "keys", "field", "expected"),
    [
        (["yes", "yes", ""], {}, "target", Message("target_all_good")),
        (
            ["Y", "N", "N"],
            {},
            "good",
            Message(
                "target_value_absent",
                values=summarize_values(["yes"]),
                actual=Message("target_values", name="repaid", values=summarize_values("NY")),
            ),
        ),
        (
            ["yes", "no", "late"],
            {},
            "bad",
            Message(
                "target_bad_values_required",
                actual=Message(
                    "target_values", name="repaid", values=summarize_values(["late", "no", "yes"])
                ),
            ),
        ),
        (
            ["yes", "no", "no"],
            {"bad": ["no", "lat"]},
            "bad",
            Message("target_value_absent", values=summarize_values(["lat"])),
        ),
        (
            ["yes", "no", "no"],
            {"target": "repayd"},
            "target",
            Message("spec_column_not_found", hint=Message("name_suggestion", name="repaid")),
        ),
        (
            ["yes", "no", "no"],
            {"columns": {"y": {}}},
            "columns",
            Message("spec_column_not_found", name="y"),
        ),
        (["yes", "no", "no"], {"exclude": ["x"]}, "features", Message("no_usable_features")),
    ],
)
def test_spec_inconsistent_with_the_file_is_rejected(outcomes, keys, field, expected):
    with raises_field_error(field, expected.code, **expected.parameters):
        parse_dataset(build_csv({"repaid": outcomes, "x": [1, 2, 3]}), **keys)


@pytest.mark.parametrize(
    ("keys", "code", "parameters"),
    [
        ({"bad": ["no", "YES"]}, "spec_target_value_conflict", {"value": "yes"}),
        ({"good": []}, "spec_target_values_empty", {}),
        ({"good": "NA"}, "spec_target_value_blank", {"value": "NA"}),
        (
            {"features": ["x", "Repaid"]},
            "spec_column_role_conflict",
            {"first_key": "target", "second_key": "features"},
        ),
        ({"features": ["x", "X"]}, "spec_column_repeated", {"key": "features"}),
        (
            {"features": ["sex"], "monitor": ["sex"]},
            "spec_column_role_conflict",
            {"first_key": "features", "second_key": "monitor"},
        ),
        ({"columns": {"x": {"min": 2, "max": 1}}}, "spec_min_above_max", {"min": 2, "max": 1}),
        (
            {"columns": {"x": {"type": "category", "min": 0}}},
            "spec_numeric_key_on_category",
            {"key": "min"},
        ),
    ],
)
def test_contradictory_spec_is_rejected(keys, code, parameters):
    with pytest.raises(ValidationError) as raised:
        build_spec(**keys)
    [error] = raised.value.errors()
    assert_message(error["ctx"]["error"].message, code, **parameters)


@pytest.mark.parametrize(
    ("starter", "shape"), [("salary-experience", (20, 2)), ("savings-assets-income", (8, 3))]
)
def test_starter_datasets_load(starter, shape):
    keys = json.loads((STARTERS / starter / "defaults.json").read_bytes())
    spec = DatasetSpec(**{key: keys[key] for key in keys.keys() & DatasetSpec.model_fields.keys()})
    _, book = load_dataset(STARTERS / starter / "book.csv", spec, LIMITS)
    assert (book.values.shape, book.warnings) == (shape, ())


@pytest.mark.parametrize(
    ("file", "target", "good", "columns", "shape", "good_count"),
    [
        ("german_credit.csv", "creditability", "good", None, (1000, 17), 700),
        ("UCI_Credit_Card.csv", "default.payment.next.month", 0, None, (30000, 20), 23364),
        ("SouthGermanCredit.asc", "credit_risk", 1, None, (1000, 17), 700),
        ("crx.data", "A16", "+", 16, (690, 15), 307),
        ("australian.dat", "A15", 1, 15, (690, 14), 307),
    ],
)
def test_public_datasets_load(
    public_books_directory, file, target, good, columns, shape, good_count
):
    header = columns and [f"A{number + 1}" for number in range(columns)]
    spec = DatasetSpec(target=target, good=good, header=header)
    _, book = load_dataset(public_books_directory / file, spec, LIMITS)
    assert (book.values.shape, book.good.sum()) == (shape, good_count)
