"""A points table, from optbinning, scorecardpy or a spreadsheet, as a scorecard."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loandesk.csv_export import unescape_formula
from loandesk.exchange.bin_text import MEMBER_SEPARATOR
from loandesk.exchange.card_terms import CardRow, TermParser
from loandesk.exchange.specs import CardColumnSpec, ImportSpec
from loandesk.ingest.file_reader import read_table
from loandesk.ingest.table import RawTable, suggest_columns
from loandesk.inputs.columns import Column
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import (
    DecimalConvention,
    clean_text,
    normalize_key,
    normalize_loose_key,
)
from loandesk.messages import Message, summarize_values, truncate
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.scoring.scorecard.model import ScorecardModel

_LIMITS = Limits(file_bytes=2**24, rows=5000, columns=100)
_COLUMN_NAMES = ("Variable", "Bin", "Points")
_BASE_KEYS = frozenset({"basepoints", "base", "basescore", "intercept", "constant", "diemcoso"})
_MAX_POINTS = 1e9
_MAX_NAME_LENGTH = 200
_MAX_BIN_LENGTH = 20_000
_MAX_REPORTED_ERRORS = 50


class ImportedCard(NamedTuple):
    model: ScorecardModel
    columns: list[Column]
    warnings: list[ApiWarning]


def read_points_table(path: Path, spec: ImportSpec) -> ImportedCard:
    """Return the card in the file at `path`, or raise `InvalidInput` with each invalid row."""
    table = read_table(path, spec, _LIMITS, _COLUMN_NAMES)
    errors: list[Message] = []
    base_points, rows_by_variable = _group_rows(table, errors)
    if spec.points is None:
        raise InvalidInput.for_field("points", Message("card_scale_required"))
    column_specs = _resolve_column_specs(spec, list(rows_by_variable))
    # A category of scorecardpy's may contain a comma.
    is_from_scorecardpy = "variable" in table.names and (
        "basepoints" in table.columns["variable"]
        or any(MEMBER_SEPARATOR in row.bin for rows in rows_by_variable.values() for row in rows)
    )
    convention = DecimalConvention(spec.decimal, declared=spec.decimal is not None)
    parsers = {
        name: TermParser(name, column_spec, convention, splits_lists=not is_from_scorecardpy)
        for name, column_spec in column_specs.items()
    }
    results = [parsers[name].parse_rows(rows) for name, rows in rows_by_variable.items()]
    errors += [error for parser in parsers.values() for error in parser.errors]
    if not results and not errors:
        errors.append(Message("no_data_rows"))
    if errors:
        raise InvalidInput.from_errors(
            [FieldError("data", error) for error in errors[:_MAX_REPORTED_ERRORS]]
        )
    columns, terms = zip(*filter(None, results), strict=True)
    warnings = list(table.warnings)
    if names := [name for name, parser in parsers.items() if parser.has_unused_special_row]:
        message = Message("card_special_rows_unused", names=summarize_values(names))
        warnings.append(build_warning(message))
    if names := [name for name, parser in parsers.items() if parser.has_integer_steps]:
        warnings.append(build_warning(Message("card_integer_bins", names=summarize_values(names))))
    model = ScorecardModel(scale=spec.points, base_points=base_points, terms=terms)
    return ImportedCard(model, list(columns), warnings)


def _resolve_column_specs(spec: ImportSpec, names: list[str]) -> dict[str, CardColumnSpec]:
    names_by_key = {normalize_key(name): name for name in names}
    defaults = spec.column_defaults.model_dump()
    column_specs = dict.fromkeys(names, CardColumnSpec(**defaults))
    for name, column_spec in spec.columns.items():
        if normalize_key(name) not in names_by_key:
            hint = suggest_columns(name, names)
            message = Message("spec_column_not_found", name=truncate(name), hint=hint)
            raise InvalidInput.for_field("columns", message)
        settings = defaults | column_spec.model_dump(exclude_unset=True)
        column_specs[names_by_key[normalize_key(name)]] = CardColumnSpec(**settings)
    return column_specs


def _group_rows(table: RawTable, errors: list[Message]) -> tuple[float, dict[str, list[CardRow]]]:
    """Return the base points and the rows by variable. Append invalid rows to `errors`."""
    base_row, name = None, ""
    names_by_key: dict[str, str] = {}
    rows_by_variable: dict[str, list[CardRow]] = {}
    for number, (variable, text, points_text, count, expression) in _iterate_cells(table):
        # A merged cell is filled only in its first row.
        name = variable or name
        points, cause = _parse_points(points_text), None
        is_base = not text and normalize_loose_key(variable) in _BASE_KEYS
        if points is None:
            cause = Message("card_points_invalid", value=truncate(points_text))
        elif not 0 < len(name) <= _MAX_NAME_LENGTH or len(text) > _MAX_BIN_LENGTH:
            cause = Message("card_bin_unreadable")
        elif expression:
            cause = Message("card_expression_unsupported")
        elif is_base and base_row:
            cause = Message("card_bins_overlap", row=base_row.number)
        elif is_base:
            base_row = CardRow(number, text, points, has_loans=False)
        else:
            row = CardRow(number, text, points, has_loans=bool(_parse_points(count)))
            spelling = names_by_key.setdefault(normalize_key(name), name)
            rows_by_variable.setdefault(spelling, []).append(row)
        if cause:
            name_excerpt, excerpt = truncate(name), truncate(text)
            errors.append(
                Message("card_row_invalid", row=number, name=name_excerpt, bin=excerpt, cause=cause)
            )
    return base_row.points if base_row else 0.0, rows_by_variable


def _iterate_cells(table: RawTable) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number, with its required cells, `Count` and `Expression`."""
    if not all(map(table.find_column, _COLUMN_NAMES)):
        message = Message("import_format_unknown", actual=summarize_values(table.names))
        raise InvalidInput.for_field("data", message)
    columns = [
        table.columns[name].to_list() if name else [""] * len(table)
        for name in map(table.find_column, (*_COLUMN_NAMES, "Count", "Expression"))
    ]
    for number, *cells in zip(table.rows.tolist(), *columns, strict=True):
        yield number, [unescape_formula(clean_text(cell)) for cell in cells]


def _parse_points(text: str) -> float | None:
    with suppress(ValueError):
        # Points are too small for thousands separators, so a comma is a decimal separator.
        if abs(points := float(text.replace(",", ".").replace("−", "-"))) <= _MAX_POINTS:
            return points
    return None
