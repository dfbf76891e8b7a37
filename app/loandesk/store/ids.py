"""Time-ordered ids: 15 hex digits of microseconds, 5 of index within a group, and 12 random."""

import os
from datetime import UTC, datetime, timedelta

ID_LENGTH = 32
TIME_PREFIX_LENGTH = 15
_EPOCH = datetime.fromtimestamp(0, UTC)


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def get_id_prefix(timestamp: datetime) -> str:
    """Return a string that sorts between the ids made before `timestamp` and all later ids."""
    return f"{max((timestamp - _EPOCH) // timedelta.resolution, 0):0{TIME_PREFIX_LENGTH}x}"


def generate_ids(timestamp: datetime, count: int) -> list[str]:
    """Return `count` ascending ids for `timestamp`."""
    prefix, suffix = get_id_prefix(timestamp), os.urandom(6).hex()
    return [f"{prefix}{index:05x}{suffix}" for index in range(count)]


def generate_id() -> str:
    return generate_ids(get_utc_now(), 1)[0]
