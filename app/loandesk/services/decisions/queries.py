"""Reading recorded decisions: detail, explanation, search and export."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import pairwise

from loandesk.inputs.references import hash_reference
from loandesk.messages import Language, Message
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.common import Decision, Page, build_page
from loandesk.schemas.decisions import (
    DecisionDetail,
    DecisionResponse,
    Explanation,
    ReportedOutcome,
    Review,
)
from loandesk.scoring.engine import EXPLANATION_REVISION
from loandesk.scoring.recorded_reasons import translate_recorded_reason
from loandesk.services.access import AccessService
from loandesk.services.decisions.exports import ExportPage, load_export_page
from loandesk.services.decisions.pipeline import DecisionContext, rebuild_response
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.permissions import Principal
from loandesk.store import decisions, events, models, reviews_outcomes
from loandesk.store.database import Database, Transaction
from loandesk.store.decision_search import (
    DecisionFilter,
    count_matching_decisions,
    list_decision_ids,
)
from loandesk.store.decisions import DecisionRow
from loandesk.store.reviews_outcomes import OutcomeRow, ReviewRow

_EXPORT_PAGE_SIZE = 1000


@dataclass(frozen=True)
class DecisionSearch:
    model: str | None = None
    reference: str | None = None
    decision: Decision | None = None
    since: datetime | None = None
    until: datetime | None = None
    awaiting_review: bool | None = None
    # (key, value) pairs, all of which must match.
    metadata: Sequence[tuple[str, str]] = ()
    final_decision: Decision | None = None
    # Whether `reference` also matches in upper, lower and title case. Only its hash is indexed.
    matches_other_cases: bool = False


def get_visible_row(transaction: Transaction, caller: Principal, decision_id: str) -> DecisionRow:
    """Return the row of `decision_id`, or raise `NotFound` if `caller` may not read it."""
    conditions = DecisionFilter(
        id=decision_id, caller_keys=caller.visible_caller_keys, models=caller.models
    )
    if rows := decisions.list_decisions(transaction, conditions, 1):
        return rows[0]
    raise NotFound(Message("decision_not_found"))


def _translate_texts(
    response: DecisionResponse, row: DecisionRow, context: DecisionContext
) -> None:
    """Set the reasons and warnings of `response` to those of `row` in `context.language`."""
    results = context.replay_applicants([row.applicant or {}])
    response["reasons"], response["warnings"] = results.reasons[0], results.warnings[0]
    if row.explanation_revision != EXPLANATION_REVISION:
        engine = context.deployment.engine
        response["reasons"] = [
            translate_recorded_reason(engine, reason, row.language, context.language)
            for reason in row.result["reasons"]
        ]


def _find_successors(transaction: Transaction, rows: Sequence[DecisionRow]) -> dict[str, str]:
    """Return a map from each decision id in the applications of `rows` to the next one."""
    hashes = {row.reference_hash for row in rows if row.reference_hash}
    ids_by_application = defaultdict(list)
    for identity in decisions.find_identities(transaction, (), hashes):
        ids_by_application[identity.application].append(identity.id)
    return dict(pair for ids in ids_by_application.values() for pair in pairwise(sorted(ids)))


class DecisionQueries:
    def __init__(
        self, database: Database, registry: ModelRegistry, access: AccessService, secret: bytes
    ) -> None:
        self._database = database
        self._registry = registry
        self._access = access
        self._secret = secret

    def get_decision(self, caller: Principal, decision_id: str) -> DecisionDetail:
        with self._database.read() as transaction:
            row = get_visible_row(transaction, caller, decision_id)
            return self._load_details(transaction, [row])[0]

    def explain_decision(
        self, caller: Principal, decision_id: str, language: Language | None
    ) -> Explanation:
        """Explain `decision_id` by its own version and policy, by default in its own language."""
        with self._database.read() as transaction:
            row = get_visible_row(transaction, caller, decision_id)
        if row.applicant is None:
            raise Conflict(Message("erased_decision_not_explainable"))
        context = DecisionContext.from_row(self._registry, row)
        response = rebuild_response(row)
        if language and language != context.language:
            context = context._replace(language=language)
            _translate_texts(response, row, context)
        return context.build_explanation(response, row.applicant)

    def search_decisions(
        self,
        caller: Principal,
        search: DecisionSearch,
        cursor: str | None,
        limit: int,
        language: Language | None = None,
    ) -> Page[DecisionDetail]:
        """Return a page of the decisions that match `search` and are visible to `caller`.

        Reasons are in `language`, or by default as they were sent.
        """
        conditions = self._build_filter(caller, search)
        with self._database.read() as transaction:
            rows = decisions.list_decisions(transaction, conditions, limit + 1, cursor)
            details = self._load_details(transaction, rows)
        self._translate_details(details, rows, language)
        return build_page(details, limit, lambda detail: detail["id"])

    def list_review_queue(
        self,
        caller: Principal,
        search: DecisionSearch,
        cursor: str | None,
        limit: int,
        language: Language | None = None,
    ) -> tuple[Page[DecisionDetail], int]:
        """Return a page of the matches that await review, oldest first, and their total count."""
        conditions = replace(self._build_filter(caller, search), awaiting_review=True)
        with self._database.read() as transaction:
            rows = decisions.list_decisions(
                transaction, conditions, limit + 1, cursor, oldest_first=True
            )
            details = self._load_details(transaction, rows)
            total_count = count_matching_decisions(transaction, conditions)
        self._translate_details(details, rows, language)
        return build_page(details, limit, lambda detail: detail["id"]), total_count

    def export_decisions(self, caller: Principal, search: DecisionSearch) -> Iterator[ExportPage]:
        """Log an `export` event now, and return an iterator over all matches of `search`."""

        def log_export(transaction: Transaction) -> None:
            # Events are never erased, so they must hold no free text from the caller.
            model = search.model if models.find_model(transaction, search.model or "") else None
            filters = {**asdict(search), "model": model, "reference": search.reference is not None}
            del filters["matches_other_cases"]
            if search.final_decision is None:
                del filters["final_decision"]
            if filters.pop("metadata"):
                filters["metadata"] = True
            events.append_event(transaction, "export", caller.id, model, filters=filters)

        def iterate_pages() -> Iterator[ExportPage]:
            conditions, cursor = self._build_filter(caller, search), None
            while True:
                # One short transaction per page, so that a slow download holds no snapshot open.
                with self._database.read() as transaction:
                    ids = list_decision_ids(transaction, conditions, _EXPORT_PAGE_SIZE, cursor)
                    if not ids:
                        return
                    page = load_export_page(transaction, ids, self._access.get_name)
                yield page
                cursor = ids[-1]

        self._database.write(log_export)
        return iterate_pages()

    def _build_filter(self, caller: Principal, search: DecisionSearch) -> DecisionFilter:
        references = set()
        if (reference := search.reference) is not None:
            references.add(reference)
            if search.matches_other_cases:
                references |= {reference.upper(), reference.lower(), reference.title()}
        return DecisionFilter(
            model=search.model,
            models=caller.models,
            caller_keys=caller.visible_caller_keys,
            reference_hashes=[hash_reference(self._secret, text) for text in references],
            decision=search.decision,
            final_decision=search.final_decision,
            since=search.since,
            until=search.until,
            awaiting_review=search.awaiting_review,
            metadata=search.metadata,
        )

    def _translate_details(
        self,
        details: Sequence[DecisionDetail],
        rows: Sequence[DecisionRow],
        language: Language | None,
    ) -> None:
        for detail, row in zip(details, rows, strict=True):
            # An erased decision cannot be replayed.
            if language and language != row.language and detail["reasons"] and row.applicant:
                context = DecisionContext.from_row(self._registry, row)
                _translate_texts(detail, row, context._replace(language=language))

    def _load_details(
        self, transaction: Transaction, rows: Sequence[DecisionRow]
    ) -> list[DecisionDetail]:
        ids = [row.id for row in rows]
        reviews = reviews_outcomes.get_reviews(transaction, ids)
        outcomes = reviews_outcomes.get_outcomes(transaction, ids)
        next_ids = _find_successors(transaction, rows)
        previous_ids = {next_id: id for id, next_id in next_ids.items()}
        return [
            self._build_detail(
                row,
                reviews[row.id],
                outcomes[row.id],
                previous_ids.get(row.id),
                next_ids.get(row.id),
            )
            for row in rows
        ]

    def _build_detail(
        self,
        row: DecisionRow,
        review_rows: list[ReviewRow],
        outcome_rows: list[OutcomeRow],
        previous_id: str | None,
        next_id: str | None,
    ) -> DecisionDetail:
        get_name = self._access.get_name
        reviews: list[Review] = [
            {
                "number": review.number,
                "created_at": review.created_at,
                "reviewer": get_name(review.reviewer_key),
                "reviewer_key": review.reviewer_key,
                "decision": review.decision,
                "amount": review.amount,
                "reasons": review.reasons,
                "note": review.note,
            }
            for review in review_rows
        ]
        outcomes: list[ReportedOutcome] = [
            {
                "outcome": outcome.outcome,
                "created_at": outcome.created_at,
                "reporter": get_name(outcome.reporter_key),
            }
            for outcome in outcome_rows
        ]
        return {
            **rebuild_response(row),
            "applicant": row.applicant,
            "erased": row.applicant is None,
            "caller": get_name(row.caller_key),
            "caller_key": row.caller_key,
            "final_decision": reviews[-1]["decision"] if reviews else row.result["decision"],
            "review": reviews[-1] if reviews else None,
            "earlier_reviews": reviews[:-1],
            "outcome": outcomes[-1]["outcome"] if outcomes else None,
            "outcome_history": outcomes,
            "supersedes": previous_id,
            "superseded_by": next_id,
        }
