"""References, the caller's ids for applications, and their keyed hashes."""

import hashlib
import re
from collections.abc import Iterable

from loandesk.inputs.converters import validate_text
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, CellError, clean_text, format_cell
from loandesk.messages import Message

HASH_BYTES = 16
_HASH_PREFIX_BYTES = 3
MAX_REFERENCE_LENGTH = 200

# A data frame writes integer ids as floats if any id is missing.
_INTEGER_AS_FLOAT = re.compile(r"([0-9]+)\.0")
# A spreadsheet shows a long number as 4.68769E+15, and saves only those digits.
_SCIENTIFIC_NOTATION = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]{2,3}")
# Fast path: too long to be a missing-value marker, with no point, whitespace or accent.
CANONICAL_REFERENCE_PATTERN = rf"[A-Za-z0-9_/-]{{5,{MAX_REFERENCE_LENGTH}}}"
_match_canonical_reference = re.compile(CANONICAL_REFERENCE_PATTERN).fullmatch


def _strip_zero_fraction(text: str) -> str:
    match = text.endswith(".0") and _INTEGER_AS_FLOAT.fullmatch(text)
    return match[1] if match else text


def parse_reference(cell: object) -> str | None:
    """Return `cell` as a reference, preserving case and leading zeros, or None if missing."""
    if cell is None:
        return None
    if isinstance(cell, str) and _match_canonical_reference(cell):
        return cell
    if not isinstance(cell, str):
        is_integer = type(cell) is int or (type(cell) is float and cell.is_integer())
        if not is_integer or (isinstance(cell, float) and abs(cell) > 2**53):
            raise CellError(Message("reference_type_invalid"))
    text = validate_text(format_cell(cell), MAX_REFERENCE_LENGTH)
    if _SCIENTIFIC_NOTATION.fullmatch(text):
        raise CellError(Message("reference_rounded", value=text))
    return None if text.lower() in MISSING_VALUE_KEYS else _strip_zero_fraction(text)


def hash_reference(secret: bytes, reference: str) -> bytes:
    return hash_references(secret, [reference])[0] or b""


def hash_references(secret: bytes, references: Iterable[str | None]) -> list[bytes | None]:
    """Return the BLAKE2b hash, keyed by `secret`, of each of `references` that is not None.

    References that differ only in their last two bytes share a hash prefix, and therefore a page
    of the database index. Uniformly distributed hashes would cost more to insert than the
    decisions themselves.
    """
    keyed_hasher = hashlib.blake2b(key=secret, digest_size=HASH_BYTES)

    def compute_digest(text: bytes) -> bytes:
        hasher = keyed_hasher.copy()
        hasher.update(text)
        return hasher.digest()

    hashes: list[bytes | None] = []
    stem, hash_prefix = None, b""
    for reference in references:
        if reference is None:
            hashes.append(None)
            continue
        text = _strip_zero_fraction(clean_text(reference)).encode(errors="replace")
        if stem != text[:-2]:
            stem, hash_prefix = text[:-2], compute_digest(text[:-2])[:_HASH_PREFIX_BYTES]
        hashes.append(hash_prefix + compute_digest(text)[_HASH_PREFIX_BYTES:])
    return hashes
