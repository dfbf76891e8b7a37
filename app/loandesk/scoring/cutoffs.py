"""Cut-off tables: the effect of each threshold on held-out loans, in points and in profit."""

from collections.abc import Iterable
from typing import NamedTuple

from loandesk.schemas.validation import Cutoff
from loandesk.scoring.policy import PointsScale
from loandesk.scoring.ranking import Ranking

_TABLE_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))
# A finer search would only fit the sampling noise of the held-out loans.
_SEARCHED_THRESHOLDS = tuple(step / 200 for step in range(201))


class LoanEconomics(NamedTuple):
    """The gain on a good loan and the loss on a bad one, as fractions of the amount."""

    margin: float
    loss_given_default: float

    def compute_profit(self, cutoff: Cutoff) -> float:
        """Return the expected profit at `cutoff` per unit applied for, with equal amounts."""
        bad_rate = cutoff["bad_rate"] or 0.0
        profit_per_loan = (1 - bad_rate) * self.margin - bad_rate * self.loss_given_default
        return cutoff["approval_rate"] * profit_per_loan


def list_cutoffs(ranking: Ranking, scale: PointsScale, thresholds: Iterable[float]) -> list[Cutoff]:
    """Return the cut-off of each of `thresholds`, with its points on `scale`."""
    return [
        {**ranking.get_cutoff(threshold), "points": int(scale.compute_points([threshold])[0])}
        for threshold in thresholds
    ]


def build_cutoff_table(
    ranking: Ranking, scale: PointsScale, threshold: float, economics: LoanEconomics | None
) -> list[Cutoff]:
    """Return the cut-offs of the usual thresholds, of `threshold`, and of the most profitable."""
    thresholds = {*_TABLE_THRESHOLDS, threshold}
    if economics is None:
        return list_cutoffs(ranking, scale, sorted(thresholds))
    # Of equally profitable thresholds, the first is chosen, so that a listed one takes precedence.
    best_threshold = max(
        (threshold, *_TABLE_THRESHOLDS, *_SEARCHED_THRESHOLDS),
        key=lambda each: economics.compute_profit(ranking.get_cutoff(each)),
    )
    return [
        {
            **cutoff,
            "expected_profit": economics.compute_profit(cutoff),
            "most_profitable": cutoff["threshold"] == best_threshold,
        }
        for cutoff in list_cutoffs(ranking, scale, sorted({*thresholds, best_threshold}))
    ]
