"""Canonical forms of request payloads. Their hashes are stored, so the output must not change."""

import hashlib
from pathlib import Path

import orjson

from loandesk.inputs.json_parsing import parse_json

_MAX_EXACT_INTEGER = 2**53


def serialize_payload(payload: object) -> bytes:
    """Return the same bytes for any key order or whitespace. 7 and 7.0 remain distinct."""
    try:
        return orjson.dumps(payload, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        # Oversized integers and lone surrogates, which validation rejects with the field's name.
        return ascii(payload).encode()


def canonicalize_payload(payload: object) -> bytes:
    """Return `serialize_payload(payload)`, with each integral float written as an integer."""
    try:
        return serialize_payload(_normalize_numbers(payload))
    except RecursionError:
        # Validation rejects nested values, so one placeholder can represent all of them.
        return b"nested"


def hash_json_batch(path: Path) -> str:
    """Return the SHA-256 of the canonical form of each row in the JSON file at `path`."""
    rows = parse_json(path.read_bytes())
    digest = hashlib.sha256()
    if isinstance(rows, list):
        for row in rows:
            digest.update(canonicalize_payload(row) + b"\n")
    return digest.hexdigest()


def _normalize_numbers(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER else value
    if isinstance(value, dict):
        return {name: _normalize_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_normalize_numbers(item) for item in value]
    return value
