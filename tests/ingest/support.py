"""Serializers for the file formats that lenders upload, and shortcuts that read them back."""

import csv
import io
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
import xlwt

from loandesk.ingest.batch_reader import read_applicants
from loandesk.ingest.dataset import load_dataset
from loandesk.ingest.file_reader import read_table
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import clean_text
from loandesk.inputs.spec import DatasetSpec, FileOptions
from loandesk.problems import InvalidInput

LIMITS = Limits()


def serialize_csv(rows, separator=",", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, **dialect).writerows(rows)
    return buffer.getvalue()


def build_records(rows):
    """Return one dict per data row of `rows`, whose first row is the header."""
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def serialize_json(rows):
    return json.dumps(build_records(rows), indent=1)


def _iterate_cells(rows, origin):
    """Yield (row index, column index, value, number format), offset by `origin`.

    A cell of `rows` is None, a value, or a (value, number format) pair.
    """
    for row_index, row in enumerate(rows, origin[0]):
        for column_index, cell in enumerate(row, origin[1]):
            if cell is not None:
                value, format_code = cell if isinstance(cell, tuple) else (cell, "General")
                yield row_index, column_index, value, format_code


def serialize_xlsx(rows=None, origin=(0, 0), merged_ranges=(), **rows_by_sheet):
    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        for name, sheet_rows in (rows_by_sheet or {"Data": rows}).items():
            sheet = workbook.add_worksheet(name)
            for top, bottom, left, right in merged_ranges:
                sheet.merge_range(top, left, bottom, right, None)
            for *position, value, format_code in _iterate_cells(sheet_rows, origin):
                sheet.write(*position, value, workbook.add_format({"num_format": format_code}))
    return buffer.getvalue()


def serialize_xls(rows=None, origin=(0, 0), merged_ranges=(), **rows_by_sheet):
    buffer, workbook = io.BytesIO(), xlwt.Workbook(style_compression=2)
    for name, sheet_rows in (rows_by_sheet or {"Data": rows}).items():
        sheet = workbook.add_sheet(name, cell_overwrite_ok=True)
        for merged_range in merged_ranges:
            sheet.write_merge(*merged_range)
        for *position, value, format_code in _iterate_cells(sheet_rows, origin):
            sheet.write(*position, value, xlwt.easyxf(num_format_str=format_code))
    workbook.save(buffer)
    return buffer.getvalue()


@contextmanager
def write_temporary_file(content):
    """Write `content` to a temporary file, and yield its path."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        yield path


def parse_table(content, expected_names=(), limits=LIMITS, **options):
    with write_temporary_file(content) as path:
        return read_table(path, FileOptions(**options), limits, expected_names)


def get_cell_texts(table):
    """Return the normalized cells of `table`, by column name."""
    return {name: list(map(clean_text, cells)) for name, cells in table.columns.items()}


def build_spec(**spec_keys):
    return DatasetSpec(**{"target": "repaid", "good": "yes", **spec_keys})


def load_content(content, **spec_keys):
    with write_temporary_file(content) as path:
        return load_dataset(path, build_spec(**spec_keys), LIMITS)


def parse_dataset(content, **spec_keys):
    """Return the TrainingDataset of the file `content`."""
    return load_content(content, **spec_keys)[1]


def build_csv(columns, separator=","):
    """Return `columns` as CSV. The target `repaid` defaults to alternating yes and no."""
    row_count = len(next(iter(columns.values())))
    columns = {"repaid": [("yes", "no")[index % 2] for index in range(row_count)], **columns}
    return serialize_csv([list(columns), *zip(*columns.values(), strict=True)], separator)


def get_column(dataset, name):
    return next(column for column in dataset.columns if column.name == name)


def decode_values(dataset):
    """Return the decoded values of `dataset`, by feature name."""

    def decode_value(feature, value):
        if np.isnan(value):
            return None
        return feature.categories[int(value)] if feature.categories else value

    return {
        feature.name: [decode_value(feature, value) for value in values.tolist()]
        for feature, values in zip(dataset.features, dataset.values.T, strict=True)
    }


def parse_batch(content, validator, limits=LIMITS, **options):
    """Return the applicants and invalid rows of the file `content`."""
    with write_temporary_file(content) as path:
        return list(read_applicants(path, FileOptions(**options), limits, validator).rows)


def capture_field_error(function, *args, **kwargs):
    """Return the first FieldError of the InvalidInput that the call of `function` must raise."""
    with pytest.raises(InvalidInput) as raised:
        function(*args, **kwargs)
    # Rendering fails if the catalog lacks the code or one of its parameters is missing.
    assert raised.value.message.render("vi") != raised.value.message.render("en")
    return raised.value.errors[0]
