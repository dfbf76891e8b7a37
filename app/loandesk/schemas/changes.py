"""The messages of the change feed and of webhooks. They hold ids and results only."""

from datetime import datetime
from typing import Literal, TypedDict

from loandesk.schemas.common import Decision


class ReviewChangeData(TypedDict):
    decision_id: str
    model: str
    caller_key: str
    # A correction has a higher number than the review that it supersedes.
    review_number: int
    original_decision: Decision
    final_decision: Decision


class Change(TypedDict):
    """An item of the feed, which is also the body of its webhook delivery."""

    id: str
    type: Literal["decision.reviewed"]
    timestamp: datetime
    data: ReviewChangeData


class ChangeFeed(TypedDict):
    items: list[Change]
    # The `cursor` of the next request. Unlike a page's, it is never null.
    next: str
    # Whether more changes can be read at once.
    has_more: bool
