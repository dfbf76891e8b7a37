"""Champion/challenger comparison on recorded applicants. Nothing is recorded."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Annotated, Self

from pydantic import AfterValidator, Field, TypeAdapter, field_validator, model_validator

from loandesk.base_models import SerialNumber, StrictModel
from loandesk.messages import Message, MessageError
from loandesk.schemas.monitoring import Comparison, Finding, build_finding
from loandesk.scoring.policy import Policy
from loandesk.services.models.lookup import get_policy_row, get_version_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.monitoring.replay import Replay, ReplayArm
from loandesk.services.monitoring.reports import check_period
from loandesk.services.monitoring.training_membership import TrainingMembership
from loandesk.store import recorded_loans
from loandesk.store.database import Database
from loandesk.store.ids import get_id_prefix
from loandesk.store.recorded_loans import ApplicantRow

_PAGE_SIZE = 500

_AwareDateTime = Annotated[
    datetime,
    Field(strict=False),
    AfterValidator(lambda timestamp: timestamp.replace(tzinfo=timestamp.tzinfo or UTC)),
]


class ComparisonRequest(StrictModel, validate_by_name=True):
    version: SerialNumber | None = Field(None, description="By default, the live one.")
    policy: SerialNumber | Policy | None = Field(
        None, description="A number, or a proposed policy. By default, the one in force."
    )
    since: _AwareDateTime | None = Field(None, alias="from", description="Inclusive.")
    until: _AwareDateTime | None = Field(None, alias="to", description="Exclusive.")
    limit: int = Field(
        50_000, ge=1, le=1_000_000, description="The period's latest decisions to replay."
    )

    @field_validator("policy", mode="before")
    @classmethod
    def _validate_policy(cls, policy: object) -> object:
        # Union validation would add an "is not a number" error to every error in a policy.
        if policy is None or isinstance(policy, Policy):
            return policy
        if isinstance(policy, dict):
            return Policy.model_validate(policy)
        return TypeAdapter(SerialNumber).validate_python(policy, strict=True)

    @model_validator(mode="after")
    def _check_version_or_policy(self) -> Self:
        if self.version is None and self.policy is None:
            raise MessageError(Message("version_or_policy_required"))
        return self


class ComparisonService:
    def __init__(self, database: Database, registry: ModelRegistry) -> None:
        self._database = database
        self._registry = registry

    def compare_with_live(self, name: str, request: ComparisonRequest) -> Comparison:
        """Replay the applicants of model `name` through its live state and that of `request`."""
        check_period(request.since, request.until)
        live = self._registry.get_live_deployment(name)
        arms = (
            self._create_arm(name, live.version, live.policy),
            self._create_arm(name, request.version or live.version, request.policy or live.policy),
        )
        replay, notes = Replay(*arms), list[Finding]()
        for rows in self._iterate_latest_rows(name, request, notes):
            for version, version_rows in groupby(rows, lambda row: row.version):
                recorded_columns = self._registry.get_artifact(name, version).numeric_columns
                replay.add_rows(list(version_rows), recorded_columns)

        is_good = replay.held_out_is_good
        loan_count, bad_count = len(is_good), is_good.count(False)
        current, candidate = (arm.compute_statistics(is_good) for arm in arms)
        if current["auc"] is None:
            message = Message("too_few_outcomes", loans=loan_count, bad=bad_count)
            notes.append(build_finding(message))
        earliest_time = replay.earliest_held_out_time
        for version, membership in {arm.version: arm.membership for arm in arms}.items():
            if not membership.has_ids and earliest_time and earliest_time < membership.trained_at:
                notes.append(build_finding(Message("book_without_ids", version=version)))
        transitions = sorted(replay.transitions.values(), key=lambda item: -item["applicants"])
        return {
            "model": name,
            "replayed": current["decisions"],
            "moved": sum(transition["applicants"] for transition in transitions),
            "current": current,
            "candidate": candidate,
            "moves": transitions,
            "skipped": replay.skipped,
            "loans": {
                "with_outcome": replay.loan_count,
                "trained_on": replay.loan_count - loan_count,
                "unseen": loan_count,
                "unseen_bad": bad_count,
            },
            "notes": notes,
        }

    def _create_arm(self, name: str, version: int, policy: int | Policy) -> ReplayArm:
        policy_number = policy if isinstance(policy, int) else None
        with self._database.read() as transaction:
            version_row = get_version_row(transaction, name, version)
            if isinstance(policy, int):
                policy = Policy.from_stored_terms(get_policy_row(transaction, name, policy).terms)
        artifact = self._registry.get_artifact(name, version)
        membership = TrainingMembership(self._database, version_row, artifact)
        return ReplayArm(version, policy_number, artifact.create_engine(policy), membership)

    def _iterate_latest_rows(
        self, name: str, request: ComparisonRequest, notes: list[Finding]
    ) -> Iterator[list[ApplicantRow]]:
        """Yield the rows of `request`'s period, newest first. Add to `notes` if truncated."""
        cursor = get_id_prefix(request.until) if request.until else None
        remaining_count = request.limit
        while True:
            with self._database.read() as transaction:
                rows = recorded_loans.list_applicants(
                    transaction, name, request.since, cursor, _PAGE_SIZE
                )
            if not rows:
                return
            yield rows[:remaining_count]
            if len(rows) > remaining_count:
                notes.append(build_finding(Message("limit_reached", limit=request.limit)))
                return
            cursor, remaining_count = rows[-1].id, remaining_count - len(rows)
