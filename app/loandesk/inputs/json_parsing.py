"""Parsing of JSON request bodies and JSON batches."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from loandesk.messages import Message
from loandesk.problems import InvalidInput, Malformed, TooLarge

_UNSTORABLE = re.compile(r"\\u0000|[\ud800-\udfff]")
_FIELD_SAMPLE_ROWS = 100


def _build_unique_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput.for_field(name, Message("json_key_duplicated"))
    return fields


# Accepts NaN and infinity, so that validation can reject them with the name of the field.
_DECODER = json.JSONDecoder(object_pairs_hook=_build_unique_object)


def parse_json(text: bytes, source: str = "body") -> Any:
    """Return the parsed `text`, or raise `Malformed` naming `source`: "body" or a form field."""
    try:
        return _DECODER.decode(text.decode(json.detect_encoding(text)))
    except json.JSONDecodeError as error:
        cause = (
            Message(
                "json_cause_syntax",
                parser_error=error.msg.removesuffix(" at"),
                line=error.lineno,
                column=error.colno,
            )
            if text.strip()
            else Message("json_cause_empty")
        )
    except UnicodeDecodeError:
        cause = Message("json_cause_encoding")
    except RecursionError:
        cause = Message("json_cause_nesting")
    except ValueError:
        cause = Message("json_cause_number_length")
    raise Malformed(Message("malformed_json", source=source, cause=cause))


def check_storable(parsed: Any) -> Any:
    """Return `parsed`. Raise `InvalidInput` on NUL or a lone surrogate, which databases reject."""
    if _UNSTORABLE.search(json.dumps(parsed, ensure_ascii=False).replace("\\\\", "")):
        raise InvalidInput(Message("text_not_storable"))
    return parsed


def _read_array(path: Path) -> list[Any]:
    if not isinstance(rows := parse_json(path.read_bytes()), list):
        raise InvalidInput(Message("batch_not_array"))
    return rows


def read_json_field_names(path: Path) -> set[str]:
    """Return the keys of the first rows of the JSON batch at `path`."""
    return {
        name
        for row in _read_array(path)[:_FIELD_SAMPLE_ROWS]
        if isinstance(row, dict)
        for name in row
    }


def read_json_rows(path: Path, max_rows: int) -> list[Any]:
    """Return the rows of the JSON batch at `path`, which may have `max_rows` of them."""
    if len(rows := _read_array(path)) > max_rows:
        raise TooLarge(Message("batch_row_limit_exceeded", max_rows=max_rows))
    return rows
