import pytest

from tests.ingest.support import build_csv, get_column, parse_dataset
from tests.inputs.assertions import raises_field_error


def parse_dates(cells, **keys):
    book = parse_dataset(
        build_csv({"applied": cells, "x": range(len(cells))}), date="applied", **keys
    )
    return book.dates.astype(str).tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31 09:30", "2024-02-01T10:00:00+07:00"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24 9:30 PM", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["31-Jan-24", "February 1st, 2024"],
        ["31JAN2024:00:00:00", "Thu, 1 Feb 2024"],
        ["Ngày 31 tháng 1 năm 2024", "ngày 1 tháng 2 năm 2024"],
        ["20240131", "20240201"],
        ["45322", "45323.5"],
    ],
)
def test_common_date_formats_are_parsed(cells):
    assert parse_dates(cells) == ["2024-01-31", "2024-02-01"]


def test_month_is_parsed_as_its_first_day():
    assert parse_dates(["Dec-2015", "Dec-15", "2015-12", "12/2015", "201512"]) == ["2015-12-01"] * 5


def test_ambiguous_day_and_month_require_date_order():
    cells = ["05/05/2024", "01/02/2024"]
    with raises_field_error("applied", "date_order_ambiguous", [(3, "01/02/2024")]):
        parse_dates(cells)
    assert parse_dates(cells, date_order="dmy")[1] == "2024-02-01"
    assert parse_dates(cells, date_order="mdy")[1] == "2024-01-02"
    assert parse_dates(["24/01/31", "24-Feb-01"], date_order="ymd") == ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize("invalid_cell", ["01/31/2024", "30/02/2024", "15-Dec", "soon", ""])
def test_invalid_date_is_cited(invalid_cell):
    with raises_field_error("applied", "date_cells_invalid", [(4, invalid_cell)]):
        parse_dates(["31/01/2024", "30/01/2024", invalid_cell])


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("opened", ["01/02/2024", "03/04/2024", ""], "left_out"),
        ("issue_d", ["Dec-2015", "5-Dec", "Jan-16"], "left_out"),
        ("ngày vay", [45322, 45100, 44000], "left_out"),
        ("applied_on", [45322, 45100, 44000], "left_out"),
        ("createdAt", [45322.5, 45100.25, 44000], "left_out"),
        ("issue_d", [45322, 45100, 44000], "left_out"),
        ("valued_at", [45322, 45100, 44000], "feature"),
        ("income", [45322, 45100, 44000], "feature"),
        ("income_to_date", [45322, 45100, 44000], "feature"),
        ("band", ["1-5", "6-10", "11-20"], "feature"),
        ("month", ["May", "June", "May"], "feature"),
    ],
)
def test_date_columns_are_excluded_by_default(name, cells, role):
    assert get_column(parse_dataset(build_csv({name: cells, "x": [1, 2, 3]})), name).role == role
