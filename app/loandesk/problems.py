"""The public exception classes. Each instance carries a `Message` with a stable `code`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from loandesk.messages import Message, Parameter

_MAX_ERRORS_IN_DETAIL = 3


class _MessageCarrier:
    message: Message

    @property
    def code(self) -> str:
        return self.message.code

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.message.parameters

    @property
    def detail(self) -> str:
        """The text that the server sent, or else the English text for callers of the API."""
        return self.message.received_text or self.message.render()


@dataclass(frozen=True)
class FieldError(_MessageCarrier):
    """The reason why the value of `field` was rejected."""

    field: str
    message: Message


def summarize_errors(errors: Sequence[FieldError]) -> Message:
    """Return a message that states the first three of `errors` and counts the rest."""
    shown = [
        Message("field_error", field=error.field, cause=error.message)
        for error in errors[:_MAX_ERRORS_IN_DETAIL]
    ]
    omitted_count = len(errors) - len(shown)
    omitted = Message("omitted_errors", count=omitted_count) if omitted_count else None
    return Message("invalid_fields", errors=shown, omitted=omitted)


class Problem(_MessageCarrier, Exception):
    """A rejected request, whose `detail` states the cause and the remedy.

    The message may quote applicants' data, so it goes to the caller and never to a log.
    """

    def __init__(self, message: Message, errors: Sequence[FieldError] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.errors = tuple(errors)

    def __str__(self) -> str:
        return self.detail


class Malformed(Problem):
    """The request could not be parsed."""


class InvalidInput(Problem):
    """The request was parsed, but its content is invalid."""

    @classmethod
    def for_field(cls, field: str, message: Message) -> Self:
        """Return a problem with one error, `message`, on `field`."""
        return cls.from_errors([FieldError(field, message)])

    @classmethod
    def from_errors(cls, errors: Sequence[FieldError]) -> Self:
        """Return a problem with the code `invalid_fields` that lists `errors`."""
        return cls(summarize_errors(errors), errors)


class TooLarge(Problem):
    """The request exceeds a documented limit."""


class Unauthenticated(Problem):
    """The request has no valid credentials."""


class MissingKey(Unauthenticated):
    """The request has no bearer token."""


class Forbidden(Problem):
    """The caller lacks the permission for this operation."""


class NotFound(Problem):
    """The resource does not exist, or is not visible to the caller."""


class Conflict(Problem):
    """The request conflicts with the current state."""


class StillRunning(Conflict):
    """The first request with this idempotency key is still in progress. Retryable."""


class Unavailable(Problem):
    """A temporary server-side failure. Retryable."""


class RateLimited(Unavailable):
    """The key has exceeded its rate limit. Retryable after the parameter `seconds`."""


# The server maps classes to statuses, and the client maps statuses back to classes.
HTTP_STATUSES: dict[type[Problem], int] = {
    Malformed: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    InvalidInput: 422,
    RateLimited: 429,
    Unavailable: 503,
}
