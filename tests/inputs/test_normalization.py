import subprocess
import sys
import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loandesk.ingest.numbers import ParsedNumberColumn
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    TYPED_NUMBER_PREFIX,
    DecimalConvention,
    format_cell,
    normalize_key,
    parse_number,
)


@pytest.mark.parametrize(
    ("text", "number", "unit"),
    [
        ("1,234.5", 1234.5, ""),
        ("1.234,5", 1234.5, ""),
        ("1\u202f234,5", 1234.5, ""),
        ("1'234.5", 1234.5, ""),
        ("12,34,567", 1234567, ""),
        ("0,125", 0.125, ""),
        ("1234.567", 1234.567, ""),
        ("00202", 202, ""),
        ("5e+05", 500000, ""),
        ("１２", 12, ""),
        ("(250)", -250, ""),
        ("250-", -250, ""),
        ("−250", -250, ""),
        ("5.000.000 ₫", 5000000, "₫"),
        ("5.000.000VNĐ", 5000000, "₫"),
        ("£35,000.00", 35000, "£"),
        ("-$5.50", -5.5, "$"),
        ("$ (5.50)", -5.5, "$"),
        ("17.19%", 17.19, "%"),
        (" 36 months", 36, "month"),
        ("1,2 tỷ", 1.2, "tỷ"),
    ],
)
def test_number_and_unit_are_parsed(text, number, unit):
    parsed = parse_number(text)
    assert (parsed.resolve_value(DecimalConvention()), parsed.unit) == (number, unit)


@pytest.mark.parametrize(
    "text",
    [
        *("3+", "A11", "1-3", "36-month", "190xx", "15.01.2024", "1,23,4", "1 2", "--5", "(5"),
        *("1e999", "inf", "1_000", "0x10", "<5", "."),
    ],
)
def test_non_numeric_text_is_parsed_as_none(text):
    assert parse_number(text) is None


@pytest.mark.parametrize(
    "spellings",
    [
        ["Công nhân", unicodedata.normalize("NFD", " CÔNG  NHÂN\xa0")],
        [2, 2.0, "2", "2.0", "02", "2,0"],
        [True, "True", "TRUE"],
        [500000, "5e+05"],
        [1.5, "1,5", "1.50"],
    ],
)
def test_equivalent_spellings_have_one_key(spellings):
    assert len({normalize_key(format_cell(spelling)) for spelling in spellings}) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [("má", "ma"), ("10", "1"), ("1E5", "100000"), ("1,000", "1"), ("9" * 30, "9" * 29 + "8")],
)
def test_different_values_have_different_keys(first, second):
    assert normalize_key(first) != normalize_key(second)


NUMBER_LIKE = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "-", "+", "(", "$", "Rs. ", TYPED_NUMBER_PREFIX]),
    st.lists(st.text("0012589", min_size=1, max_size=4), min_size=1, max_size=5).flatmap(
        lambda groups: st.sampled_from([".", ",", " ", ""]).map(
            lambda separator: separator.join(groups)
        )
    ),
    st.sampled_from(["", "", "", ".5", ",25", ".000", "e2", ".e-3", "５", ")", "%", " tỷ", ","]),
).filter(lambda text: not (TYPED_NUMBER_PREFIX in text and "," in text))


def test_ambiguous_number_can_be_declared_missing():
    parsed = ParsedNumberColumn.from_cells(pl.Series(["9,999", "1,005", "-2.500"]), {"9,999"})
    np.testing.assert_array_equal(parsed.with_point, [np.nan, 1005, -2.5])
    np.testing.assert_array_equal(parsed.with_comma, [np.nan, 1.005, -2500])


@settings(max_examples=60)
@given(st.lists(NUMBER_LIKE, min_size=10, max_size=20))
def test_vectorized_and_scalar_parsing_agree(texts):
    parsed_column = ParsedNumberColumn.from_cells(pl.Series(texts), MISSING_VALUE_KEYS)
    expected = [parse_number(text) or (None, None, "") for text in texts]
    np.testing.assert_array_equal(
        parsed_column.with_point, np.array([item[0] for item in expected], float)
    )
    np.testing.assert_array_equal(
        parsed_column.with_comma, np.array([item[1] for item in expected], float)
    )
    assert [parsed_column.units[code] for code in parsed_column.unit_codes] == [
        item[2] for item in expected
    ]


def test_server_imports_load_no_file_library():
    program = (
        "import sys\n"
        "import loandesk.workers.tasks, loandesk.csv_export\n"
        "print({'polars', 'scipy', 'python_calamine', 'xlrd', 'chardet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
