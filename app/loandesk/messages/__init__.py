"""User-facing text as stable codes with parameters, rendered from the gettext catalog."""

from loandesk.messages.catalog import (
    LANGUAGES,
    Interface,
    Language,
    format_number,
    load_translations,
)
from loandesk.messages.message import Message, MessageError, Parameter
from loandesk.messages.parameters import suggest_name, summarize_values, truncate

__all__ = [
    "LANGUAGES",
    "Interface",
    "Language",
    "Message",
    "MessageError",
    "Parameter",
    "format_number",
    "load_translations",
    "suggest_name",
    "summarize_values",
    "truncate",
]
