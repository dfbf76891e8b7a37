"""Type inference and conversion of training columns."""

import random
import unicodedata

import pytest

from loandesk.inputs.columns import NumberRange
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from tests.ingest.support import build_csv, decode_values, get_column, parse_dataset
from tests.inputs.assertions import get_cited_cells, raises_field_error


def convert_cells(cells, **keys):
    return decode_values(parse_dataset(build_csv({"x": cells}), **keys))["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["500.000 ₫", "5.000.000 ₫", "700000"], [5e5, 5e6, 7e5]),
        (["1.585", "0.04"], [1.585, 0.04]),
        (["£35,000.00", "(£250.00)"], [35000, -250]),
        (["17.19%", "0", "7%"], [17.19, 0, 7]),
        ([" 36 months", "1 month"], [36, 1]),
        (["1", "", "?", "NA", "n/a", "#N/A", "null", "NaN"], [1, *[None] * 7]),
        (["None", "own", "NA"], ["None", "own", None]),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["< 1 year", "2 years", "3 years"], ["< 1 year", "2 years", "3 years"]),
        (["1", "2", "3", "X"] * 3, ["1", "2", "3", "X"] * 3),
        (["Own", "own ", "OWN", "Own", "rent"], ["Own", "Own", "Own", "Own", "rent"]),
        ([unicodedata.normalize("NFD", "Kỹ sư"), "Kỹ sư", "Khác"], ["Kỹ sư", "Kỹ sư", "Khác"]),
    ],
)
def test_cells_are_converted_to_the_inferred_type(cells, values):
    assert convert_cells(cells) == values


def test_decimal_separator_is_inferred_from_other_columns():
    for rate, amounts in (("2,5", [1500, 2250]), ("2.5", [1.5, 2.25])):
        book = parse_dataset(build_csv({"amount": ["1.500", "2.250"], "rate": [rate, "3"]}, ";"))
        assert decode_values(book)["amount"] == amounts


@pytest.mark.parametrize("cells", [["7", "1,234"], ["2.5", "1,234", "2,5"]])
def test_ambiguous_number_requires_decimal_option(cells):
    with raises_field_error("x", "ambiguous_decimal_separator", [(3, "1,234")]):
        convert_cells(cells)


def test_decimal_option_applies_to_every_cell():
    assert convert_cells(["7", "1,234"], decimal=".") == [7, 1234]
    assert convert_cells(["7", "1,234"], decimal=",") == [7, 1.234]
    with raises_field_error("x", "column_decimal_mismatch", [(3, "1.5")], decimal=","):
        convert_cells(["7", "1.5"], decimal=",")


@pytest.mark.parametrize(
    "cells",
    [
        ["500 triệu", "700 triệu", "1,2 tỷ"],
        ["$5", "$6", "€7"],
        ["17%", "12%", "0.15"],
        ["5", "6", "7k"],
    ],
)
def test_mixed_units_are_rejected(cells):
    with raises_field_error("x", "column_units_mixed", [(4, cells[2])]):
        convert_cells(cells)


@pytest.mark.parametrize("number_count", [8, 3000])
def test_words_in_a_numeric_column_are_cited(number_count):
    cells = [*(row * 7 % 1001 for row in range(number_count)), "refused", "see notes"]
    cited_cells = [(number_count + 2, "refused"), (number_count + 3, "see notes")]
    with raises_field_error("x", "column_cells_not_numeric", cited_cells):
        convert_cells(cells)
    assert convert_cells(cells, columns={"x": {"missing": ["Refused", "see notes"]}})[-2:] == [
        None,
        None,
    ]


def test_frequent_word_does_not_make_amounts_categorical():
    hint = Message("accounting_dash_hint")
    with raises_field_error("x", "column_cells_not_numeric", hint=hint) as raised:
        convert_cells([1000, 2000, "-"] * 10)
    assert get_cited_cells(raised.value.errors[0])[0] == (4, "-")
    with raises_field_error("x", "column_cells_not_numeric", hint=None) as raised:
        convert_cells([*range(100, 0, -1), *["unknown"] * 300])
    assert raised.value.errors[0].parameters["cells"].parameters["omitted_count"] == 295


def test_all_invalid_columns_are_reported_together():
    with pytest.raises(InvalidInput) as raised:
        parse_dataset(build_csv({"a": [1, 2, "x"], "b": [1, 2, 3], "c": ["1 kg", "2 kg", "3 lb"]}))
    assert [error.field for error in raised.value.errors] == ["a", "c"]


def test_missing_marker_matches_any_number_format():
    cells = ["5", "99999999", "99,999,999", "99999999.0", "999 days"]
    assert convert_cells(cells, columns={"X": {"missing": [99999999, "999 Days"]}}) == [
        5,
        *[None] * 4,
    ]


def test_numbers_can_be_declared_categorical():
    assert convert_cells(["2", "2.0", "2", "10"], columns={"x": {"type": "category"}}) == [
        *"222",
        "10",
    ]


def test_bounds_apply_to_training_data_except_special_codes():
    with raises_field_error("x", "column_bound_violated", [(3, "-9")], key="min", bound=0):
        convert_cells([5, -9], columns={"x": {"min": 0}})
    assert convert_cells([5, -9], columns={"x": {"min": 0, "special": [-9]}}) == [5, -9]


def test_range_excludes_missing_values_and_special_codes():
    cells = [-9, "", 0, *range(101, 0, -1)]
    column = get_column(
        parse_dataset(build_csv({"x": cells}), columns={"x": {"special": [-9]}}), "x"
    )
    assert column.blanks == 1
    assert column.range == NumberRange(
        lowest=0, median=50.5, highest=101, small=2, large=100, whole=True
    )


@pytest.mark.parametrize(("rare", "open_ended"), [(["c"], False), (["c", "d"], True)])
def test_column_is_open_ended_from_one_percent_singletons(rare, open_ended):
    cells = (rare + ["a", "a", "b", "b"] * 50)[:200]
    assert get_column(parse_dataset(build_csv({"x": cells})), "x").open_ended is open_ended


def test_columns_are_independent_of_row_order():
    rng = random.Random(0)
    rows = [
        f"{rng.choice(['Own', 'OWN', 'rent', 'Rent'])},{rng.random()},{outcome}"
        for outcome in ["yes", "no"] * 4
    ]
    books = []
    for _ in range(5):
        rng.shuffle(rows)
        books.append(parse_dataset("\n".join(["home,x,repaid", *rows])))
    assert all(book.columns == books[0].columns for book in books)
