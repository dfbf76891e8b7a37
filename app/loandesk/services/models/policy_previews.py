"""What a policy would do, on held-out loans, the stored book and recorded applicants."""

from collections.abc import Sequence
from itertools import groupby

from pydantic import Field

from loandesk.base_models import SerialNumber, StrictModel
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.schemas.models import PolicyPreview, RuleStatistics
from loandesk.scoring.cutoffs import LoanEconomics, build_cutoff_table
from loandesk.scoring.policy import Policy, Probability
from loandesk.scoring.rule_analysis import RuleCounter, is_unsatisfiable
from loandesk.scoring.rules import BoundRule
from loandesk.services.models.datasets import DatasetService
from loandesk.services.models.policy_updates import PolicyUpdate
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import ReleasePreview, ReleaseService
from loandesk.store import recorded_loans
from loandesk.store.database import Database

_PAGE_SIZE = 1000
_MAX_PAGES = 10


class PolicyPreviewRequest(StrictModel):
    version: SerialNumber | None = Field(None, description="By default, the live or latest one.")
    policy: PolicyUpdate | None = Field(None, description="Changes to the policy in force.")
    margin: float | None = Field(
        None, ge=0, le=10, description="The profit on a good loan, as a fraction of its amount."
    )
    loss_given_default: Probability | None = Field(
        None, description="By default, that of the policy's `offer`."
    )

    def resolve_economics(self, policy: Policy) -> LoanEconomics | None:
        """Return the terms of expected profit, if requested. Raise `InvalidInput` if one lacks."""
        loss = self.loss_given_default
        if self.margin is None:
            if loss is not None:
                raise InvalidInput.for_field("margin", Message("value_required"))
            return None
        if loss is None and policy.offer:
            loss = policy.offer.loss_given_default
        if loss is None:
            raise InvalidInput.for_field("loss_given_default", Message("value_required"))
        return LoanEconomics(self.margin, loss)


class PolicyPreviewService:
    def __init__(
        self,
        database: Database,
        registry: ModelRegistry,
        releases: ReleaseService,
        datasets: DatasetService,
    ) -> None:
        self._database = database
        self._registry = registry
        self._releases = releases
        self._datasets = datasets

    def preview_policy(self, name: str, request: PolicyPreviewRequest) -> PolicyPreview:
        """Return the effects of the policy of `request` on model `name`. Store nothing."""
        proposed = self._releases.resolve_update(name, request.policy) if request.policy else None
        release = self._releases.preview_release(name, request.version, proposed)
        artifact, policy = release.artifact, release.policy
        economics, scale = request.resolve_economics(policy), artifact.get_points_scale(policy)
        engine = artifact.create_engine(policy)
        rules = engine.bound_policy.rules
        statistics = self._count_matches(name, release, rules) if rules else []
        return {
            "model": name,
            "version": release.version,
            "terms": policy.model_dump(),
            "cutoffs": build_cutoff_table(artifact.ranking, scale, policy.threshold, economics)
            if artifact.ranking
            else [],
            "rules": statistics,
            "warnings": [
                *release.warnings,
                *(build_warning(change.message, change.field) for change in release.input_changes),
                *_find_unmatched_rule_warnings(rules, statistics),
            ],
        }

    def _count_matches(
        self, name: str, release: ReleasePreview, rules: Sequence[BoundRule]
    ) -> list[RuleStatistics]:
        columns = release.artifact.columns
        book_counters = [RuleCounter(rule, columns) for rule in rules]
        recorded_counters = [RuleCounter(rule, columns) for rule in rules]
        raw_names = {n for rule in rules for c in rule.columns for n in (c.name, *c.sources)}
        book_rows = self._datasets.sample_book_rows(name, release.version, raw_names)
        for counter in book_counters if book_rows else ():
            counter.add_applicants(book_rows, ())
        cursor = None
        for _ in range(_MAX_PAGES):
            with self._database.read() as transaction:
                rows = recorded_loans.list_applicants(transaction, name, None, cursor, _PAGE_SIZE)
            if not rows:
                break
            unerased_rows = (row for row in rows if row.applicant)
            for version, version_rows in groupby(unerased_rows, lambda row: row.version):
                applicants = [row.applicant or {} for row in version_rows]
                recorded_by = self._registry.get_artifact(name, version).numeric_columns
                for counter in recorded_counters:
                    counter.add_applicants(applicants, recorded_by)
            cursor = rows[-1].id
        return [
            {
                "code": rule.rule.code,
                "decision": rule.rule.decision,
                "book": book.counts,
                "recorded": recorded.counts,
            }
            for rule, book, recorded in zip(rules, book_counters, recorded_counters, strict=True)
        ]


def _find_unmatched_rule_warnings(
    rules: Sequence[BoundRule], statistics: Sequence[RuleStatistics]
) -> list[ApiWarning]:
    """Return a warning per rule that matched no applicant. An unsatisfiable one has its own."""
    return [
        build_warning(Message("rule_matched_none", rule=item["code"], count=applicant_count))
        for rule, item in zip(rules, statistics, strict=True)
        if (applicant_count := item["book"]["applicants"] + item["recorded"]["applicants"])
        and not (item["book"]["matched"] or item["recorded"]["matched"] or is_unsatisfiable(rule))
    ]
