"""Convert the rows of an uploaded file to applicants or to text fields."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.columnar import (
    ConstantColumn,
    DictionaryColumn,
    IndexArray,
    convert_to_array,
    take_rows,
)
from loandesk.ingest.dates import parse_date_cells
from loandesk.ingest.file_reader import check_rows, read_rows
from loandesk.ingest.numbers import DecimalResolver, ParsedNumberColumn
from loandesk.ingest.table import RawTable, suggest_columns
from loandesk.inputs.applicants import Applicant, ApplicantValidator, InvalidRow, ValueConverter
from loandesk.inputs.batch import ApplicantBlock, compute_slice_size
from loandesk.inputs.columns import Column
from loandesk.inputs.converters import NumberConverter, create_converter, get_missing_keys
from loandesk.inputs.encoding import take_fields
from loandesk.inputs.expressions.operations import ValueArray
from loandesk.inputs.limits import Limits
from loandesk.inputs.metadata import Metadata
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, CellError, clean_text
from loandesk.inputs.references import CANONICAL_REFERENCE_PATTERN, parse_reference
from loandesk.inputs.scales import compute_max_fraction
from loandesk.inputs.spec import FileOptions
from loandesk.inputs.units import is_currency
from loandesk.messages import Message, summarize_values
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import build_warning

_ROWS_PER_BLOCK = 20_000
_THREAD_COUNT = 2


class FileApplicants:
    """The rows of a file as a batch, numbered from 1. Threads may read blocks concurrently."""

    def __init__(
        self, table: RawTable, validator: ApplicantValidator, counts_label_rows: bool
    ) -> None:
        table, reference_warnings = _resolve_reference_columns(table, validator)
        self.warnings = (*table.warnings, *reference_warnings)
        self._validator = validator
        self._metadata_keys = {
            name: key
            for name in table.names
            if (key := validator.find_metadata_key(name)) is not None
        }
        self._reference_sources = list(
            filter(None, map(table.find_column, validator.reference_names))
        )

        # A malformed row's cells are misaligned, and must not affect decimal separator inference.
        self._table = table.filter_rows(~np.isin(table.rows, list(table.row_errors)))
        resolver = DecimalResolver(self._table)
        sources = {column.name: table.find_column(column.name) for column in validator.columns}
        columns = [column for column in validator.columns if sources[column.name]]
        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            readers = executor.map(
                lambda column: _ColumnReader(column, self._table, resolver), columns
            )
            self._readers = dict(zip((column.name for column in columns), readers, strict=True))

        # The rows without values, by their number in the file.
        unread_rows = _build_malformed_rows(table, validator)
        for row in table.label_rows if counts_label_rows else ():
            problem = InvalidInput.for_field("data", Message("label_row", row=row))
            unread_rows[row] = InvalidRow(problem, None)
        unread_numbers = np.array(sorted(unread_rows), np.int64)
        self.row_count = len(self._table) + len(unread_rows)
        self._row_numbers = np.arange(1, len(self._table) + 1)
        self._row_numbers += unread_numbers.searchsorted(self._table.rows)
        self._unread_rows = {
            int(self._table.rows.searchsorted(row)) + index: unread_rows[row]
            for index, row in enumerate(unread_numbers.tolist(), 1)
        }

    def split_row_numbers(self, size: int) -> list[range]:
        """Return the row numbers of each block of `size` rows."""
        stop = self.row_count + 1
        return [range(start, min(start + size, stop)) for start in range(1, stop, size)]

    @property
    def rows(self) -> Iterator[Applicant | InvalidRow]:
        for row_range in self.split_row_numbers(compute_slice_size(self._validator)):
            yield from self.read_block(row_range).list_rows()

    def read_block(self, row_range: range) -> ApplicantBlock:
        """Return the rows whose numbers are in `row_range`."""
        block = slice(*self._row_numbers.searchsorted((row_range.start, row_range.stop)).tolist())
        row_numbers = self._row_numbers[block]
        fields = {}
        errors: dict[int, list[FieldError]] = defaultdict(list)
        for name, reader in self._readers.items():
            fields[name], messages = reader.read_block(block)
            for index, message in messages.items():
                errors[index].append(FieldError(name, message))
        references, unparsed_indices = self._parse_references(block, len(row_numbers))
        metadata: Sequence[Metadata | None] = ConstantColumn(None, len(row_numbers))
        invalid_rows = {n: row for n, row in self._unread_rows.items() if n in row_range}
        indices = sorted({*errors, *unparsed_indices})
        if self._metadata_keys:
            indices = list(range(len(row_numbers)))
        if indices:
            references, metadata = list(references), list(metadata)
            is_valid = np.ones(len(row_numbers), np.bool_)
            for index, row in zip(indices, self._check_rows(block, indices, errors), strict=True):
                if isinstance(row, InvalidRow):
                    invalid_rows[int(row_numbers[index])], is_valid[index] = row, False
                else:
                    references[index], metadata[index] = row.reference, row.metadata
            if not is_valid.all():
                valid = np.flatnonzero(is_valid)
                row_numbers, fields = row_numbers[valid], dict(take_fields(fields, valid))
                references, metadata = take_rows(references, valid), take_rows(metadata, valid)
        invalid_rows = dict(sorted(invalid_rows.items()))
        return ApplicantBlock(row_numbers, fields, references, metadata, invalid_rows)

    def _parse_references(
        self, block: slice, row_count: int
    ) -> tuple[Sequence[str | None], list[int]]:
        """Return the references in `block`, and the indices of those that need `_check_rows`."""
        if not self._reference_sources:
            return ConstantColumn(None, row_count), []
        cells = self._table.columns[self._reference_sources[0]][block]
        references: list[str | None] = cells.to_list()
        is_canonical = cells.str.contains(f"^{CANONICAL_REFERENCE_PATTERN}$").to_numpy()
        unparsed_indices = []
        for index in np.flatnonzero(~is_canonical).tolist():
            try:
                references[index] = parse_reference(references[index])
            except CellError:
                unparsed_indices.append(index)
            else:
                if references[index] is None and len(self._reference_sources) > 1:
                    unparsed_indices.append(index)
        return references, unparsed_indices

    def _check_rows(
        self, block: slice, indices: list[int], errors: Mapping[int, list[FieldError]]
    ) -> Iterator[Applicant | InvalidRow]:
        """Yield, without their values, the rows at `indices` within `block`."""
        table_indices = np.array(indices) + block.start
        for index, reference_cells, metadata_cells in zip(
            indices,
            _get_row_cells(self._table, self._validator.reference_names, table_indices),
            _get_row_cells(self._table, self._metadata_keys, table_indices),
            strict=True,
        ):
            items = [(self._metadata_keys[name], text) for name, text in metadata_cells.items()]
            yield self._validator.build_applicant({}, reference_cells, errors.get(index, []), items)


def read_applicants(
    path: Path,
    options: FileOptions,
    limits: Limits,
    validator: ApplicantValidator,
    *,
    counts_label_rows: bool = False,
) -> FileApplicants:
    """Return one item per data row in `path`. File-level errors are raised before iteration.

    If `counts_label_rows`, each of `RawTable.label_rows` is an InvalidRow instead of being skipped.
    """
    input_names = [column.name for column in validator.columns]
    table = read_rows(path, options, limits, [*input_names, *validator.reference_names])
    if missing_errors := [
        FieldError(name, Message("input_column_missing", hint=suggest_columns(name, table.names)))
        for name in input_names
        if name in validator.required and not table.find_column(name)
    ]:
        raise InvalidInput.from_errors(missing_errors)
    return FileApplicants(table, validator, counts_label_rows)


def read_fields(
    path: Path, options: FileOptions, limits: Limits, names: Collection[str]
) -> tuple[list[dict[str, str | None]], Sequence[ApiWarning]]:
    """Return each row's text for those of `names` that the file has, and the file's warnings.

    A missing value is None.
    """
    table = read_rows(path, options, limits, names)
    check_rows(table, filter(None, map(table.find_column, names)))
    if not any(map(table.find_column, names)):
        message = Message(
            "no_expected_columns",
            expected=summarize_values(names),
            actual=summarize_values(table.names),
        )
        raise InvalidInput.for_field("data", message)
    rows = [
        {
            name: None if clean_text(text).lower() in MISSING_VALUE_KEYS else clean_text(text)
            for name, text in row.items()
        }
        for block in np.array_split(np.arange(len(table)), len(table) // _ROWS_PER_BLOCK + 1)
        for row in _get_row_cells(table, names, block)
    ]
    return rows, table.warnings


class _ColumnReader:
    """Converts one input column. Valid numbers are vectorized, and bypass the cell converter."""

    def __init__(self, column: Column, table: RawTable, resolver: DecimalResolver) -> None:
        """Prepare to read the model's `column`, which `table` has."""
        source_name = table.find_column(column.name) or ""
        self._valid_numbers: NDArray[np.float64] | None = None
        self._cells = table.columns[source_name]
        self._convert_cell: ValueConverter
        if column.type == "number":
            parsed = ParsedNumberColumn.from_cells(self._cells, get_missing_keys(column))
            if not column.unit:
                _check_single_currency(column.name, source_name, table, parsed)
            convention = resolver.resolve(source_name, parsed, table, column.unit)
            numbers = parsed.get_values(convention, copy=False)
            max_fraction = compute_max_fraction(column)
            are_percentages = max_fraction > 0 and _are_mostly_percentages(
                column, numbers[parsed.unit_codes == 0]
            )
            converter = NumberConverter(column, rejects_fractions=not are_percentages)
            is_valid = converter.are_valid(numbers)
            # A bare number can be off the scale only if it can be taken for a fraction.
            has_scale = len(parsed.units) > 1 or max_fraction > 0
            for code, unit in enumerate(parsed.units if has_scale else ()):
                is_on_scale = converter.accepts_unit(unit) & converter.match_scale(numbers, unit)
                is_valid &= is_on_scale | (parsed.unit_codes != code)
            self._valid_numbers = numbers if is_valid.all() else np.where(is_valid, numbers, np.nan)
            self._convert_cell = partial(converter.convert, convention=convention)
        else:
            self._convert_cell = create_converter(column).convert
        if column.type == "date":
            dates = parse_date_cells(table, source_name, None, column.date_order).dates
            # The converter accepts a missing-value marker among the other cells, and no other.
            self._cells = dates.cast(pl.String).fill_null(self._cells)

    def read_block(self, block: slice) -> tuple[Sequence[Value] | ValueArray, dict[int, Message]]:
        """Return the values of the rows in `block`, and their errors by index within `block`."""
        if self._valid_numbers is None:
            return self._convert_cells(self._cells[block])
        numbers = self._valid_numbers[block]
        if not len(indices := np.flatnonzero(np.isnan(numbers))):
            return numbers, {}
        values, errors = self._convert_cells(self._cells[block].gather(indices))
        numbers = numbers.copy()
        numbers[indices] = convert_to_array(values)
        return numbers, {int(indices[index]): message for index, message in errors.items()}

    def _convert_cells(
        self, cells: pl.Series
    ) -> tuple[DictionaryColumn[Value], dict[int, Message]]:
        """Return the values of `cells`, and their errors by index. Each text is converted once."""
        texts = cells.unique().to_list()
        codes = cells.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.intp)
        values: list[Value] = [None] * len(texts)
        messages = {}
        for code, text in enumerate(texts):
            try:
                values[code] = self._convert_cell(text)
            except CellError as error:
                messages[code] = error.message
        indices = np.flatnonzero(np.isin(codes, list(messages))).tolist() if messages else []
        return DictionaryColumn(values, codes), {index: messages[codes[index]] for index in indices}


def _are_mostly_percentages(column: Column, bare_numbers: NDArray[np.float64]) -> bool:
    """Return whether most non-zero `bare_numbers` are too large to be fractions for `column`."""
    magnitudes = np.abs(bare_numbers)
    large_count = np.count_nonzero(magnitudes > max(1, compute_max_fraction(column)))
    return bool(large_count > 0.75 * np.count_nonzero(magnitudes > 0))


def _check_single_currency(
    field: str, source_name: str, table: RawTable, parsed: ParsedNumberColumn
) -> None:
    """Raise InvalidInput on `field` if `parsed` has several currencies, citing the rarest."""
    currencies = sorted(filter(is_currency, parsed.units))
    if len(currencies) > 1:
        masks = (parsed.unit_codes == parsed.units.index(currency) for currency in currencies)
        message = Message(
            "batch_mixed_currencies",
            currencies=summarize_values(currencies),
            cells=table.cite_cells(source_name, min(masks, key=np.count_nonzero)),
        )
        raise InvalidInput.for_field(field, message)


def _resolve_reference_columns(
    table: RawTable, validator: ApplicantValidator
) -> tuple[RawTable, list[ApiWarning]]:
    """Return `table` with its reference columns under the model's names, and any warning."""
    model_names = {name: validator.find_name(name) for name in table.names}
    new_names, candidates = {}, []
    for reference_name in validator.reference_names:
        names = [name for name in table.names if model_names[name] == reference_name]
        names.sort(key=lambda name: name != table.find_column(reference_name))
        candidates += names
        if names:
            new_names[names[0]] = reference_name
    messages = []
    if not candidates:
        expected_names = summarize_values(validator.reference_names)
        messages.append(Message("reference_column_missing", names=expected_names))
    elif not all(table.columns[name].equals(table.columns[candidates[0]]) for name in candidates):
        actual_names = summarize_values(candidates)
        messages.append(Message("reference_columns_ambiguous", names=actual_names))
    columns = {new_names.get(name, name): cells for name, cells in table.columns.items()}
    return replace(table, columns=columns), list(map(build_warning, messages))


def _build_malformed_rows(table: RawTable, validator: ApplicantValidator) -> dict[int, InvalidRow]:
    """Return an InvalidRow for each of `table.row_errors`, by its number in the file."""
    # Only the first cell of a malformed row is certain to be in the correct column.
    reference_names = [
        name for name in validator.reference_names if table.find_column(name) in table.names[:1]
    ]
    indices = np.flatnonzero(np.isin(table.rows, list(table.row_errors)))
    rows = {}
    for number, cells in zip(
        table.rows[indices].tolist(), _get_row_cells(table, reference_names, indices), strict=True
    ):
        row = validator.build_applicant({}, cells, [FieldError("data", table.row_errors[number])])
        assert isinstance(row, InvalidRow)
        rows[number] = row
    return rows


def _get_row_cells(
    table: RawTable, names: Collection[str], indices: IndexArray
) -> list[dict[str, str]]:
    """Return a dict for each row at `indices`, with its cells for the `names` that `table` has."""
    columns = {
        name: table.columns[source_name].gather(indices)
        for name in names
        if (source_name := table.find_column(name))
    }
    return pl.DataFrame(columns).to_dicts() if columns else [{}] * len(indices)
