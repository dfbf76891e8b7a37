"""Seals: keyed hashes that reveal an edit to a decision's row, from the moment of its commit.

A seal covers the stored JSON text, so no library's serialization affects it. A seal of format 1 is
16 bytes; later formats put their number before those.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from itertools import repeat
from typing import Any

from loandesk.store.database import Transaction
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.decision_texts import DecisionTexts
from loandesk.store.sealed_values import SealedValues, get_sealed_values

_FORMAT_2_PREFIX = b"\x02"
# Truncation to half the digest prevents length extension of this prefix-keyed hash.
_DIGEST_BYTES = 16
_INTEGER_FIELDS = ("version", "policy", "points")
_FLOAT_FIELDS = ("probability", "threshold")
_JSON_FIELDS = ("reasons", "warnings", "applicant")


def compute_seals(columns: DecisionColumns, secret: bytes) -> list[bytes]:
    """Return one seal for each row of `columns`, which are about to be inserted."""
    timestamp = columns.shared["created_at"].astimezone(UTC).replace(tzinfo=None)
    shared = {**columns.shared, "created_at": timestamp.isoformat(" ", "microseconds")}
    return _compute_format_2_seals(shared, columns.per_row, secret)


def find_invalid_seals(texts: DecisionTexts, secret: bytes) -> list[str]:
    """Return the ids of the decisions in `texts` that do not match their seals."""
    seals = list(map(bytes.fromhex, texts["seal"]))
    try:
        expected_seals = _compute_format_2_seals({}, texts, secret)
    except ValueError:
        expected_seals = [b""] * len(seals)
    # A seal of another format, or any in a page with an invalid value, is checked singly.
    return [
        texts["id"][index]
        for index, (seal, expected) in enumerate(zip(seals, expected_seals, strict=True))
        if not (seal and seal == expected)
        and not is_seal_valid(
            SealedValues._make(texts[name][index] for name in SealedValues._fields), seal, secret
        )
    ]


def compute_erased_seals(
    transaction: Transaction, ids: Collection[str], secret: bytes
) -> dict[str, bytes]:
    """Return the seal that each of the decision `ids` must have after its erasure."""
    seals = {}
    for values, seal in get_sealed_values(transaction, ids):
        erased_values = values._replace(applicant=None, reference=None)
        if values == erased_values:
            seals[values.id] = seal
        elif is_seal_valid(values, seal, secret):
            seals[values.id] = _compute_format_2_seal(erased_values, secret)
        else:
            # Resealing would hide the edit, and the old seal would confirm a guess of the values.
            seals[values.id] = b""
    return seals


def is_seal_valid(values: SealedValues, seal: bytes, secret: bytes) -> bool:
    try:
        if len(seal) == _DIGEST_BYTES:
            return seal in _iterate_format_1_seals(values, secret)
        return seal == _compute_format_2_seal(values, secret)
    except ValueError:
        return False


def _compute_format_2_seal(values: SealedValues, secret: bytes) -> bytes:
    return _compute_format_2_seals(values._asdict(), {"id": [values.id]}, secret)[0]


def _compute_format_2_seals(
    shared: Mapping[str, Any], per_row: Mapping[str, Iterable[Any]], secret: bytes
) -> list[bytes]:
    """Hash each row's fields, joined by NUL. Only the last field can contain that character."""
    texts = (
        _format_values(name, per_row[name])
        if name in per_row
        else repeat(*_format_values(name, [shared.get(name)]))
        for name in SealedValues._fields
    )
    return [
        _FORMAT_2_PREFIX + sha256(secret + row.encode()).digest()[:_DIGEST_BYTES]
        for row in map("\0".join, zip(*texts, strict=False))
    ]


def _format_values(name: str, values: Iterable[Any]) -> Iterable[str]:
    if name in _FLOAT_FIELDS:
        # Adding 0.0 turns -0.0 into 0.0, as SQLite does.
        return [(float(value) + 0.0).hex() for value in values]
    if name in _INTEGER_FIELDS:
        return map(str, values)
    if name in ("applicant", "reference"):
        return ["" if value is None else f"={value}" for value in values]
    return values


def _iterate_format_1_seals(values: SealedValues, secret: bytes) -> Iterator[bytes]:
    """Yield the hash of `values` as a JSON array, in each float notation that orjson has used."""
    created_at = datetime.fromisoformat(values.created_at).replace(tzinfo=UTC)
    fields = values._replace(created_at=created_at.isoformat())._asdict()
    for format_float in (_format_float_as_orjson, repr):
        items = []
        for name, text in fields.items():
            if name in _FLOAT_FIELDS:
                items.append(format_float(float(text)))
            elif text is not None and name in (*_INTEGER_FIELDS, *_JSON_FIELDS):
                items.append(text)
            else:
                items.append(json.dumps(text, ensure_ascii=False))
        yield sha256(secret + f"[{','.join(items)}]".encode()).digest()[:_DIGEST_BYTES]


def _format_float_as_orjson(value: float, /) -> str:
    """Return `value`, which is from 0 to 1, as orjson 3.13 writes it."""
    text = repr(value)
    return f"{Decimal(text):f}" if text.endswith("e-05") else text.replace("e-0", "e-")
