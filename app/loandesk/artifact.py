"""`ModelArtifact`: the stored part of a version that scoring and monitoring need."""

from datetime import datetime
from functools import cached_property

from pydantic import Field

from loandesk.base_models import StoredModel
from loandesk.inputs.columns import Column, MonotonicTrend
from loandesk.monitoring.baseline import Baseline
from loandesk.monitoring.binned_decisions import ApplicantBinner
from loandesk.schemas.models import BlankApprovals
from loandesk.scoring.blank_approvals import BlankApprovalTable
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.extrapolation import ExtrapolationGuard
from loandesk.scoring.kinds import FittedModel, create_scorer
from loandesk.scoring.outcome_classes import ClassPredictor, OutcomeClass
from loandesk.scoring.policy import PointsScale, Policy
from loandesk.scoring.ranking import Ranking
from loandesk.scoring.reversals import find_reversed_inputs
from loandesk.scoring.scorecard.model import ScorecardModel


class ModelArtifact(StoredModel):
    model: FittedModel
    columns: tuple[Column, ...]
    # In the model's order, which may differ from the file's.
    features: tuple[str, ...]
    rows: int
    good_rows: int
    constant: bool
    ranking: Ranking | None
    baseline: Baseline
    # If set, the training data included the recorded loans with an outcome before this time.
    outcomes_until: datetime | None = None
    # The bad rate under the sampling weights, if there were any.
    weighted_bad_rate: float | None = None
    # False for a version trained before `ExtrapolationGuard`, whose decisions must not change.
    refers_extrapolation: bool = False
    # The trends that column names imply. Stored, so that replays do not depend on the inference.
    implied_trends: dict[str, MonotonicTrend] = Field(default_factory=dict)
    blank_approval_table: BlankApprovalTable | None = None
    # For `multiclass`: one item per value of the target.
    classes: tuple[OutcomeClass, ...] = ()

    @property
    def columns_by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def feature_columns(self) -> list[Column]:
        columns_by_name = self.columns_by_name
        return [columns_by_name[name] for name in self.features]

    @property
    def has_masked_values(self) -> bool:
        """True if placeholders replace some categories, so that no export can reproduce it."""
        return any(column.masked_keys for column in self.columns)

    @property
    def card_scale(self) -> PointsScale | None:
        """A scorecard's own scale, which overrides the policy's."""
        return self.model.scale if isinstance(self.model, ScorecardModel) else None

    @property
    def id_column(self) -> str | None:
        return next((column.name for column in self.columns if column.role == "id"), None)

    @property
    def numeric_columns(self) -> list[Column]:
        return [column for column in self.columns if column.range]

    @property
    def unscored_columns(self) -> list[Column]:
        """The raw numbers that have no term in the model, but whose range is checked.

        Either their data contradict their names, or they are only sources of derived features.
        """
        source_names = {name for column in self.feature_columns for name in column.sources}
        return [
            column
            for column in self.numeric_columns
            if column.role == "left_out"
            and not column.expression
            and (column.reason_code == "column_contradicts_name" or column.name in source_names)
        ]

    @cached_property
    def binner(self) -> ApplicantBinner:
        return ApplicantBinner(self.baseline, self.columns_by_name)

    @cached_property
    def reversed_inputs(self) -> list[str]:
        """The features of which a worse value can score higher."""
        features = self.feature_columns
        return find_reversed_inputs(features, create_scorer(self.model, features))

    def get_blank_approvals(self, threshold: float) -> BlankApprovals | None:
        table = self.blank_approval_table
        return table.get_approvals(self.feature_columns, threshold) if table else None

    def create_default_policy(self) -> Policy:
        """Return the policy that a model gets if this is its first activated version."""
        if self.weighted_bad_rate is not None:
            return Policy.create_default(1 - self.weighted_bad_rate)
        if not self.rows and isinstance(self.model, ScorecardModel):
            # The threshold is then at the card's base points.
            return Policy.create_default(self.model.scale.odds / (1 + self.model.scale.odds))
        return Policy.create_default(self.good_rows / self.rows)

    def get_points_scale(self, policy: Policy) -> PointsScale:
        """Return the scale of this version's points under `policy`."""
        return self.card_scale or policy.points

    def create_engine(self, policy: Policy) -> DecisionEngine:
        """Return an engine that decides with this version under `policy`."""
        features = self.feature_columns
        scorer = create_scorer(self.model, features)
        guard = None
        if self.refers_extrapolation:
            guard = ExtrapolationGuard(features, self.unscored_columns, scorer, self.implied_trends)
        class_predictor = ClassPredictor(self.classes, features) if self.classes else None
        return DecisionEngine(
            self.columns, features, scorer, self.rows, policy, guard, class_predictor
        )
