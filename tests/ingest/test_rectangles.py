"""polars parses regular blocks of a file, and must read them as the general parser does."""

import io

from hypothesis import example, given, settings
from hypothesis import strategies as st

from loandesk.ingest import csv_reader
from loandesk.ingest.row_blocks import RectangularBlock

CELLS = st.sampled_from(
    ["", "7", "x^", " a b ", "Huế\xa0", "#", '""', '"a,b;c\t"', '" x ""y"" "', '""""', "\x1f"] * 4
    + ['"', 'a"b', ' "a"', '"a" ', '="07"', '"a\nb"', "a,b", "a;b", "\t"]
)
TABLES = st.integers(2, 3).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1, max_size=3)
)


def list_rows(blocks):
    return [block.get_row(index) for block in blocks for index in range(len(block))]


@settings(max_examples=400)
@given(TABLES, st.sampled_from(",;\t|"), st.sampled_from(["", "\n"]))
@example([["a", "b"], ["c"], ["d", "e", ""]], ",", "")
@example([["a", "b"], [""], ["d", "e", "f"]], ",", "\n")
def test_rectangle_has_the_rows_of_the_general_parser(table, delimiter, ending):
    text = "\n".join(map(delimiter.join, table)) + ending
    if (frame := csv_reader._parse_rectangle(text, delimiter)) is not None:
        lines = csv_reader._split_lines(text)
        expected = list_rows(csv_reader._parse_lines(lines, io.StringIO(), delimiter, 5))
        assert list_rows([RectangularBlock.from_frame(5, frame)]) == expected


def test_regular_lines_below_a_title_are_rectangular():
    text = "Report\n" + '7,"a, ""b""",\n' * 5000
    *_, block = csv_reader.read_csv_blocks(io.StringIO(text), None, ())
    assert isinstance(block, RectangularBlock)
    assert block.get_row(len(block) - 1) == (5001, ["7", 'a, "b"', ""])
