import csv
import gzip
import io
import json
import random

import pytest

from loandesk.ingest import csv_reader, json_reader
from loandesk.inputs.limits import Limits
from loandesk.messages import Message
from loandesk.problems import Problem
from tests.ingest.support import (
    build_records,
    capture_field_error,
    decode_values,
    get_cell_texts,
    parse_dataset,
    parse_table,
    serialize_csv,
    serialize_json,
    serialize_xls,
    serialize_xlsx,
)

ROWS = [
    ["thu nhập", "nghề", "hạn", "repaid"],
    [7.5, "Công nhân, bậc 2", 12, "yes"],
    [1.125, "Kỹ sư", 24, "no"],
    [20, "Kỹ sư", 36, "yes"],
]
EXPECTED_VALUES = {
    "thu nhập": [7.5, 1.125, 20],
    "nghề": ["Công nhân, bậc 2", "Kỹ sư", "Kỹ sư"],
    "hạn": [12, 24, 36],
}
TITLES = [["Loan book; all branches"], ["Exported by", "Lan"], ["Rows", 3], []]
FOOTER = [["Tổng cộng", None, 72, 2], ["Average", None, 24, None], [], ["Printed on 3 March"]]
# Code page 1258 encodes most tones as combining characters.
DECOMPOSED_TONES = str.maketrans({"ậ": "â\u0323", "ề": "ê\u0300", "ạ": "a\u0323", "ỹ": "y\u0303"})

FILES = {
    "commas": serialize_csv(ROWS),
    "semicolons and decimal commas": serialize_csv(ROWS, ";").replace(".", ","),
    "tabs": serialize_csv(ROWS, "\t"),
    "pipes": serialize_csv(ROWS, "|"),
    "spaces": serialize_csv(ROWS, " ").replace('" ', '"   '),
    "all quoted": serialize_csv(ROWS, quoting=csv.QUOTE_ALL),
    "CR line endings": serialize_csv(ROWS, lineterminator="\r"),
    "sep directive": "sep=;\n" + serialize_csv(ROWS, ";"),
    "UTF-8 with BOM": serialize_csv(ROWS).encode("utf-8-sig"),
    "UTF-16": serialize_csv(ROWS, "\t").encode("utf-16"),
    "code page 1258": serialize_csv(ROWS).translate(DECOMPOSED_TONES).encode("cp1258"),
    "gzip": gzip.compress(serialize_csv(ROWS).encode()),
    "padding": serialize_csv([[f" {cell}\xa0" for cell in row] for row in ROWS], ";"),
    "empty rows and columns": serialize_csv([["", *row, ""] for row in ROWS]).replace(
        "\r\n", "\n,,\n\n"
    ),
    "trailing delimiter": serialize_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "repeated header": serialize_csv([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "titles and footer": serialize_csv(TITLES + ROWS + FOOTER),
    "database console": serialize_csv(
        [ROWS[0], ["----"] * 4, *ROWS[1:], ["(3 rows affected)"]], "|"
    ),
    "spaces under a title": "Loans repaid or not, by branch\n" + serialize_csv(ROWS, " "),
    "JSON": serialize_json(ROWS),
    "JSON Lines": "\n".join(map(json.dumps, build_records(ROWS))),
    "JSON in an envelope": json.dumps({"count": 3, "loans": build_records(ROWS)}),
    "xlsx": serialize_xlsx(TITLES + ROWS + FOOTER, origin=(2, 1)),
    "xlsx in gzip": gzip.compress(serialize_xlsx(ROWS)),
    "xls": serialize_xls(TITLES + ROWS + FOOTER, origin=(2, 1)),
}


@pytest.mark.parametrize("file_format", FILES)
def test_every_format_gives_the_same_dataset(file_format):
    dataset = parse_dataset(FILES[file_format])
    assert decode_values(dataset) == EXPECTED_VALUES
    assert dataset.good.tolist() == [True, False, True]


@pytest.mark.parametrize("file_format", FILES)
def test_header_is_detected_without_expected_names(file_format):
    table = parse_table(FILES[file_format])
    assert (list(table.names), len(table)) == (ROWS[0], 3)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (FILES["titles and footer"], [("footer_skipped", {"first_row": 9})]),
        (FILES["code page 1258"], [("encoding_guessed", {"encoding": "cp1258"})]),
        ("income,repaid\n30,yes\n40,no\n", []),
    ],
    ids=["footer", "code page", "ASCII"],
)
def test_heuristics_are_reported_as_warnings(content, expected):
    warnings = parse_dataset(content).warnings
    assert [(warning["code"], warning["parameters"]) for warning in warnings] == expected


def test_text_formula_keeps_leading_zeros():
    assert get_cell_texts(parse_table('id,x\n="007",1\n'))["id"] == ["007"]


def test_encoding_option_overrides_detection():
    table = parse_table("job,age\nişçi,30\n".encode("cp1254"), encoding="cp1254")
    assert get_cell_texts(table)["job"] == ["işçi"]


def test_utf8_is_detected_after_a_long_ascii_prefix():
    table = parse_table("job,age\n" + "clerk,30\n" * 30_000 + "Kỹ sư,40\n")
    assert get_cell_texts(table)["job"][-1] == "Kỹ sư"


@pytest.mark.parametrize("cells", [["1,5", "2,5"], ["self employed", "bank clerk"]])
def test_single_expected_column_is_not_split(cells):
    assert get_cell_texts(parse_table("\n".join(["x", *cells]), ["x"])) == {"x": cells}


def test_json_nan_is_missing_and_long_integer_is_exact():
    records = [{"x": float("nan"), "repaid": "yes"}, *[{"x": 1.5, "repaid": "no"}] * 2]
    assert decode_values(parse_dataset(json.dumps([*records, {"x": 3, "repaid": "yes"}]))) == {
        "x": [None, 1.5, 1.5, 3]
    }
    assert get_cell_texts(parse_table(json.dumps([{"id": 10**24 + 1}]))) == {
        "id": [str(10**24 + 1)]
    }


def test_file_without_header_requires_header_option():
    error = capture_field_error(parse_dataset, "1,a,yes\n2,b,no\n")
    assert error.field == "header"
    assert error.message == Message("header_not_found", row=1, first_cell="1")
    for content in ("1,a,yes\n2,b,no\n", "X,y,repaid\n1,a,yes\n2,b,no\n"):
        dataset = parse_dataset(content, header=["x", "y", "repaid"])
        assert decode_values(dataset) == {"x": [1, 2], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", Message("empty_file")),
        ("a,repaid\n", Message("no_data_rows")),
        (
            "Age,x,AGE ,repaid\n1,2,3,yes\n",
            Message("duplicate_column_name", first_column=1, second_column=3, name="AGE"),
        ),
        (
            "a,b,repaid\n1,2,yes\n\n3,no\n4,5,no\n",
            Message("row_too_short", row=4, cell_count=2, column_count=3),
        ),
        (
            "a,b,repaid\n1,2,yes\n4,5,no\n3,4",
            Message("row_too_short", row=4, cell_count=2, column_count=3),
        ),
        (
            "a,repaid,b\n1,yes,2\n2,no,3\n1,500,no,\n",
            Message("row_too_wide", row=4, cell_count=4, column_count=3),
        ),
        ('a,b,repaid\n1,x,yes\n2,"y,no\n3,z,no\n4,"w,yes\n', Message("unclosed_quote", row=3)),
        ('[{"a": 1, "repaid": "yes"}, {"a": 2', Message("row_invalid_json", row=2)),
        ('[{"a": 1, "repaid": "yes"}', Message("row_invalid_json", row=2)),
        ('[{"a": 1, "repaid": "yes"}, 5]', Message("row_not_json_object", row=2)),
        ('{"a": 1, "A": 2, "repaid": "yes"}', Message("row_duplicate_key", row=1, key="A")),
        ('{"a": 1, "repaid": ["yes"]}', Message("row_nested_value", row=1, key="repaid")),
        ('{"a": "x\\ud800", "repaid": "yes"}', Message("row_invalid_character", row=1, value="x")),
        ("[" * 100_000, Message("row_invalid_json", row=1)),
        (gzip.compress(b"a,repaid\n1,yes\n", mtime=0)[:-9], Message("corrupt_gzip")),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), Message("unsupported_file_format")),
        (serialize_xlsx(ROWS)[:900], Message("corrupt_xlsx")),
        (serialize_xls(ROWS)[:900], Message("corrupt_xls")),
    ],
    ids=lambda value: value.code if isinstance(value, Message) else "file",
)
def test_invalid_file_is_rejected_with_its_cause(content, expected):
    assert capture_field_error(parse_dataset, content).message == expected


@pytest.mark.parametrize(
    "last_row", ["Total Energy,,5", "Tổng giám đốc,,5", "Total,cover,5", "self employed,,"]
)
def test_ambiguous_last_row_is_kept(last_row):
    assert len(parse_table(f"job,kind,income\nclerk,a,1\n{last_row}\n")) == 2


def test_quoted_line_break_spans_block_boundary(monkeypatch):
    monkeypatch.setattr(csv_reader, "_CHARACTERS_PER_SAMPLE", 37)
    monkeypatch.setattr(csv_reader, "_CHARACTERS_PER_BLOCK", 37)
    notes = [f'one\ntwo, "{index}"' if index % 7 == 0 else "plain" for index in range(50)]
    table = parse_table(serialize_csv([["note", "n"], *zip(notes, range(50), strict=True)]))
    assert get_cell_texts(table) == {"note": notes, "n": [str(index) for index in range(50)]}
    assert table.rows[-1] == 58


def test_json_keys_may_differ_between_blocks(monkeypatch):
    monkeypatch.setattr(json_reader, "_CHARACTERS_PER_READ", 5)
    monkeypatch.setattr(json_reader, "_ROWS_PER_BLOCK", 2)
    table = parse_table('[{"a": 1}, {"A": 22}, {"b": true, "a": null}, {"b": "x"}, {}]')
    assert get_cell_texts(table) == {"a": ["1", "22", "", "", ""], "b": ["", "", "true", "x", ""]}


@pytest.mark.parametrize(
    "last_record",
    [
        *('{"a": true, "b": 2.5}', '{"b": 1, "a": " x "}', '{"a": 1, "A": 2}', '{"a": 1}'),
        *('{"a": [1], "b": {"c": 2}}', '{"a": "\\u0000", "b": 1}', '{"a": 1e2, "b": null}', "{}"),
    ],
)
def test_json_block_is_converted_as_its_records_are(monkeypatch, last_record):
    def read_records():
        text = '{"a": 7, "b": "y"}\n' * 3 + last_record
        table = json_reader.read_json_table(io.StringIO(text), (), Limits())
        return get_cell_texts(table), table.row_errors

    expected = read_records()
    # Only a block after the first has known keys.
    monkeypatch.setattr(json_reader, "_ROWS_PER_BLOCK", 2)
    assert read_records() == expected


def test_corrupted_file_is_parsed_or_raises_problem():
    rng = random.Random(0)
    results = set()
    for content in FILES.values():
        for _ in range(8):
            corrupted = bytearray(content.encode() if isinstance(content, str) else content)
            for _ in range(rng.randint(1, 4)):
                offset = rng.randrange(len(corrupted))
                corrupted[offset : offset + rng.randint(0, 3)] = rng.choice(
                    [b"", b'"', b",", b"\n", b"\0", b"\xff", b"9e999", b"{"]
                )
            try:
                parse_dataset(bytes(corrupted))
                results.add("parsed")
            except Problem:
                results.add("rejected")
    assert results == {"parsed", "rejected"}
