"""Path and query parameter types that several routes share."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Path, Query
from pydantic import AfterValidator

from loandesk.base_models import Note, SerialNumber
from loandesk.inputs.metadata import MAX_METADATA_ITEMS, parse_metadata_filter
from loandesk.messages import Message, MessageError

_MIN_YEAR = 1970
# Conversion to UTC could overflow in the year 9999.
_MAX_YEAR = 9998

MODEL_NAME_EXAMPLES = {"starter": {"value": "salary-experience"}}


def _convert_to_utc(timestamp: datetime) -> datetime:
    """Return `timestamp` in UTC. A naive `timestamp` is interpreted as UTC."""
    if not _MIN_YEAR <= timestamp.year <= _MAX_YEAR:
        raise MessageError(Message("year_out_of_range", min_year=_MIN_YEAR, max_year=_MAX_YEAR))
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)


def _check_metadata_filters(filters: list[str] | None) -> list[str] | None:
    for text in filters or ():
        parse_metadata_filter(text)
    return filters


UtcDateTime = Annotated[datetime, AfterValidator(_convert_to_utc)]
type PeriodStart = Annotated[UtcDateTime | None, Query(alias="from", description="Inclusive.")]
type PeriodEnd = Annotated[UtcDateTime | None, Query(alias="to", description="Exclusive.")]
MetadataFilters = Annotated[
    list[str] | None,
    Query(max_length=MAX_METADATA_ITEMS, description="`key:value`. If repeated, all must match."),
    AfterValidator(_check_metadata_filters),
]
type PageLimit = Annotated[int, Query(ge=1, le=1000)]
type NumberCursor = Annotated[
    SerialNumber | None, Query(description="The `next` of the previous page.")
]
type ModelName = Annotated[
    str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", openapi_examples=MODEL_NAME_EXAMPLES)
]
type VersionNumber = Annotated[SerialNumber, Path(examples=[1])]
type VersionNote = Annotated[Note | None, Query(description="Kept with the version for good.")]
type CandidateVersion = Annotated[
    SerialNumber | None, Query(description="An analyst's dry run of this version of `model`.")
]
