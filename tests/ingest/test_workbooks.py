from datetime import date

import pytest

from loandesk.messages import Message, summarize_values
from tests.ingest.support import (
    capture_field_error,
    decode_values,
    get_cell_texts,
    get_column,
    parse_dataset,
    parse_table,
    serialize_xls,
    serialize_xlsx,
)

pytestmark = pytest.mark.parametrize("serialize", [serialize_xlsx, serialize_xls])

LOANS = [["income", "repaid"], [5, "yes"], [7, "no"], [6, "no"]]


@pytest.mark.parametrize("origin", [(0, 0), (3, 2)])
def test_percent_format_scales_value_as_excel_displays_it(serialize, origin):
    rows = [
        ["rate", "share", "margin", "repaid"],
        [(0.1719, "0.00%"), 0.1719, (2.5, '0.0"%"'), "yes"],
        [(0.07, "0.0%;[Red]-0.0%"), 0.07, (3, '0.0"%"'), "no"],
        [(0.12345, "0%"), 1.125, (4, '0.0"%"'), "no"],
    ]
    dataset = parse_dataset(serialize(rows, origin))
    assert decode_values(dataset) == {
        "rate": [17.19, 7, 12.345],
        "share": [0.1719, 0.07, 1.125],
        "margin": [2.5, 3, 4],
    }
    assert get_column(dataset, "rate").unit == "%"


def test_typed_cells_are_converted_to_text(serialize):
    rows = [["id", "day", "flag"], [(42, "00000"), (date(2024, 2, 1), "dd/mm/yyyy"), True]]
    assert get_cell_texts(parse_table(serialize(rows))) == {
        "id": ["00042"],
        "day": ["2024-02-01"],
        "flag": ["true"],
    }


@pytest.mark.parametrize(("row_offset", "column_offset"), [(0, 0), (3, 2)])
def test_vertically_merged_value_is_copied_to_each_row(serialize, row_offset, column_offset):
    rows = [
        ["branch", "borrower", None, "repaid"],
        [None, "income", "age", None],
        ["Huế", 5, 30, "yes"],
        [None, 7, 41, None],
        [None, 6, 52, "no"],
        [None, 8, 63, "no"],
    ]
    ranges = [(0, 1, 0, 0), (0, 0, 1, 2), (0, 1, 3, 3), (2, 4, 0, 0), (2, 3, 3, 3)]
    merged_ranges = [
        (top + row_offset, bottom + row_offset, left + column_offset, right + column_offset)
        for top, bottom, left, right in ranges
    ]
    assert get_cell_texts(
        parse_table(serialize(rows, (row_offset, column_offset), merged_ranges))
    ) == {
        "branch": ["Huế", "Huế", "Huế", ""],
        "income": ["5", "7", "6", "8"],
        "age": ["30", "41", "52", "63"],
        "repaid": ["yes", "yes", "no", "no"],
    }


def test_mostly_merged_row_is_rejected(serialize):
    rows = [["id", "income", "pledge", "repaid"], ["A1", 5, "house", "yes"], [None, None, "car"]]
    content = serialize(rows, merged_ranges=[(1, 2, index, index) for index in (0, 1, 3)])
    assert capture_field_error(parse_table, content).message == Message("row_mostly_merged", row=3)


def test_merged_value_is_not_copied_into_total_row(serialize):
    rows = [["branch", "name", "income"], ["Huế", "An", 5], [None, "Bình", 7], [None, "Tổng", 12]]
    assert get_cell_texts(parse_table(serialize(rows, merged_ranges=[(1, 3, 0, 0)])))["income"] == [
        "5",
        "7",
    ]


def test_decimal_applies_to_text_cells_only(serialize):
    rows = [["x", "repaid"], [1.125, "yes"], ["1.125", "no"]]
    assert decode_values(parse_dataset(serialize(rows), decimal=",")) == {"x": [1.125, 1125]}


def test_errors_cite_sheet_row_numbers(serialize):
    error = capture_field_error(parse_dataset, serialize([*LOANS, ["soon", "no"]], origin=(4, 1)))
    [citation] = error.parameters["cells"].parameters["cells"]
    assert (citation.parameters["row"], citation.parameters["value"]) == (9, "soon")


def test_sheet_is_selected_by_expected_names(serialize):
    notes = [["column", "meaning"], ["income", "a month"], ["repaid", "in full"]]
    dataset = parse_dataset(serialize(Cover=[["Loan book"]], Empty=[], Notes=notes, Loans=LOANS))
    assert decode_values(dataset) == {"income": [5, 7, 6]}
    warning = dataset.warnings[0]
    assert (warning["code"], warning["parameters"]) == ("sheet_chosen", {"sheet": "Loans"})


def test_similar_sheets_require_sheet_option(serialize):
    content = serialize(North=LOANS, South=LOANS[:3])
    names = summarize_values(["North", "South"])
    error = capture_field_error(parse_dataset, content)
    assert (error.field, error.message) == ("sheet", Message("ambiguous_sheet", names=names))
    error = capture_field_error(parse_dataset, content, sheet="East")
    assert error.message == Message("sheet_not_found", sheet="East", names=names)
    assert decode_values(parse_dataset(content, sheet="south")) == {"income": [5, 7]}
