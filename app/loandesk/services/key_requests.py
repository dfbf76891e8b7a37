"""The request for a new API key, and the checks on its limits."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from loandesk.base_models import StrictModel
from loandesk.messages import Message, suggest_name
from loandesk.problems import Forbidden, InvalidInput
from loandesk.schemas.common import Role
from loandesk.services.permissions import Principal
from loandesk.store import models
from loandesk.store.database import Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.keys import KeyRow

# A later time can overflow in a database session's time zone.
_MAX_EXPIRY = datetime(9999, 1, 1, tzinfo=UTC)


def _normalize_expiry(value: datetime) -> datetime:
    value = value.replace(tzinfo=value.tzinfo or UTC)
    return min(max(value, datetime.fromtimestamp(0, UTC)), _MAX_EXPIRY).astimezone(UTC)


class KeyRequest(StrictModel):
    name: str = Field(
        min_length=1, max_length=100, description="The person or system that uses it."
    )
    role: Role
    replaces: str | None = Field(
        None, description="The id of a key whose decisions and idempotency keys this one shares."
    )
    inherit_limits: bool = Field(
        True, description="Take each limit that is absent or null from the key in `replaces`."
    )
    models: list[str] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="The only models that the key can access. By default, all.",
    )
    expires_at: Annotated[datetime, AfterValidator(_normalize_expiry)] | None = Field(
        None, strict=False, description="By default, never."
    )
    rate_limit: float | None = Field(
        None, ge=0.001, le=1e6, description="Requests a second, for each worker process."
    )


def apply_inherited_limits(request: KeyRequest, replaced: KeyRow | None) -> KeyRequest:
    """Return `request` with each unset limit taken from `replaced`, so that it is no wider."""
    if replaced is None or not request.inherit_limits:
        return request
    expires_at = request.expires_at
    if expires_at is None and replaced.expires_at:
        # The lifetime is inherited, since a key is usually replaced shortly before it expires.
        now = get_utc_now()
        expires_at = now + min(replaced.expires_at - replaced.created_at, _MAX_EXPIRY - now)
    limits = {
        "models": request.models or replaced.models,
        "expires_at": expires_at,
        "rate_limit": request.rate_limit or replaced.rate_limit,
    }
    return request.model_copy(update=limits)


def check_key_limits(transaction: Transaction, creator: Principal, request: KeyRequest) -> None:
    """Raise a `Problem` if a limit in `request` is invalid, or wider than that of `creator`."""
    is_within_limit = {
        "models": creator.covers_models(request.models),
        "expires_at": not creator.expires_at
        or (request.expires_at and request.expires_at <= creator.expires_at),
        "rate_limit": not creator.rate_limit
        or (request.rate_limit and request.rate_limit <= creator.rate_limit),
    }
    for field, is_within in is_within_limit.items():
        if not is_within:
            raise Forbidden(Message("key_wider_than_creator", field=field))
    if request.expires_at and request.expires_at <= get_utc_now():
        raise InvalidInput.for_field("expires_at", Message("expiry_in_past"))
    # Models are never deleted. A scoped key therefore never gets `model_not_found`, whose
    # suggestion could name a model outside its scope.
    known_names = [row.name for row in models.list_models(transaction)]
    for name in request.models or ():
        if name not in known_names:
            suggestion = suggest_name(name, known_names)
            message = Message("model_not_found", model=name, suggestion=suggestion)
            raise InvalidInput.for_field("models", message)
