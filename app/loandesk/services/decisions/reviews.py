"""Manual reviews, which are stored beside a decision and never change it."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from loandesk.base_models import StrictModel
from loandesk.messages import Message, MessageError
from loandesk.problems import Conflict
from loandesk.schemas.changes import ReviewChangeData
from loandesk.schemas.decisions import DecisionDetail
from loandesk.services.decisions.queries import DecisionQueries, get_visible_row
from loandesk.services.permissions import Principal
from loandesk.store import outbox, reviews_outcomes
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.reviews_outcomes import ReviewRow

_ReasonText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class ReviewRequest(StrictModel):
    decision: Literal["approve", "decline"]
    amount: float | None = Field(None, gt=0, description="The amount that is approved.")
    reasons: list[_ReasonText] = Field(default_factory=list, max_length=10)
    note: str | None = Field(None, max_length=10_000)
    supersedes: int | None = Field(None, description="The number of the review that this corrects.")

    @model_validator(mode="after")
    def _check_justification(self) -> Self:
        if self.decision == "decline" and self.amount is not None:
            raise MessageError(Message("review_amount_requires_approval"))
        if self.decision == "decline" and not self.reasons:
            raise MessageError(Message("review_reason_required"))
        if not self.reasons and not (self.note or "").strip():
            raise MessageError(Message("review_justification_required"))
        return self


class ReviewService:
    def __init__(self, database: Database, queries: DecisionQueries) -> None:
        self._database = database
        self._queries = queries

    def review_decision(
        self, reviewer: Principal, decision_id: str, request: ReviewRequest
    ) -> DecisionDetail:
        """Add `request` as the next review of `decision_id`, and return the updated decision."""

        def insert_review(transaction: Transaction) -> None:
            row = get_visible_row(transaction, reviewer, decision_id)
            if row.applicant is None:
                raise Conflict(Message("erased_decision_not_reviewable"))
            review_count = len(
                reviews_outcomes.get_reviews(transaction, [decision_id])[decision_id]
            )
            if (request.supersedes or 0) != review_count:
                raise Conflict(
                    Message("decision_already_reviewed", review_number=review_count)
                    if review_count
                    else Message("no_review_to_supersede")
                )
            review = ReviewRow(
                decision_id=decision_id,
                number=review_count + 1,
                created_at=get_utc_now(),
                reviewer_key=reviewer.id,
                decision=request.decision,
                reasons=request.reasons,
                note=request.note,
                amount=request.amount,
            )
            reviews_outcomes.insert_review(transaction, review)
            data: ReviewChangeData = {
                "model": row.model,
                "decision_id": decision_id,
                "caller_key": row.caller_key,
                "review_number": review.number,
                "original_decision": row.result["decision"],
                "final_decision": review.decision,
            }
            outbox.publish_message(transaction, outbox.FEED_EVENT, row.model, data, row.caller_key)

        self._database.write(insert_review)
        return self._queries.get_decision(reviewer, decision_id)
