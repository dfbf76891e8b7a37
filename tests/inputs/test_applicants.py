import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loandesk.ingest.batch_reader import read_applicants, read_fields
from loandesk.inputs.applicants import Applicant, ApplicantValidator, InvalidRow
from loandesk.inputs.columns import UNSEEN_CATEGORY, Column, NumberRange
from loandesk.inputs.encoding import FeatureEncoder
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message, summarize_values
from loandesk.problems import InvalidInput, TooLarge
from tests.ingest.support import (
    LIMITS,
    parse_batch,
    serialize_csv,
    serialize_json,
    serialize_xls,
    serialize_xlsx,
    write_temporary_file,
)
from tests.inputs.assertions import assert_message

INCOME = Column(
    name="income", role="feature", type="number", min=0, max=1e9, special=(-9,), missing=("999",)
)
HOME = Column(name="home", role="feature", type="category", categories=("2", "Nhà thuê", "True"))
SEX = Column(name="sex", role="monitor", type="category", categories=("f", "m"))
VALIDATOR = ApplicantValidator([INCOME, HOME], [SEX], ["repaid"], "loan_id")
BODY = {"income": 5, "home": "2"}


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("income", 7, 7.0),
        ("income", "$1,234.5", 1234.5),
        ("income", -9, -9.0),
        ("income", 999.0, None),
        ("income", " n/a", None),
        ("income", None, None),
        ("home", 2.0, "2"),
        ("home", True, "True"),
        ("home", " NHA\u0300 THUÊ", "Nhà thuê"),
        ("home", " Boat ", "Boat"),
        ("home", "None", "None"),
        ("home", "", None),
        ("sex", "F", "f"),
    ],
)
def test_cell_conversion_is_idempotent(field, cell, value):
    values = VALIDATOR.validate({**BODY, field: cell}).values
    assert (values[field], type(values[field])) == (value, type(value))
    assert VALIDATOR.validate(values).values == values


@pytest.mark.parametrize(
    ("field", "cell", "code", "parameters"),
    [
        ("income", True, "number_type_invalid", {}),
        ("income", [1], "number_type_invalid", {}),
        ("income", "lots", "text_not_numeric", {"value": "lots"}),
        ("income", math.nan, "number_not_finite", {}),
        ("income", math.inf, "number_not_finite", {}),
        ("income", 10**400, "number_not_finite", {}),
        ("income", -1, "number_below_min", {"min": 0}),
        ("income", 2e9, "number_above_max", {"max": 1e9}),
        ("income", "1,234", "number_ambiguous", {"with_point": 1234, "with_comma": 1.234}),
        ("income", "5 triệu", "number_unit_unexpected", {"unit": "triệu"}),
        ("home", {}, "category_type_invalid", {}),
        ("home", math.nan, "category_type_invalid", {}),
        ("home", "x" * 1001, "text_too_long", {"max_length": 1000}),
        ("home", "a\0", "text_not_storable", {}),
        ("home", "\ud800", "text_not_storable", {}),
        ("reference", 1.5, "reference_type_invalid", {}),
        ("reference", True, "reference_type_invalid", {}),
        ("reference", "x" * 201, "text_too_long", {"max_length": 200}),
        ("incme", 1, "unknown_input", {"remedy": Message("name_suggestion", name="income")}),
        ("INCOME ", 1, "duplicate_input", {"key": "INCOME"}),
        ("\ud800", 1, "unknown_input", {"remedy": Message("remove_unknown_input")}),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_invalid_cell_is_rejected_with_its_code(field, cell, code, parameters):
    with pytest.raises(InvalidInput) as raised:
        VALIDATOR.validate({**BODY, field: cell})
    [error] = raised.value.errors
    assert_message(error.message, code, **parameters)
    assert raised.value.detail.encode()


def test_all_errors_are_listed_with_the_reference():
    invalid_row = VALIDATOR.try_validate({"income": "x", "colour": 1, "reference": "A-1"})
    assert {error.field for error in invalid_row.problem.errors} == {"income", "home", "colour"}
    assert invalid_row.reference == "A-1"
    assert VALIDATOR.try_validate([1]).problem.code == "applicant_not_object"


def test_names_are_normalized_and_ignored_columns_are_dropped():
    body = {"Repaid": {"any": "thing"}, " HOME": "2", "Income": 5}
    assert VALIDATOR.validate(body) == Applicant({"income": 5.0, "home": "2"}, None)
    assert VALIDATOR.has_required_fields(body)
    assert not VALIDATOR.has_required_fields({"income": 5, "sex": "f"})


@pytest.mark.parametrize(
    ("cells", "reference"),
    [
        ({"reference": " 007 "}, "007"),
        ({"Loan_ID": 42.0}, "42"),
        ({"loan_id": "L-1", "reference": "R-1"}, "R-1"),
        ({"loan_id": "L-1", "reference": None}, "L-1"),
    ],
)
def test_reference_field_takes_precedence_over_id_column(cells, reference):
    assert VALIDATOR.validate({**BODY, **cells}).reference == reference


def test_input_named_reference_remains_an_input():
    validator = ApplicantValidator(
        [Column(name="Reference", role="feature", type="category")], [], [], "id"
    )
    assert validator.validate({"reference": "yes", "id": 7}) == Applicant({"Reference": "yes"}, "7")


FRACTIONS = NumberRange(lowest=0, median=0.1, highest=0.3, small=0.01, large=0.3, whole=False)


@pytest.mark.parametrize(
    ("column", "accepted", "rejected"),
    [
        ({"name": "x", "unit": "triệu"}, "17 Triệu", "17 tỷ"),
        ({"name": "x", "unit": "₫"}, "17 VND", "$17"),
        ({"name": "term_in_months"}, " 17 months", "17 years"),
        ({"name": "x", "range": FRACTIONS}, "17", "17%"),
    ],
)
def test_unit_must_match_the_training_unit(column, accepted, rejected):
    name = column["name"]
    validator = ApplicantValidator([Column(role="feature", type="number", **column)], [], [], None)
    assert validator.validate({name: accepted}).values == {name: 17}
    first, second = parse_batch(serialize_csv([[name], [accepted], [rejected]]), validator)
    assert first.values == {name: 17}
    assert second.problem.errors == validator.try_validate({name: rejected}).problem.errors


def test_encoder_encodes_categories_and_missing_values():
    rows = [
        {"income": 5.0, "home": "Nhà thuê"},
        {"income": None, "home": "Boat"},
        {"income": 1.0, "home": None},
        {"income": 1.0, "home": "TRUE"},
    ]
    encoder = FeatureEncoder([HOME, INCOME])
    expected = [[1, 5], [UNSEEN_CATEGORY, np.nan], [np.nan, 1], [2, 1]]
    np.testing.assert_array_equal(encoder.encode(rows), expected)
    assert encoder.encode([]).shape == (0, 2)


ROW = st.tuples(
    st.sampled_from(["007", "APP-1", 42]),
    st.one_of(
        st.integers(-10, 2000),
        st.integers(0, 10**8).map(lambda cents: cents / 100),
        st.sampled_from([None, "?", "1.234,5", "£35,000.00", "2,5", "(9)", "5e+05", "x", True]),
    ),
    st.sampled_from([None, 2, "2.0", True, "nhà thuê ", "Boat", "NA", 'a "b", c', "=1+1"]),
)


@settings(max_examples=30)
@given(st.lists(ROW, min_size=1, max_size=5), st.permutations(range(3)))
def test_single_and_batch_validation_agree_in_every_file_format(rows, order):
    table = [[row[index] for index in order] for row in [("loan_id", "income", "home"), *rows]]
    single_results = [
        VALIDATOR.try_validate(dict(zip(table[0], row, strict=True))) for row in table[1:]
    ]
    for content in (
        serialize_csv(table),
        serialize_csv(table, ";"),
        serialize_json(table),
        serialize_xlsx(table),
        serialize_xls(table),
    ):
        for single, in_file in zip(single_results, parse_batch(content, VALIDATOR), strict=True):
            if isinstance(single, InvalidRow):
                assert [error.field for error in in_file.problem.errors] == ["income"]
                assert in_file.reference == single.reference
            else:
                assert in_file == single


def test_invalid_cell_or_malformed_row_fails_only_its_row():
    content = "reference,Income,home,extra\nA,1,2,x\nB,lots,2,x\nC,1,500,2,x\nD,3\nE,4,2,x\n"
    first, bad, long, short, last = parse_batch(content, VALIDATOR)
    assert [first.values["income"], last.values["income"]] == [1, 4]
    assert [item.reference for item in (first, bad, long, short, last)] == [*"ABCDE"]
    assert_message(bad.problem.errors[0].message, "text_not_numeric", value="lots")
    assert_message(long.problem.errors[0].message, "row_too_wide", row=4, cell_count=5)
    assert_message(short.problem.errors[0].message, "row_too_short", row=5, cell_count=2)


def test_unknown_keys_in_json_file_may_have_any_value():
    good, non_object = parse_batch('[{"income": 5, "home": 2, "tags": [1]}, 7]', VALIDATOR)
    assert good.values == {"income": 5, "home": "2"}
    assert_message(non_object.problem.errors[0].message, "row_not_json_object", row=2)


def test_decimal_separator_is_resolved_per_batch():
    def read_incomes(content, **options):
        return [item.values["income"] for item in parse_batch(content, VALIDATOR, **options)]

    assert read_incomes("income;home\n1.500;2\n2,5;2\n") == [1500, 2.5]
    assert read_incomes("income;home;rate\n1.500;2;0.5\n") == [1.5]
    assert read_incomes("1.500;2\n", decimal=",", header=["income", "home"]) == [1500]
    [invalid_row] = parse_batch("income;home\n1.5;2\n", VALIDATOR, decimal=",")
    assert_message(invalid_row.problem.errors[0].message, "number_decimal_mismatch", decimal=",")


@pytest.mark.parametrize(
    ("content", "problem_class", "field", "expected"),
    [
        (
            "incme,home\n1,2\n",
            InvalidInput,
            "income",
            Message("input_column_missing", hint=Message("name_suggestion", name="incme")),
        ),
        ("income,home\n1.500,2\n", InvalidInput, "income", Message("ambiguous_decimal_separator")),
        (
            "income,home\n1,2\n1,2\n1,2\n",
            TooLarge,
            None,
            Message("file_row_limit_exceeded", max_rows=2),
        ),
    ],
)
def test_file_level_error_is_raised_before_any_row(content, problem_class, field, expected):
    with write_temporary_file(content) as path, pytest.raises(problem_class) as raised:
        read_applicants(path, FileOptions(), Limits(rows=2), VALIDATOR)
    errors = {error.field: error.message for error in raised.value.errors}
    message = errors[field] if field else raised.value.message
    assert_message(message, expected.code, **expected.parameters)


def test_fields_are_read_as_text_under_the_requested_names():
    with write_temporary_file(
        serialize_xlsx([["Reference", "note", "OUTCOME"], ["007", "x", "good"], [42, "x"]])
    ) as path:
        assert read_fields(path, FileOptions(), LIMITS, ["id", "reference", "outcome"])[0] == [
            {"reference": "007", "outcome": "good"},
            {"reference": "42", "outcome": None},
        ]
        with pytest.raises(InvalidInput) as raised:
            read_fields(path, FileOptions(), LIMITS, ["id"])
    [error] = raised.value.errors
    assert error.code == "no_expected_columns"
    assert summarize_values(["id"]) in error.parameters.values()
