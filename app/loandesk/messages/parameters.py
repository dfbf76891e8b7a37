"""Builders for message parameters that quote user input, which is unbounded in size."""

from collections.abc import Iterable
from difflib import get_close_matches

from loandesk.messages.message import Message

_MAX_EXCERPT_LENGTH = 60
_MAX_COMPARED_LENGTH = 200


def truncate(text: str) -> str:
    """Return at most 60 characters of `text`, with unprintable characters as spaces."""
    characters = text[:_MAX_EXCERPT_LENGTH]
    excerpt = "".join(c if c.isprintable() else " " for c in characters).strip()
    return f"{excerpt}…" if len(text) > _MAX_EXCERPT_LENGTH else excerpt


def summarize_values(values: Iterable[str], max_count: int = 20) -> Message:
    """Return a message that quotes the first `max_count` of `values` and counts the rest."""
    all_values = list(values)
    shown = [truncate(value) for value in all_values[:max_count]]
    if omitted_count := len(all_values) - len(shown):
        return Message("truncated_value_list", values=shown, omitted_count=omitted_count)
    return Message("value_list", values=shown)


def suggest_name(name: str, known_names: Iterable[str]) -> Message | None:
    """Return a message that suggests the closest of `known_names` to `name`, if any is close."""
    matches = get_close_matches(name[:_MAX_COMPARED_LENGTH], list(known_names), n=1)
    return Message("name_suggestion", name=matches[0]) if matches else None
