"""The one step from applicants to responses and rows, shared by single requests and batches."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, Self, cast

from orjson import dumps
from prometheus_client import Counter

from loandesk.columnar import ConstantColumn, RecordColumns, map_column
from loandesk.inputs.batch import ApplicantBatch, ApplicantDetails
from loandesk.inputs.columns import Row
from loandesk.inputs.references import hash_references
from loandesk.messages import Language, Message
from loandesk.problems import InvalidInput
from loandesk.schemas.decisions import DecisionResponse, DecisionResult, Explanation
from loandesk.scoring.counterfactuals import find_counterfactuals
from loandesk.scoring.decision_path import build_decision_path
from loandesk.scoring.engine import EXPLANATION_REVISION, DecisionResults
from loandesk.services.decisions.seals import compute_seals
from loandesk.services.idempotency import IdempotentAttempt
from loandesk.services.models.registry import Deployment, ModelRegistry
from loandesk.services.permissions import Principal
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.decision_writer import JSON_COLUMNS
from loandesk.store.decisions import DecisionRow
from loandesk.store.ids import generate_ids, get_utc_now
from loandesk.telemetry.metrics import DECISION_COUNTER

_TIMESTAMP_SLOTS = 100
_OPTIONAL_FIELDS = DecisionResult.__optional_keys__ | {"metadata"}
_COLUMN_NAMES = (*DecisionResults._fields, "metadata")


class ScoringOptions(NamedTuple):
    """What a caller may choose. Idempotency hashes cover these fields, in this order."""

    model: str | None = None
    threshold: float | None = None
    language: Language = "en"


class DecisionContext(NamedTuple):
    """Everything except the applicant that determines a decision."""

    deployment: Deployment
    threshold: float
    language: Language
    explanation_revision: int = EXPLANATION_REVISION

    @classmethod
    def from_options(
        cls,
        registry: ModelRegistry,
        caller: Principal,
        options: ScoringOptions,
        get_field_names: Callable[[], Collection[str]],
        candidate_version: int | None = None,
    ) -> Self:
        """Resolve `options`. `get_field_names` is called only if they name no model."""
        if candidate_version is None:
            deployment = registry.select_deployment(caller, options.model, get_field_names)
        else:
            deployment = registry.select_candidate(caller, options.model, candidate_version)
        min_threshold = deployment.engine.policy.threshold
        threshold = min_threshold if options.threshold is None else options.threshold
        if threshold < min_threshold:
            message = Message("threshold_below_policy", policy_threshold=min_threshold)
            raise InvalidInput.for_field("threshold", message)
        return cls(deployment, threshold, options.language)

    @classmethod
    def from_row(cls, registry: ModelRegistry, row: DecisionRow) -> Self:
        deployment = registry.get_deployment(row.model, row.version, row.policy)
        return cls(deployment, row.threshold, row.language, row.explanation_revision)

    def replay_applicants(self, applicants: Sequence[Row]) -> DecisionResults:
        """Return the results for `applicants`, given as they were recorded."""
        engine = self.deployment.engine
        values = engine.encoder.encode(applicants)
        return engine.decide_rows(
            applicants, values, self.threshold, self.language, self.explanation_revision
        )

    def build_explanation(self, response: DecisionResponse, applicant: Row) -> Explanation:
        """Return `response` with the decision path and the counterfactuals of `applicant`."""
        engine = self.deployment.engine
        is_approved = response["decision"] == "approve"
        return {
            **response,
            "baseline": engine.scorer.baseline,
            "path": build_decision_path(engine, applicant, self.language),
            "what_if": []
            if is_approved
            else find_counterfactuals(engine, applicant, self.threshold),
        }


class RequestOrigins(NamedTuple):
    """Parallel sequences that say which request each applicant came from."""

    caller_keys: Sequence[str]
    attempts: Sequence[IdempotentAttempt | None]
    # The row number within a batch, from 1; 0 for a single request.
    row_numbers: Sequence[int]


class DecidedGroup(NamedTuple):
    """The decisions on a group of applicants, by column."""

    context: DecisionContext
    details: ApplicantDetails
    # The results and the metadata by name, without the optional fields that all rows lack.
    columns: dict[str, Sequence[Any]]
    created_at: datetime
    # Empty for a dry run.
    ids: list[str]

    @classmethod
    def from_results(
        cls,
        context: DecisionContext,
        details: ApplicantDetails,
        results: DecisionResults,
        *,
        needs_ids: bool = True,
    ) -> Self:
        columns = {
            name: items
            for name, items in zip(_COLUMN_NAMES, (*results, details.metadata), strict=True)
            if name not in _OPTIONAL_FIELDS
            or (items.value if type(items) is ConstantColumn else any(items))
        }
        created_at = _get_decision_timestamp(context.deployment)
        ids = generate_ids(created_at, len(results.probability)) if needs_ids else []
        return cls(context, details, columns, created_at, ids)

    def build_responses(self, *, is_recorded: bool) -> list[DecisionResponse]:
        """Return one response per applicant. A recorded one may be sent only after its commit."""
        return list(iter(self.build_response_columns(is_recorded=is_recorded)))

    def build_response_columns(self, *, is_recorded: bool) -> Sequence[DecisionResponse]:
        """Like `build_responses`, but build a response only when it is read."""
        columns: dict[str, Sequence[object]] = {"id": self.ids} if is_recorded else {}
        columns["reference"] = self.details.references
        columns |= self.columns
        shared = self._get_shared_fields() | {"recorded": is_recorded}
        return RecordColumns(columns, _OPTIONAL_FIELDS, shared)

    def build_columns(self, origins: RequestOrigins, secret: bytes) -> DecisionColumns:
        """Return the sealed rows to insert for this group."""
        shared = self._get_shared_fields()
        shared["language"] = self.context.language
        shared["explanation_revision"] = self.context.explanation_revision
        per_row: dict[str, Sequence[Any]] = {
            name: list(
                iter(map_column(_serialize_json, values) if name in JSON_COLUMNS else values)
            )
            for name, values in self.columns.items()
        }
        per_row |= {"id": self.ids, "caller_key": origins.caller_keys}
        per_row["applicant"] = self.details.serialized
        references = list(self.details.references)
        if any(references):
            per_row["reference"] = references
            per_row["reference_hash"] = hash_references(secret, references)
        if any(attempts := origins.attempts):
            per_row["request_hash"] = [attempt and attempt.request_hash for attempt in attempts]
            per_row["payload_hash"] = [attempt and attempt.payload_hash for attempt in attempts]
            per_row["request_row"] = [
                attempt and number
                for attempt, number in zip(attempts, origins.row_numbers, strict=True)
            ]
        per_row["seal"] = compute_seals(DecisionColumns(shared, per_row), secret)
        return DecisionColumns(shared, per_row)

    def _get_shared_fields(self) -> dict[str, Any]:
        deployment = self.context.deployment
        return {
            "model": deployment.model,
            "version": deployment.version,
            "policy": deployment.policy,
            "threshold": self.context.threshold,
            "created_at": self.created_at,
        }


def decide_applicants(context: DecisionContext, applicants: ApplicantBatch) -> DecidedGroup:
    """Return the decisions on `applicants` under `context`."""
    results = context.deployment.engine.decide_fields(
        applicants.fields, applicants.values, context.threshold, context.language
    )
    return DecidedGroup.from_results(context, applicants.details, results)


def _serialize_json(value: object) -> str | None:
    return None if value is None else dumps(value).decode()


def _get_decision_timestamp(deployment: Deployment) -> datetime:
    """Return the current time, with its last two microsecond digits derived from `deployment`.

    Around an activation, replicas and batches decide with two deployments at once. Their timestamps
    then still differ, so that a timestamp identifies one deployment.
    """
    now = get_utc_now()
    microsecond = now.microsecond // _TIMESTAMP_SLOTS * _TIMESTAMP_SLOTS
    # Equal slots need a difference of at least 8 versions or 9 policies.
    slot = (deployment.version * 13 + deployment.policy) % _TIMESTAMP_SLOTS
    return now.replace(microsecond=microsecond + slot)


def rebuild_response(row: DecisionRow) -> DecisionResponse:
    """Return the response that was sent for the recorded `row`."""
    # mypy rejects unpacking a TypedDict that lacks an optional key of the target.
    response: dict[str, Any] = {
        "id": row.id,
        "reference": row.reference,
        **row.result,
        "model": row.model,
        "version": row.version,
        "policy": row.policy,
        "threshold": row.threshold,
        "created_at": row.created_at,
        "recorded": True,
    }
    if row.metadata:
        response["metadata"] = row.metadata
    return cast(DecisionResponse, response)


def count_recorded_decisions(columns: DecisionColumns) -> None:
    """Add the committed `columns` to the Prometheus counter of decisions."""
    decisions = columns.per_row["decision"]
    for decision in set(decisions):
        counter = _get_counter(columns.shared["model"], columns.shared["version"], decision)
        counter.inc(decisions.count(decision))


@cache
def _get_counter(model: str, version: int, decision: str) -> Counter:
    return DECISION_COUNTER.labels(model, version, decision)
