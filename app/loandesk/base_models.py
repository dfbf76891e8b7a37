"""Pydantic base classes for user input and stored data."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The number of a version, a policy or an event, which must fit the database's integer.
type SerialNumber = Annotated[int, Field(ge=1, lt=2**31)]
# Free text for the record. PostgreSQL cannot store NUL.
type Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class StrictModel(BaseModel):
    """User input: an unknown key or a wrong type is a validation error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class StoredModel(BaseModel):
    """Part of a model version, stored as JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
