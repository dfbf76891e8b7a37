import codecs
import csv
import io
from array import array

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from loandesk.columnar import ConstantColumn, DictionaryColumn
from loandesk.csv_export import CsvRows, write_csv_chunks


def export_rows(rows):
    content = b"".join(write_csv_chunks(["a", "b"], rows))
    assert content.startswith(codecs.BOM_UTF8)
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('Nguyễn, "Văn"\nA', 'Nguyễn, "Văn"\nA'),
        ("=1+1", "'=1+1"),
        ("+A1", "'+A1"),
        ("-2+3", "'-2+3"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =1", "' =1"),
        ("a;=1", "a;'=1"),
        (-2.5, "-2.5"),
        ("-2.5", "-2.5"),
        (None, ""),
    ],
)
def test_text_is_preserved_and_formulas_are_escaped(cell, text):
    assert export_rows([[cell, 1]]) == [["a", "b"], [text, "1"]]


def test_chunks_concatenate_to_one_file():
    assert export_rows([]) == [["a", "b"]]
    assert export_rows([row, "x"] for row in range(1200))[1:] == [
        [str(row), "x"] for row in range(1200)
    ]


def encode_lists(columns):
    return CsvRows([list(column) for column in columns]).encode()


@given(st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1)), min_size=1))
@example([(9.9e-5, 0), (1e-4, 0), (1e15, 0), (1e16, 0), (0.0, 0), (0.1 + 0.2, 0)])
def test_arrays_of_numbers_are_written_as_the_csv_module_does(rows):
    floats, integers = zip(*rows, strict=True)
    expected = io.StringIO()
    csv.writer(expected).writerows(rows)
    assert CsvRows([array("d", floats), array("q", integers)]).encode().decode() == (
        expected.getvalue()
    )


@given(st.lists(st.text('a1-/=;, "\nễ', max_size=4), min_size=1, max_size=4))
def test_a_cell_is_written_alike_in_every_kind_of_column(texts):
    codes = np.arange(3 * len(texts)) % len(texts)
    constant = ConstantColumn(texts[0], len(codes))
    columns = [constant, DictionaryColumn(texts, codes), DictionaryColumn(texts[::-1], codes)]
    columns += [constant, DictionaryColumn(texts, codes[::-1])]
    rows = CsvRows(columns)
    assert rows.encode() == encode_lists(columns)
    assert rows.encode(0, 0) + rows.encode(0, 1) + rows.encode(1) == rows.encode()
