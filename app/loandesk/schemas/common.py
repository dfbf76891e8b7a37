"""Types that several responses share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NotRequired, TypedDict

type Decision = Literal["approve", "refer", "decline"]
type Outcome = Literal["good", "bad"]
type Role = Literal["client", "reviewer", "analyst", "auditor", "monitor", "admin"]
# A converted field: a finite number, the text of a category, or None for a missing value.
type Value = float | str | None


class ApiWarning(TypedDict):
    """A warning that blocks nothing. Programs match on `code`; `text` is for people."""

    code: str
    field: str | None
    text: str
    # Absent from a decision's warnings, whose text is recorded in the requested language.
    parameters: NotRequired[dict[str, Any]]


class Page[T](TypedDict):
    items: list[T]
    # The `cursor` of the next page; null on the last page.
    next: str | None


def build_page[T](items: Sequence[T], limit: int, get_cursor: Callable[[T], object]) -> Page[T]:
    """Return the first `limit` of `items`, which holds one more item if there is a next page."""
    page_items = list(items[:limit])
    next_cursor = str(get_cursor(page_items[-1])) if len(items) > limit else None
    return {"items": page_items, "next": next_cursor}


def build_single_page[T](items: Sequence[T]) -> Page[T]:
    """Return all of `items` as a page with no next page."""
    return {"items": list(items), "next": None}
