"""Validation of a request body as an applicant."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from loandesk.inputs.columns import Column
from loandesk.inputs.converters import create_converter
from loandesk.inputs.metadata import (
    MAX_METADATA_ITEMS,
    METADATA,
    Metadata,
    find_metadata_key,
    parse_metadata,
)
from loandesk.inputs.normalization import CellError, normalize_key, normalize_loose_key
from loandesk.inputs.references import parse_reference
from loandesk.messages import Message, suggest_name, truncate
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.common import Value

REFERENCE = "reference"

type ValueConverter = Callable[[object], Value]

_ABSENT = object()
# Name suggestions are slow, and the number of keys in a body is unbounded.
_MAX_NAME_ERRORS = 20


@dataclass(slots=True)
class Applicant:
    values: dict[str, Value]
    reference: str | None
    metadata: Metadata | None = None


@dataclass(slots=True)
class InvalidRow:
    """A batch row that failed validation."""

    problem: InvalidInput
    reference: str | None


class ApplicantValidator:
    """Validates applicants against the input columns of one model.

    Field names match after `normalize_key`. A column named `reference`, `metadata` or
    `metadata.KEY` remains an input. The keys of a nested object are joined by dots.
    """

    def __init__(
        self,
        required: Sequence[Column],
        optional: Sequence[Column],
        ignored: Iterable[str],
        id_column: str | None,
        *,
        rejects_fractions: bool = True,
    ) -> None:
        """See `NumberConverter` for `rejects_fractions`. Recorded values are never ambiguous."""
        inputs: dict[str, Column] = {}
        for column in (*required, *optional):
            inputs.setdefault(normalize_key(column.name), column)
        self._required_keys = frozenset(normalize_key(column.name) for column in required)
        self.columns = tuple(inputs.values())
        self.required = frozenset(inputs[key].name for key in self._required_keys)
        self._converters = {
            column.name: create_converter(column, rejects_fractions=rejects_fractions).convert
            for column in self.columns
        }

        references = {} if REFERENCE in inputs else {REFERENCE: REFERENCE}
        if id_column is not None:
            key = normalize_key(id_column)
            references.setdefault(key, inputs[key].name if key in inputs else id_column)
        self.reference_names = tuple(references.values())

        ignored_names = {normalize_key(name): name for name in ignored}
        # Callers may send the value of a book's unused column that is named `metadata`.
        self._ignores_scalar_metadata = ignored_names.pop(METADATA, None) is not None
        self._names_by_key = {
            key: name for key, name in ignored_names.items() if find_metadata_key(name) is None
        } | references
        self._names_by_key.update((key, column.name) for key, column in inputs.items())
        self._exact_names = frozenset(self._names_by_key.values())
        self._references_by_loose_key = {
            normalize_loose_key(name): name
            for name in self.reference_names
            if name not in self._converters
        }
        # The dotted names below each path of nested objects.
        self._nested_names: dict[str, list[str]] = {}
        for key, name in self._names_by_key.items():
            for index in (index for index, letter in enumerate(key) if letter == "."):
                self._nested_names.setdefault(key[:index], []).append(name)

    def find_name(self, key: str) -> str | None:
        """Return the known name that `key` denotes. A reference also ignores punctuation."""
        if key in self._exact_names:
            return key
        name = self._names_by_key.get(normalize_key(key))
        loose_key = normalize_loose_key(key) if name is None else None
        return self._references_by_loose_key.get(loose_key) if loose_key else name

    def find_metadata_key(self, field_name: str) -> str | None:
        """Return the key of the metadata item that `field_name` denotes, unless it is an input."""
        key = find_metadata_key(field_name)
        return None if key is None or self.find_name(field_name) else key

    def has_required_fields(self, fields: Collection[str]) -> bool:
        """Return True if `fields` includes every required input."""
        if self.required.issubset(fields):
            return True
        keys = set(map(normalize_key, fields))
        return all(key in keys or key.partition(".")[0] in keys for key in self._required_keys)

    def validate(self, body: object) -> Applicant:
        """Return the applicant in the parsed JSON `body`, or raise `InvalidInput`."""
        applicant = self.try_validate(body)
        if isinstance(applicant, InvalidRow):
            raise applicant.problem
        return applicant

    def try_validate(self, body: object) -> Applicant | InvalidRow:
        """Return the applicant in the parsed JSON `body`, or an `InvalidRow` with its errors."""
        if not isinstance(body, dict):
            return InvalidRow(InvalidInput(Message("applicant_not_object")), None)
        errors: list[FieldError] = []
        metadata_items: Sequence[tuple[str, object]] = ()
        if self._nested_names or not self._exact_names.issuperset(body):
            body, metadata_items = self._split_metadata(body, errors)
            if self._nested_names or not self._exact_names.issuperset(body):
                body = self._resolve_field_names(body, errors)
        values: dict[str, Value] = {}
        for name, convert in self._converters.items():
            cell = body.get(name, _ABSENT)
            if cell is not _ABSENT:
                try:
                    values[name] = convert(cell)
                except CellError as error:
                    errors.append(FieldError(name, error.message))
            elif name in self.required:
                errors.append(FieldError(name, Message("required_input_missing")))
        return self.build_applicant(values, body, errors, metadata_items)

    def build_applicant(
        self,
        values: dict[str, Value],
        cells: Mapping[str, object],
        errors: list[FieldError],
        metadata_items: Sequence[tuple[str, object]] = (),
    ) -> Applicant | InvalidRow:
        """Return an applicant of `values`, or an `InvalidRow` if there are `errors`.

        The reference is parsed from `cells`; its errors, and those of `metadata_items`, are
        appended to `errors`.
        """
        reference = None
        for name in self.reference_names:
            if reference is None and name in cells:
                try:
                    reference = parse_reference(cells[name])
                except CellError as error:
                    errors.append(FieldError(name, error.message))
        metadata = parse_metadata(metadata_items, errors) if metadata_items else None
        if errors:
            return InvalidRow(InvalidInput.from_errors(errors), reference)
        return Applicant(values, reference, metadata)

    def _split_metadata(
        self, body: dict[str, object], errors: list[FieldError]
    ) -> tuple[dict[str, object], list[tuple[str, object]]]:
        """Return `body` without its metadata, and the (key, value) items of that metadata."""
        fields, items = dict(body), []
        if METADATA in fields and METADATA not in self._names_by_key:
            value = fields.pop(METADATA)
            if isinstance(value, dict):
                fields |= {f"{METADATA}.{key}": item for key, item in value.items()}
            elif value is None and METADATA in self._nested_names:
                fields[METADATA] = None
            elif value is not None and not self._ignores_scalar_metadata:
                message = Message("metadata_invalid", max_count=MAX_METADATA_ITEMS)
                errors.append(FieldError(METADATA, message))
        for name in [name for name in fields if name not in self._exact_names]:
            if (key := self.find_metadata_key(name)) is not None:
                items.append((key, fields.pop(name)))
        return fields, items

    def _resolve_field_names(
        self, body: dict[str, object], errors: list[FieldError]
    ) -> dict[str, object]:
        """Return `body` keyed by column name. Append unknown and duplicate keys to `errors`."""
        cells: dict[str, object] = {}
        for key, cell in self._flatten_fields(body) if self._nested_names else body.items():
            name = self.find_name(key)
            if name is not None and name not in cells:
                cells[name] = cell
            elif len(errors) < _MAX_NAME_ERRORS:
                errors.append(self._build_name_error(key, name))
        return cells

    def _flatten_fields(
        self, fields: dict[str, object], prefix: str = ""
    ) -> Iterator[tuple[str, object]]:
        """Yield the (dotted key, value) pairs of `fields`. A null object makes its inputs blank."""
        for key, value in fields.items():
            path = prefix + key
            is_nested = value is None or isinstance(value, dict)
            names = self._nested_names.get(normalize_key(path)) if is_nested else None
            if names and isinstance(value, dict):
                yield from self._flatten_fields(value, f"{path}.")
            elif names and path not in self._converters:
                yield from ((name, None) for name in names if prefix or name not in fields)
            else:
                yield path, value

    def _build_name_error(self, key: str, duplicate_of: str | None) -> FieldError:
        excerpt = truncate(key)
        if duplicate_of is not None:
            return FieldError(duplicate_of, Message("duplicate_input", key=excerpt))
        remedy = suggest_name(key, self._names_by_key.values()) or Message("remove_unknown_input")
        return FieldError(excerpt, Message("unknown_input", remedy=remedy))
