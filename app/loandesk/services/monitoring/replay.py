"""Replay of the same recorded applicants through two versions or policies."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from loandesk.inputs.columns import Column, Row
from loandesk.inputs.recorded import ConversionFailure, RecordedApplicantConverter
from loandesk.monitoring.calibration import measure_performance
from loandesk.monitoring.rates import compute_decision_rates
from loandesk.schemas.common import Decision
from loandesk.schemas.monitoring import DecisionTransition, ReplayStatistics, SkippedCounts
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.metrics import ScoredLoans
from loandesk.scoring.policy import DECISION_LABELS
from loandesk.services.monitoring.replay_pricing import PricingTotals
from loandesk.services.monitoring.training_membership import TrainingMembership
from loandesk.store.recorded_loans import ApplicantRow

_MAX_EXAMPLES = 20


class ReplayArm:
    """One version under one policy, and its accumulated results."""

    def __init__(
        self,
        version: int,
        policy_number: int | None,
        engine: DecisionEngine,
        membership: TrainingMembership,
    ) -> None:
        self.version = version
        self.membership = membership
        self.converter = RecordedApplicantConverter(engine.inputs, engine.unscored_columns)
        self._policy_number = policy_number
        self._engine = engine
        self._decision_counts = Counter[Decision]()
        self._pricing = PricingTotals(engine)
        # One item for each held-out loan.
        self._probabilities: list[float] = []
        self._is_approved: list[bool] = []

    def decide_rows(self, rows: Sequence[Row], held_out_indices: Sequence[int]) -> list[Decision]:
        """Return the decisions on `rows`, and keep the scores of those at `held_out_indices`."""
        engine = self._engine
        assessment = engine.assess_rows(rows, engine.encoder.encode(rows), engine.policy.threshold)
        decisions = list(assessment.decisions)
        self._decision_counts.update(decisions)
        self._pricing.add_rows(assessment)
        self._probabilities += assessment.probabilities[list(held_out_indices)].tolist()
        self._is_approved += [decisions[index] == "approve" for index in held_out_indices]
        return decisions

    def compute_statistics(self, outcomes: Sequence[bool]) -> ReplayStatistics:
        """Return the accumulated statistics, given whether each held-out loan was good."""
        is_good = np.array(outcomes, np.bool_)
        loans = ScoredLoans.from_outcomes(np.array(self._probabilities), is_good)
        performance = measure_performance(loans)
        approved_is_good = is_good[np.array(self._is_approved, np.bool_)]
        counts = np.array([self._decision_counts[decision] for decision in DECISION_LABELS])
        return {
            "version": self.version,
            "policy": self._policy_number,
            "threshold": self._engine.policy.threshold,
            **compute_decision_rates(counts),
            "auc": performance["auc"],
            "auc_interval": performance["auc_interval"],
            "approved_bad_rate": float((~approved_is_good).mean())
            if len(approved_is_good)
            else None,
            "grades": self._pricing.list_grade_volumes(),
            "offers": self._pricing.get_offer_totals(),
        }


class Replay:
    """Accumulates the results of two arms. A held-out loan is in neither's training data."""

    def __init__(self, current: ReplayArm, candidate: ReplayArm) -> None:
        self._arms = current, candidate
        self.skipped: SkippedCounts = {
            "erased": 0,
            "lacking_input": 0,
            "refused_value": 0,
            "inputs": {},
        }
        self.transitions: dict[tuple[Decision, Decision], DecisionTransition] = {}
        self.loan_count = 0
        self.held_out_is_good: list[bool] = []
        self.earliest_held_out_time: datetime | None = None

    def add_rows(self, rows: Sequence[ApplicantRow], recorded_columns: Sequence[Column]) -> None:
        """Replay `rows`, newest first, all decided by the version that has `recorded_columns`."""
        unerased = [row for row in rows if row.applicant is not None]
        self.skipped["erased"] += len(rows) - len(unerased)
        applicants = [row.applicant or {} for row in unerased]
        converted = (arm.converter.convert(applicants, recorded_columns) for arm in self._arms)
        replayable, values_by_row = [], []
        for row, *values in zip(unerased, *converted, strict=True):
            if failures := [item for item in values if isinstance(item, ConversionFailure)]:
                self._count_skipped(failures)
            else:
                replayable.append(row)
                values_by_row.append(values)
        if not replayable:
            return
        held_out_indices = self._collect_held_out(replayable)
        current, candidate = (
            arm.decide_rows([values[index] for values in values_by_row], held_out_indices)
            for index, arm in enumerate(self._arms)
        )
        for row, old, new in zip(replayable, current, candidate, strict=True):
            if old != new:
                self._count_transition(old, new, row.id)

    def _count_transition(self, old: Decision, new: Decision, decision_id: str) -> None:
        transition = self.transitions.setdefault(
            (old, new), {"current": old, "candidate": new, "applicants": 0, "examples": []}
        )
        transition["applicants"] += 1
        if len(transition["examples"]) < _MAX_EXAMPLES:
            transition["examples"].append(decision_id)

    def _count_skipped(self, failures: Sequence[ConversionFailure]) -> None:
        lacks_input = any(failure.missing_fields for failure in failures)
        self.skipped["lacking_input" if lacks_input else "refused_value"] += 1
        for name in {name for f in failures for name in f.missing_fields + f.invalid_fields}:
            self.skipped["inputs"][name] = self.skipped["inputs"].get(name, 0) + 1

    def _collect_held_out(self, rows: Sequence[ApplicantRow]) -> list[int]:
        """Store the outcomes of the held-out loans among `rows`, and return their indices."""
        loans = {index: row for index, row in enumerate(rows) if row.latest_outcome}
        memberships = (arm.membership.contains_loans(list(loans.values())) for arm in self._arms)
        indices = [
            index for index, *flags in zip(loans, *memberships, strict=True) if not any(flags)
        ]
        self.loan_count += len(loans)
        self.held_out_is_good += [loans[index].latest_outcome == "good" for index in indices]
        if indices:
            self.earliest_held_out_time = loans[indices[-1]].created_at
        return indices
