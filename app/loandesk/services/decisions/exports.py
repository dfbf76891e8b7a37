"""The pages of an export of decisions, which are read and passed on by column."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from loandesk.columnar import ConstantColumn, RecordColumns, map_column
from loandesk.schemas.common import Decision, Outcome
from loandesk.schemas.decisions import RESULT_FIELDS, DecisionResponse
from loandesk.store import reviews_outcomes
from loandesk.store.database import Transaction
from loandesk.store.decision_texts import get_decision_texts, parse_column
from loandesk.store.reviews_outcomes import ReviewRow

_RESPONSE_NAMES = (
    *("id", "reference", *RESULT_FIELDS, "model", "version", "policy"),
    *("threshold", "created_at", "metadata"),
)


class ExportPage(NamedTuple):
    """Parallel columns, with one item per decision."""

    responses: Sequence[DecisionResponse]
    # JSON text, or None once erased.
    applicants: Sequence[str | None]
    callers: Sequence[str]
    final_decisions: Sequence[Decision]
    # These three are the latest.
    reviews: Sequence[ReviewRow | None]
    reviewers: Sequence[str | None]
    outcomes: Sequence[Outcome | None]


def load_export_page(
    transaction: Transaction, ids: Sequence[str], get_key_name: Callable[[str], str]
) -> ExportPage:
    """Return the decisions with `ids`, newest first."""
    texts = get_decision_texts(transaction, ids, (*_RESPONSE_NAMES, "applicant", "caller_key"))
    for column in texts.values():
        column.reverse()
    columns = {name: parse_column(texts, name) for name in _RESPONSE_NAMES}
    columns["recorded"] = ConstantColumn(True, len(texts["id"]))
    histories = reviews_outcomes.get_reviews(transaction, ids)
    reviews = [histories[id][-1] if id in histories else None for id in texts["id"]]
    outcomes = reviews_outcomes.get_latest_outcomes(transaction, ids)
    return ExportPage(
        RecordColumns(columns, DecisionResponse.__optional_keys__),
        texts["applicant"],
        map_column(get_key_name, parse_column(texts, "caller_key")),
        [
            review.decision if review else decision
            for review, decision in zip(reviews, texts["decision"], strict=True)
        ],
        reviews,
        [get_key_name(review.reviewer_key) if review else None for review in reviews],
        [outcomes[id][1] if id in outcomes else None for id in texts["id"]],
    )
