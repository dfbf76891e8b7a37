"""The grades and offers that one side of a comparison gives."""

from collections import Counter

import numpy as np

from loandesk.monitoring.rates import compute_decision_rates
from loandesk.schemas.common import Decision
from loandesk.schemas.monitoring import GradeVolume, OfferTotals
from loandesk.scoring.engine import Assessment, DecisionEngine
from loandesk.scoring.policy import DECISION_LABELS


class PricingTotals:
    def __init__(self, engine: DecisionEngine) -> None:
        self._engine = engine
        self._counts = Counter[tuple[int, Decision]]()
        self._amount = self._expected_loss = self._counter_offer_amount = 0.0
        self._counter_offer_count = 0

    def add_rows(self, assessment: Assessment) -> None:
        """Count `assessment`, which the engine made at its policy's threshold."""
        engine = self._engine
        self._counts.update(
            zip(assessment.grade_indices.tolist(), assessment.decisions, strict=True)
        )
        for offer in filter(None, engine.build_offers(assessment)):
            self._amount += offer["amount"]
            self._expected_loss += offer["expected_loss"] or 0
        counter_offers = engine.find_counter_offers(assessment, engine.policy.threshold)
        for counter_offer in filter(None, counter_offers):
            self._counter_offer_count += 1
            self._counter_offer_amount += counter_offer["amount"]

    def list_grade_volumes(self) -> list[GradeVolume]:
        """Return the decisions of each grade, best first."""
        volumes: list[GradeVolume] = []
        for index, name in enumerate(self._engine.bound_policy.grades.names):
            if name is not None:
                counts = np.array([self._counts[index, decision] for decision in DECISION_LABELS])
                volumes.append({"grade": name, **compute_decision_rates(counts)})
        return volumes[::-1]

    def get_offer_totals(self) -> OfferTotals | None:
        if not (terms := self._engine.policy.offer):
            return None
        return {
            "amount": self._amount,
            "expected_loss": None if terms.loss_given_default is None else self._expected_loss,
            "counter_offers": self._counter_offer_count,
            "counter_offer_amount": self._counter_offer_amount,
        }
