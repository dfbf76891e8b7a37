"""One feature's bins in the final logistic fit, and their rounding to integer points."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import logit

from loandesk.learning.binning import Binning
from loandesk.learning.logistic.blanks import build_cap_constraint
from loandesk.learning.logistic.design import build_indicator_matrix
from loandesk.learning.logistic.penalized_fit import Block
from loandesk.learning.logistic.penalties import Penalty
from loandesk.learning.logistic.splines import enforce_direction
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.scorecard.model import (
    CardTerm,
    CategoricalTerm,
    CategoryBin,
    NumericTerm,
    SpecialBin,
)

# A priori, the bins' log-odds are a multiple of the curve's means, plus a multiple of the weights
# of evidence, plus a deviation for each bin. These are the three variances.
_CURVE_PRIOR_VARIANCE = 0.5
_EVIDENCE_PRIOR_VARIANCE = 0.25
_DEVIATION_PRIOR_VARIANCE = 0.05**2
# A bin's good rate is smoothed by this many average rows.
_PRIOR_ROWS = 5
_DIRECTIONS = {"increasing": 1, "decreasing": -1, None: 0}


@dataclass(frozen=True)
class BinBlock(Block):
    """One weight for the log-odds of each bin of `binning`."""

    binning: Binning
    # The sum of the sampling weights in each bin.
    bin_weights: FloatArray

    @classmethod
    def from_curve(
        cls,
        binning: Binning,
        values: FloatArray,
        effects: FloatArray,
        variances: FloatArray,
        good: NDArray[np.bool_],
        weights: FloatArray,
    ) -> Self:
        """Return a block whose prior has the shape of the curve with log-odds `effects`."""
        indices, count = binning.assign_bins(values), binning.bin_count
        precisions = np.bincount(indices, variances, count)
        means = np.bincount(indices, variances * effects, count) / np.maximum(precisions, 1e-300)
        observed = np.flatnonzero(precisions[: binning.ordinary_count])
        if binning.is_number and len(observed):
            # A declared interval without rows takes after its neighbors.
            intervals = np.arange(binning.ordinary_count)
            means[intervals] = np.interp(intervals, observed, means[observed])
        bin_weights = np.bincount(indices, weights, count)
        good_weights = np.bincount(indices, weights * good, count)
        good_rate = (good_weights.sum() + 0.5) / (bin_weights.sum() + 1)
        good_rates = (good_weights + _PRIOR_ROWS * good_rate) / (bin_weights + _PRIOR_ROWS)
        evidence = logit(good_rates) - logit(good_rate)
        covariance = (
            _CURVE_PRIOR_VARIANCE * np.outer(means, means)
            + _EVIDENCE_PRIOR_VARIANCE * np.outer(evidence, evidence)
            + _DEVIATION_PRIOR_VARIANCE * np.eye(count)
        )
        penalty = Penalty(coo_array(np.linalg.inv(covariance)), 1.0, np.inf)
        matrix = build_indicator_matrix(indices, count, np.arange(len(values)), len(values))
        return cls(matrix, [penalty], binning, bin_weights)

    @property
    def _direction(self) -> int:
        return _DIRECTIONS[self.binning.column.monotonic]

    @property
    def _is_blank_capped(self) -> bool:
        return self.binning.column.blank in ("capped", "refer") and bool(
            self.bin_weights[:-1].any()
        )

    @property
    def constraints(self) -> FloatArray:
        count, rows = self.binning.bin_count, [super().constraints]
        if self._direction:
            selector = np.eye(self.binning.ordinary_count, count)
            rows.append(self._direction * np.diff(selector, axis=0))
        if self._is_blank_capped and self.bin_weights[-1]:
            rows.append(build_cap_constraint(self.bin_weights, count - 1)[None])
        return np.vstack(rows)

    def round_points(self, exact_points: FloatArray) -> tuple[FloatArray, float]:
        """Return integer points with a mean near 0, and the mean of what was subtracted."""
        ordinary = slice(self.binning.ordinary_count)
        points = np.rint(exact_points - np.average(exact_points, weights=self.bin_weights))
        points[ordinary] = enforce_direction(points[ordinary], self._direction)
        offset = float(np.average(exact_points - points, weights=self.bin_weights))

        non_blank_weights = self.bin_weights[:-1] if self.bin_weights[:-1].any() else None
        average = math.floor(np.average(points[:-1], weights=non_blank_weights) + 1e-9)
        is_unobserved = self.bin_weights == 0
        is_unobserved[ordinary] = False
        points[is_unobserved] = average
        if self.binning.column.blank == "worst":
            # A category's "any other" bin is one of its values; a special code is not.
            points[-1] = points[ordinary if self.binning.is_number else slice(-1)].min()
        elif self._is_blank_capped:
            points[-1] = min(points[-1], average)
        return points + 0.0, offset

    def build_term(self, points: FloatArray) -> CardTerm:
        """Return the term with `points` per bin. Automatic bins with equal points are merged."""
        binning, count = self.binning, self.binning.ordinary_count
        ordinary_points = points[:count].tolist()
        if binning.is_number:
            cuts = [
                index
                for index in range(1, count)
                if binning.is_declared or points[index] != points[index - 1]
            ]
            return NumericTerm(
                edges=tuple(binning.edges[index - 1] for index in cuts),
                interval_points=tuple(ordinary_points[index] for index in (0, *cuts)),
                special_bins=tuple(
                    SpecialBin(codes=(code,), points=code_points)
                    for code, code_points in zip(
                        binning.column.special, points[count:-1], strict=True
                    )
                ),
                blank_points=points[-1],
            )
        groups = list(zip(ordinary_points, binning.list_categories(), strict=True))
        if not binning.is_declared:
            merged: dict[float, list[str]] = {}
            for group_points, categories in groups:
                merged.setdefault(group_points, []).extend(categories)
            groups = sorted(merged.items())
        return CategoricalTerm(
            bins=tuple(CategoryBin(categories=tuple(texts), points=each) for each, texts in groups),
            other_points=points[-2],
            blank_points=points[-1],
        )
