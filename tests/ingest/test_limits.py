import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from loandesk.inputs.limits import Limits
from loandesk.messages import Message
from loandesk.problems import TooLarge
from tests.ingest.support import (
    capture_field_error,
    parse_table,
    serialize_csv,
    serialize_json,
    serialize_xls,
    serialize_xlsx,
    write_temporary_file,
)

ROWS = [["a", "b", "c"], *([index, 2, 3] for index in range(10))]

# After a first read has started the libraries' threads, the address space may grow by 100 MB.
MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
from loandesk.problems import TooLarge
from loandesk.ingest.file_reader import read_table
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import FileOptions

limits = Limits(file_bytes=120_000_000)
read_table(Path(sys.argv[1]), FileOptions(), limits)
size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 100_000_000,) * 2)
for path in sys.argv[2:]:
    try:
        read_table(Path(path), FileOptions(), limits)
    except TooLarge:
        print("rejected")
"""


def build_padded_workbook(padding_bytes, declared_size=None):
    buffer = io.BytesIO(serialize_xlsx(ROWS))
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/padding.xml", b" " * padding_bytes)
        if declared_size is not None:
            archive.getinfo("xl/padding.xml").file_size = declared_size
    return buffer.getvalue()


def assert_too_large(expected_message, content, **limits):
    with pytest.raises(TooLarge) as raised:
        parse_table(content, limits=Limits(**limits))
    assert raised.value.message == expected_message


@pytest.mark.parametrize(
    "serialize", [serialize_csv, serialize_json, serialize_xlsx, serialize_xls]
)
def test_row_and_column_limits_are_exact(serialize):
    content = serialize(ROWS)
    assert len(parse_table(content, limits=Limits(rows=10, columns=3))) == 10
    assert_too_large(Message("file_row_limit_exceeded", max_rows=9), content, rows=9)
    assert_too_large(Message("file_column_limit_exceeded", max_columns=2), content, columns=2)


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n" + "1,2\n" * 30_000,
        gzip.compress(b"a,b\n" + b"1,2\n" * 30_000),
        build_padded_workbook(200_000),
        build_padded_workbook(200_000, declared_size=10),
        serialize_xlsx([["a"], *[["x" * 5000]] * 30]),
        serialize_xls([["a"], *[["x" * 5000]] * 30]),
    ],
    ids=["text", "gzip", "xlsx", "xlsx with false sizes", "xlsx strings", "xls strings"],
)
def test_byte_limit_applies_after_decompression(content):
    expected = Message("file_byte_limit_exceeded", max_bytes=100_000)
    assert_too_large(expected, content, file_bytes=100_000)


def test_overlong_line_is_rejected():
    assert_too_large(Message("line_too_long", max_length=2**20), "a," * 2_000_000)


def test_too_many_malformed_rows_abort_parsing():
    content = serialize_csv([[f"c{index}" for index in range(900)], *[[1]] * 20_000])
    error = capture_field_error(parse_table, content, ["c1"])
    assert error.message == Message("row_too_short", row=2, cell_count=1, column_count=900)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit is computed from /proc")
def test_decompression_bombs_are_rejected_within_memory_limit():
    sparse_workbook = serialize_xlsx([["a", "b"], *[[]] * 200_000, [*[None] * 900, 1]])
    with (
        write_temporary_file(serialize_xlsx(ROWS)) as valid_path,
        write_temporary_file(gzip.compress(b"1,2\n" * 1_000_000) * 40) as gzip_path,
        write_temporary_file(build_padded_workbook(1000, declared_size=2**31)) as padded_path,
        write_temporary_file(sparse_workbook) as sparse_path,
    ):
        paths = [valid_path, gzip_path, padded_path, sparse_path]
        output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *paths])
    assert output.split() == [b"rejected"] * 3


def test_sparsity_limit_applies_to_all_sheets_together():
    sparse_rows = [["a"], *[[]] * 1500, [*[None] * 900, 1]]
    content = serialize_xlsx(Loans=ROWS, One=sparse_rows, Two=sparse_rows)
    assert_too_large(Message("sheet_too_sparse", sheet="One", cell_count=1502 * 901), content)
    assert len(parse_table(content, sheet="Loans")) == 10
