"""Validation of reported outcomes, in slices that are cheap to pass between processes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from loandesk.csv_export import unescape_formula
from loandesk.inputs.json_parsing import parse_json
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.references import hash_reference, parse_reference
from loandesk.messages import Message, MessageError
from loandesk.problems import TooLarge
from loandesk.schemas.common import ApiWarning, Outcome

OUTCOME_FIELDS = ("id", "reference", "outcome")
OUTCOMES_PER_SLICE = 500
_OUTCOMES: dict[str, Outcome] = {"good": "good", "bad": "bad"}


class OutcomeReport(NamedTuple):
    row_number: int
    # A decision id, or the hash of a reference.
    lookup_key: str | bytes
    outcome: Outcome
    # If the row has a reference beside its id: the possible hashes, one of which must match.
    expected_hashes: frozenset[bytes] = frozenset()


class OutcomeSlice(NamedTuple):
    reports: list[OutcomeReport]
    # By row number.
    errors: dict[int, Message]
    # About the file as a whole.
    warnings: Sequence[ApiWarning] = ()


def read_json_outcomes(path: Path, max_rows: int, secret: bytes) -> Iterator[OutcomeSlice]:
    """Return the slices of the JSON array, or single object, in the file at `path`."""
    document = parse_json(path.read_bytes())
    rows = document if isinstance(document, list) else [document]
    if len(rows) > max_rows:
        raise TooLarge(Message("too_many_outcomes", max_rows=max_rows))
    return parse_outcome_rows(rows, secret)


def parse_outcome_rows(rows: Sequence[object], secret: bytes) -> Iterator[OutcomeSlice]:
    """Yield `rows` in slices, numbered from 1, with references hashed by `secret`."""
    for numbered_rows in batched(enumerate(rows, start=1), OUTCOMES_PER_SLICE, strict=False):
        outcome_slice = OutcomeSlice([], {})
        for row_number, row in numbered_rows:
            try:
                outcome_slice.reports.append(_parse_row(row_number, row, secret))
            except MessageError as error:
                outcome_slice.errors[row_number] = error.message
        yield outcome_slice


def _parse_row(row_number: int, row: object, secret: bytes) -> OutcomeReport:
    if not isinstance(row, Mapping) or not row.keys() <= set(OUTCOME_FIELDS):
        raise MessageError(Message("outcome_row_malformed"))
    text = row.get("outcome")
    outcome = _OUTCOMES.get(normalize_key(text)) if isinstance(text, str) else None
    if outcome is None:
        raise MessageError(Message("outcome_value_invalid"))
    try:
        decision_id = parse_reference(row.get("id"))
        reference = parse_reference(row.get("reference"))
    except MessageError as error:
        if error.message.code == "reference_rounded":
            raise
        decision_id = reference = None
    if decision_id:
        # The row may come from a CSV export, which escapes formulas.
        spellings = {reference, unescape_formula(reference)} if reference else ()
        hashes = frozenset(hash_reference(secret, spelling) for spelling in spellings)
        return OutcomeReport(row_number, decision_id.lower(), outcome, hashes)
    if reference:
        return OutcomeReport(row_number, hash_reference(secret, reference), outcome)
    raise MessageError(Message("outcome_identifier_missing"))
