"""Volumes and calibration by the grade that each decision was recorded with."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from loandesk.monitoring.binned_decisions import DecisionSummaries, hash_reason_code
from loandesk.monitoring.calibration import compute_calibration
from loandesk.monitoring.rates import compute_decision_rates
from loandesk.schemas.monitoring import GradeStatistics


@dataclass
class _GradeTotals:
    decision_counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(3, np.int64))
    probability_sum: float = 0
    good_count: int = 0
    bad_count: int = 0
    # Over the loans that have an outcome.
    loan_probability_sum: float = 0


class GradeRollup:
    def __init__(self) -> None:
        self._totals_by_hash = defaultdict[int, _GradeTotals](_GradeTotals)

    def add(
        self, summaries: DecisionSummaries, is_good: NDArray[np.bool_], is_bad: NDArray[np.bool_]
    ) -> None:
        """Count `summaries`. The masks `is_good` and `is_bad` give the known outcomes."""
        hashes, probabilities = summaries["grade"], summaries["probability"]
        for grade_hash in np.unique(hashes[hashes > 0]).tolist():
            mask, totals = hashes == grade_hash, self._totals_by_hash[grade_hash]
            totals.decision_counts += np.bincount(summaries["decision"][mask], minlength=3)
            totals.probability_sum += float(probabilities[mask].sum())
            totals.good_count += int((mask & is_good).sum())
            totals.bad_count += int((mask & is_bad).sum())
            totals.loan_probability_sum += float(probabilities[mask & (is_good | is_bad)].sum())

    def compute_statistics(self, names: Iterable[str]) -> list[GradeStatistics]:
        """Return the statistics of those `names` that have decisions, by descending probability."""
        if not self._totals_by_hash:
            return []
        matches = {name: self._totals_by_hash.get(hash_reason_code(name)) for name in names}
        grades = [(name, totals) for name, totals in matches.items() if totals]
        grades.sort(key=lambda item: -item[1].probability_sum / item[1].decision_counts.sum())
        return [
            {
                "grade": name,
                **compute_decision_rates(totals.decision_counts),
                **compute_calibration(
                    totals.good_count, totals.bad_count, totals.loan_probability_sum
                ),
            }
            for name, totals in grades
        ]
