"""Scoring and explaining one applicant."""

from anyio import to_thread

from loandesk.inputs.applicants import Applicant
from loandesk.messages import Message
from loandesk.problems import InvalidInput, Problem, Unavailable
from loandesk.schemas.decisions import DecisionResponse, Explanation
from loandesk.services.decisions.commit_queue import CommitQueue, RepeatedRequest
from loandesk.services.decisions.pipeline import (
    DecisionContext,
    ScoringOptions,
    decide_applicants,
    rebuild_response,
)
from loandesk.services.idempotency import IdempotencyGuard, IdempotentAttempt
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.permissions import Principal
from loandesk.store import decisions
from loandesk.store.database import Database
from loandesk.store.decision_search import DecisionFilter
from loandesk.store.decision_writer import IdempotencyKeysUsed
from loandesk.store.decisions import DecisionRow


class ScoringService:
    def __init__(
        self,
        database: Database,
        registry: ModelRegistry,
        idempotency: IdempotencyGuard,
        queue: CommitQueue,
    ) -> None:
        self._database = database
        self._registry = registry
        self._idempotency = idempotency
        self._queue = queue

    async def score_applicant(
        self, caller: Principal, options: ScoringOptions, body: object, idempotency_key: str | None
    ) -> DecisionResponse:
        """Decide on the applicant in `body`, and return the response once it is durable."""
        if idempotency_key is None:
            return await self._score_unless_repeated(caller, options, body)
        with self._idempotency.lock_attempt(caller, idempotency_key, [*options, body]) as attempt:
            try:
                return await self._queue.enqueue(
                    *self._validate_applicant(caller, options, body), caller, attempt
                )
            except Unavailable:
                raise
            except IdempotencyKeysUsed, Problem:
                # This may be a retry, which the current version could even reject. The lookup uses
                # anyio's threads, because a burst on asyncio's would delay the cache refresh.
                original = await to_thread.run_sync(self._find_original_decision, attempt)
                if original is None:
                    raise
            # The original may belong to a replaced key with a wider scope.
            caller.check_model_access(original.model)
            return rebuild_response(original)

    def explain_applicant(
        self, caller: Principal, options: ScoringOptions, body: object, version: int | None = None
    ) -> Explanation:
        """Return the decision on the applicant in `body` and its explanation. Record nothing."""
        context, applicant = self._validate_applicant(caller, options, body, version)
        group = decide_applicants(context, context.deployment.batch_encoder.encode([applicant]))
        [response] = group.build_responses(is_recorded=False)
        return context.build_explanation(response, applicant.values)

    async def _score_unless_repeated(
        self, caller: Principal, options: ScoringOptions, body: object
    ) -> DecisionResponse:
        # A second iteration runs only if the original decision is erased before it is read.
        while True:
            context, applicant = self._validate_applicant(caller, options, body)
            try:
                return await self._queue.enqueue(context, applicant, caller, None)
            except RepeatedRequest as repeat:
                if rows := await to_thread.run_sync(self._find_unerased_rows, repeat.original_id):
                    return rebuild_response(rows[0])

    def _find_unerased_rows(self, decision_id: str) -> list[DecisionRow]:
        conditions = DecisionFilter(id=decision_id, erased=False)
        with self._database.read() as transaction:
            return decisions.list_decisions(transaction, conditions, 1)

    def _validate_applicant(
        self, caller: Principal, options: ScoringOptions, body: object, version: int | None = None
    ) -> tuple[DecisionContext, Applicant]:
        if not isinstance(body, dict):
            raise InvalidInput(Message("single_applicant_required"))
        context = DecisionContext.from_options(self._registry, caller, options, body.keys, version)
        return context, context.deployment.validator.validate(body)

    def _find_original_decision(self, attempt: IdempotentAttempt) -> DecisionRow | None:
        with self._database.read() as transaction:
            return attempt.find_decision(transaction)
