"""Parsing of form and query fields, and the fields that several pages share."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator

from loandesk.inputs.json_parsing import check_storable
from loandesk.messages import Message, MessageError
from loandesk.web.errors import convert_validation_errors

RESOURCE_ID_PATTERN = "^[0-9a-f]{32}$"

type _Date = Annotated[date, Field(ge=date(1970, 1, 1), lt=date(9999, 1, 1))]


class DateRange(BaseModel):
    """A range of whole days in UTC, which includes both `start_date` and `end_date`."""

    start_date: _Date | None = Field(None, alias="from")
    end_date: _Date | None = Field(None, alias="to")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise MessageError(Message("period_reversed"))
        return self

    @property
    def since(self) -> datetime | None:
        return _get_midnight(self.start_date) if self.start_date else None

    @property
    def until(self) -> datetime | None:
        """The exclusive upper bound."""
        return _get_midnight(self.end_date + timedelta(days=1)) if self.end_date else None


def validate_fields[T](model_class: type[T], fields: Mapping[str, object]) -> T:
    """Return `fields` as an instance of `model_class`, or raise `InvalidInput`."""
    try:
        return TypeAdapter(model_class).validate_python(check_storable(dict(fields)))
    except ValidationError as error:
        raise convert_validation_errors(error.errors(), "form") from None


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
