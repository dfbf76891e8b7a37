"""An applicant's `metadata`: short strings that are recorded and never scored."""

import re
from collections.abc import Iterable

from loandesk.inputs.converters import validate_text
from loandesk.inputs.normalization import CellError, clean_text, normalize_key
from loandesk.messages import Message, MessageError, truncate
from loandesk.problems import FieldError

METADATA = "metadata"
MAX_METADATA_ITEMS = 20
MAX_METADATA_VALUE_LENGTH = 200
_MAX_KEY_LENGTH = 64
# Without quotes or a colon, so that a key is safe in a JSON path and in a filter.
_KEY_PATTERN = re.compile(rf"[\w .-]{{1,{_MAX_KEY_LENGTH}}}")

type Metadata = dict[str, str]


def find_metadata_key(field_name: str) -> str | None:
    """Return the key in a dotted `field_name` such as 'metadata.branch', or None."""
    prefix, separator, key = field_name.partition(".")
    return key if separator and normalize_key(prefix) == METADATA else None


def parse_metadata(
    items: Iterable[tuple[str, object]], errors: list[FieldError]
) -> Metadata | None:
    """Return the non-blank (key, value) `items`, or None if there are none. Append to `errors`."""
    metadata: Metadata = {}
    present_items = [(key, value) for key, value in items if value not in (None, "")]
    if len(present_items) > MAX_METADATA_ITEMS:
        errors.append(
            FieldError(METADATA, Message("metadata_invalid", max_count=MAX_METADATA_ITEMS))
        )
        return None
    for raw_key, value in present_items:
        try:
            key, text = _parse_item(raw_key, value)
            if key in metadata:
                raise CellError(Message("duplicate_input", key=key))
            metadata[key] = text
        except CellError as error:
            errors.append(FieldError(f"{METADATA}.{truncate(raw_key)}", error.message))
    return metadata or None


def parse_metadata_filter(text: str) -> tuple[str, str]:
    """Return the key and the value of `text`, which is 'key:value', or raise `MessageError`."""
    key, _, value = text.partition(":")
    if not value:
        raise MessageError(Message("metadata_filter_invalid"))
    try:
        return _parse_item(key, value)
    except CellError as error:
        raise MessageError(error.message) from None


def _parse_item(key: str, value: object) -> tuple[str, str]:
    if not _KEY_PATTERN.fullmatch(key := clean_text(key)):
        raise CellError(Message("metadata_key_invalid", max_length=_MAX_KEY_LENGTH))
    if not isinstance(value, str):
        raise CellError(Message("metadata_value_not_text"))
    return key, validate_text(value, MAX_METADATA_VALUE_LENGTH)
