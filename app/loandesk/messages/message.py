"""`Message`: a catalog code with parameters, and its text and JSON forms."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from loandesk.messages.catalog import Interface, Language, find_template, format_number

type Parameter = str | float | Message | Sequence[Parameter] | None


class Message:
    """A stable `code` and the `parameters` that its catalog template refers to.

    Templates use `str.format` syntax. A number takes the separators of the language, None renders
    as nothing, and a nested message is rendered in place. A list of messages is joined by spaces
    and any other list by commas. The format spec `quoted` puts each value in quotation marks.
    """

    __slots__ = ("code", "parameters", "received_text")

    def __init__(self, code: str, /, **parameters: Parameter) -> None:
        self.code = code
        self.parameters = parameters
        # The text as another process or release rendered it, if the message came from JSON.
        self.received_text: str | None = None

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Return the message of a JSON object with `code`, `parameters`, and `text` or `detail`.

        An object without `parameters`, such as a warning stored by an earlier release, always
        renders as its stored text.
        """
        text = document.get("text", document.get("detail"))
        if "parameters" in document:
            parameters = {name: _from_json(value) for name, value in document["parameters"].items()}
            message = cls(document["code"], **parameters)
        else:
            message = cls("verbatim", text=text)
        message.received_text = text
        return message

    def render(self, language: Language = "en", interface: Interface = "api") -> str:
        """Return the text in `language`, with any remedy in the terms of `interface`."""
        if self.received_text is None:
            return self._format_template(language, interface)
        # Another release may have codes or parameters that this catalog lacks.
        with suppress(LookupError, ValueError):
            return self._format_template(language, interface)
        return self.received_text

    def serialize_parameters(self) -> dict[str, Any]:
        """Return `parameters` as JSON values. A nested message becomes `{code, parameters}`."""
        return {name: _to_json(value) for name, value in self.parameters.items()}

    def _format_template(self, language: Language, interface: Interface) -> str:
        template = find_template(self.code, language, interface)
        if template is None:
            raise LookupError(f"The {language} catalog has no message code {self.code!r}")
        values = {
            name: _LocalizedValue(value, language, interface)
            for name, value in self.parameters.items()
        }
        # An optional sentence that is None leaves a space at either end.
        return _replace_surrogates(template.format_map(values).strip())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Message):
            return NotImplemented
        return (self.code, self.parameters) == (other.code, other.parameters)

    def __hash__(self) -> int:
        return hash(self.code)

    def __repr__(self) -> str:
        return f"Message({self.code!r}, **{self.parameters!r})"


class MessageError(ValueError):
    """A `ValueError` that carries a `Message`, for value converters and pydantic validators."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return self.message.render()


@dataclass(frozen=True, slots=True)
class _LocalizedValue:
    """Adapts a parameter to `str.format`."""

    value: Parameter
    language: Language
    interface: Interface

    def __format__(self, format_spec: str) -> str:
        value = self.value
        if value is None:
            return ""
        if isinstance(value, Message):
            return value.render(self.language, self.interface)
        if isinstance(value, str):
            return f"'{value}'" if format_spec == "quoted" else value
        if isinstance(value, Sequence):
            separator = " " if all(isinstance(item, Message) for item in value) else ", "
            items = (_LocalizedValue(item, self.language, self.interface) for item in value)
            return separator.join(format(item, format_spec) for item in items)
        if format_spec == "quoted":
            return f"'{self}'"
        default_spec = ".15g" if isinstance(value, float) else ""
        return format_number(value, format_spec or default_spec, self.language)


def _replace_surrogates(text: str) -> str:
    """Return `text` with lone surrogates, which user input can hold and UTF-8 cannot, replaced."""
    return text.encode(errors="replace").decode()


def _to_json(value: Parameter) -> Any:
    if isinstance(value, Message):
        return {"code": value.code, "parameters": value.serialize_parameters()}
    if isinstance(value, str):
        return _replace_surrogates(value)
    if isinstance(value, Sequence):
        return [_to_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    # orjson cannot serialize an integer of more than 64 bits.
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _from_json(value: Any) -> Parameter:
    if isinstance(value, Mapping):
        return Message.from_json(value)
    parameter: Parameter = list(map(_from_json, value)) if isinstance(value, list) else value
    return parameter
