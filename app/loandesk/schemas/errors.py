"""The JSON forms of problems and warnings, and their conversion from and to messages."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict, cast

from loandesk.messages import Interface, Language, Message
from loandesk.problems import HTTP_STATUSES, FieldError, Problem
from loandesk.schemas.common import ApiWarning

PROBLEM_CLASSES = {status: problem_class for problem_class, status in HTTP_STATUSES.items()}
_MAX_FIELD_ERRORS = 1000


class FieldErrorDetails(TypedDict):
    field: str
    code: str
    parameters: dict[str, Any]
    detail: str


class ErrorDetails(TypedDict):
    """A `Problem` without its HTTP status, as a failed job holds it."""

    code: str
    parameters: dict[str, Any]
    detail: str
    errors: NotRequired[list[FieldErrorDetails]]


class ProblemDetails(ErrorDetails):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int


def get_http_status(problem: Problem) -> int:
    """Return the status of the nearest base class of `problem` in HTTP_STATUSES, or 500."""
    return next((HTTP_STATUSES[cls] for cls in type(problem).__mro__ if cls in HTTP_STATUSES), 500)


def serialize_error(
    problem: Problem, language: Language = "en", interface: Interface = "api"
) -> ErrorDetails:
    """Return the code, parameters and field errors of `problem`, with text in `language`."""

    def serialize_message(message: Message) -> Any:
        return {
            "code": message.code,
            "parameters": message.serialize_parameters(),
            "detail": message.render(language, interface),
        }

    details: ErrorDetails = serialize_message(problem.message)
    if problem.errors:
        details["errors"] = [
            # A field name is user input, and may hold a lone surrogate.
            {"field": error.field.encode(errors="replace").decode()}
            | serialize_message(error.message)
            for error in problem.errors[:_MAX_FIELD_ERRORS]
        ]
    return details


def serialize_problem(
    problem: Problem,
    language: Language = "en",
    interface: Interface = "api",
    status: int | None = None,
) -> ProblemDetails:
    """Return `problem` as RFC 9457 details. `status` defaults to the status of its class."""
    status = status or get_http_status(problem)
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        **serialize_error(problem, language, interface),
    }


def deserialize_problem(
    details: Mapping[str, Any], problem_class: type[Problem] = Problem
) -> Problem:
    """Return the instance of `problem_class` that the JSON object `details` describes.

    Unknown members are ignored, as RFC 9457 requires.
    """
    errors = [
        FieldError(error.get("field", ""), Message.from_json(error))
        for error in details.get("errors") or ()
    ]
    return problem_class(Message.from_json(details), errors)


def build_warning(message: Message, field: str | None = None) -> ApiWarning:
    """Return `message` as a warning about `field`, with English text."""
    return {
        "code": message.code,
        "field": field,
        "text": message.render(),
        "parameters": message.serialize_parameters(),
    }


def localize_items[T: Mapping[str, Any]](
    items: Iterable[T], language: Language, interface: Interface = "api"
) -> list[T]:
    """Return copies of `items`, such as warnings or findings, with their text in `language`."""

    def localize_item(item: T) -> T:
        text_key = "text" if "text" in item else "detail"
        return cast(T, {**item, text_key: Message.from_json(item).render(language, interface)})

    return list(map(localize_item, items))
