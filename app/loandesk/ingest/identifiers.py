"""Detection of the columns that identify a loan or a person: ids and people's names."""

import numpy as np
import polars as pl

from loandesk.ingest.column_types import ColumnProfile
from loandesk.inputs.column_names import (
    has_id_suffix,
    is_customer_id_name,
    is_person_name_header,
    is_quantity_name,
    is_serial_name,
    is_shared_entity_name,
    normalize_words,
)
from loandesk.messages import Message

# In a smaller dataset, amounts could match a pattern of ids by chance or from sorting.
_MIN_ROWS_FOR_PATTERNS = 100
# A column with at most this many distinct values may be a code list.
_MAX_CODE_COUNT = 20
# On average, a customer has at most this many rows.
_MAX_ROWS_PER_ID = 20
_MIN_SERIAL_DIGITS = 7
# Integers without a duplicate are serials if random draws would have had this many.
_MIN_EXPECTED_COLLISIONS = 20
_SAMPLE_SIZE = 200
_PREFIXED_SERIAL = r"^[A-Za-z]{1,8}[-_/ ]?\d[\d/-]{2,}[A-Za-z]?$|^[\da-fA-F-]{16,}$|^\S+@\S+\.\w+$"
_FAMILY_NAMES = frozenset(
    """nguyen tran le pham hoang huynh phan vu vo dang bui do ho ngo duong ly dinh truong trinh
    dao doan mai luong""".split()  # noqa: SIM905
)
_NAME_WORDS = frozenset(
    """james john robert michael william david richard joseph thomas charles daniel matthew mark
    paul peter andrew anthony brian kevin steven mary patricia jennifer linda elizabeth barbara
    susan jessica sarah karen lisa nancy emily emma anna laura maria jose juan carlos luis ana
    mohammed muhammad ahmed ali smith johnson williams brown jones miller davis wilson anderson
    taylor moore martin lee garcia rodriguez martinez hernandez lopez gonzalez silva santos kumar
    singh sharma patel khan wang li zhang chen kim mr mrs ms""".split()  # noqa: SIM905
)


def find_id_reason(name: str, cells: pl.Series, profile: ColumnProfile) -> Message | None:
    """Return why the column `name` with `cells` is an id, or None if it is not."""
    if has_id_suffix(name):
        return Message("column_id_suffix")
    if is_serial_name(name) and _has_id_cardinality(cells):
        return Message("column_id_name")
    if len(cells) < _MIN_ROWS_FOR_PATTERNS:
        return None
    if profile.has_zero_padded_serials():
        return Message("column_serial_digits")
    if profile.has_increasing_integers():
        return Message("column_row_number")
    if not (is_quantity_name(name) or is_shared_entity_name(name)) and _has_serial_values(cells):
        return Message("column_id_values")
    return None


def is_personal_id(name: str, cells: pl.Series, profile: ColumnProfile) -> bool:
    """Return True if each value of the column identifies one loan or one customer.

    A branch id does not, nor does a row number, which would match unrelated references.
    """
    reason = find_id_reason(name, cells, profile)
    if reason is None or reason.code == "column_row_number" or normalize_words(name) == "stt":
        return False
    if is_customer_id_name(name):
        return not has_person_names(name, cells)
    filled = cells.filter(cells != "")
    distinct_count = filled.n_unique()
    if is_shared_entity_name(name):
        return distinct_count > 0.9 * len(filled)
    return 2 * distinct_count > len(filled) or _has_many_values(filled)


def has_person_names(name: str, cells: pl.Series) -> bool:
    """Return True if the header `name` or the values `cells` show that they are people's names."""
    if not cells.head(10 * _SAMPLE_SIZE).str.contains(r"\p{L}{2}").any():
        return False
    if is_person_name_header(name):
        return True
    texts = cells.filter(cells != "").unique().sort()
    if len(texts) <= _MAX_CODE_COUNT or is_shared_entity_name(name):
        return False
    sample = [
        normalize_words(text).split() for text in texts.gather_every(len(texts) // _SAMPLE_SIZE + 1)
    ]
    phrases = [words for words in sample if 2 <= len(words) <= 6 and words[1].isalpha()]
    if is_customer_id_name(name):
        return len(phrases) > 0.8 * len(sample) and texts.str.contains(" ").sum() > len(texts) / 2
    vietnamese_count = sum(words[0] in _FAMILY_NAMES for words in phrases)
    other_count = sum(not _NAME_WORDS.isdisjoint(words) for words in phrases)
    return vietnamese_count > 0.6 * len(sample) or other_count > 0.3 * len(sample)


def _has_many_values(filled: pl.Series) -> bool:
    distinct_count = filled.n_unique()
    return distinct_count > _MAX_CODE_COUNT and distinct_count * _MAX_ROWS_PER_ID >= len(filled)


def _has_id_cardinality(cells: pl.Series) -> bool:
    if cells.n_unique() > 0.9 * len(cells):
        return True
    filled = cells.filter(cells != "")
    # A `loan_number` of one or two digits counts the customer's loans.
    return _has_many_values(filled) and (filled.str.len_chars() > 2).sum() > len(filled) / 4


def _has_serial_values(cells: pl.Series) -> bool:
    filled = cells.filter(cells != "")
    if len(filled) < _MIN_ROWS_FOR_PATTERNS:
        return False
    if filled.head(_SAMPLE_SIZE).str.contains(_PREFIXED_SERIAL).all():
        return _has_many_values(filled) and 10 * filled.n_unique() >= len(filled)
    integers = filled.str.strip_suffix(".0").cast(pl.UInt64, strict=False)
    if integers.null_count():
        return False
    distinct = integers.unique().to_numpy()
    # Amounts are often round, and differ in their number of digits.
    if 5 * len(distinct) < len(filled) or np.mean(distinct % 10 == 0) > 0.3:
        return False
    widths = filled.str.len_bytes()
    if widths.n_unique() == 1 and len(str(distinct.max())) >= _MIN_SERIAL_DIGITS:
        return True
    expected_collisions = len(distinct) ** 2 / (2 * (float(np.ptp(distinct)) + 1))
    return len(distinct) == len(filled) and expected_collisions >= _MIN_EXPECTED_COLLISIONS
