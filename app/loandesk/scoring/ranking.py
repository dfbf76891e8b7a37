"""The stored distribution of a version's held-out probabilities and outcomes."""

from bisect import bisect_left
from typing import Self

import numpy as np
from numpy.typing import NDArray

from loandesk.base_models import StoredModel
from loandesk.inputs.weights import scale_to_effective_size, sum_weights_from
from loandesk.schemas.validation import Cutoff

_MAX_POINTS = 1000


class Ranking(StoredModel):
    """Ascending `probabilities`, with the counts of all `rows` and `bad` rows at or above each.

    Weighted counts are scaled so that their total is the effective sample size.
    """

    probabilities: list[float]
    rows: list[float]
    bad: list[float]

    @classmethod
    def from_outcomes(
        cls,
        probabilities: NDArray[np.float64],
        good: NDArray[np.bool_],
        weights: NDArray[np.float64] | None = None,
    ) -> Self:
        """Return the cumulative counts at up to 1,000 quantiles of `probabilities`."""
        weights = np.ones(len(good)) if weights is None else scale_to_effective_size(weights)
        sorted_all = np.sort(probabilities)
        points = np.unique(sorted_all)
        if len(points) > _MAX_POINTS:
            # About 0.1% of the rows then lie between consecutive points.
            points = np.unique(
                sorted_all[np.linspace(0, len(sorted_all) - 1, _MAX_POINTS, dtype=int)]
            )
        return cls(
            probabilities=points.tolist(),
            rows=sum_weights_from(points, probabilities, weights).tolist(),
            bad=sum_weights_from(points, probabilities, weights * ~good).tolist(),
        )

    def get_cutoff(self, threshold: float) -> Cutoff:
        """Return the approval rate and bad rate for probabilities at or above `threshold`."""
        index = bisect_left(self.probabilities, threshold)
        if index == len(self.probabilities):
            return Cutoff(threshold=threshold, approval_rate=0.0, bad_rate=None)
        return Cutoff(
            threshold=threshold,
            approval_rate=self.rows[index] / self.rows[0],
            bad_rate=self.bad[index] / self.rows[index],
        )
