"""Discretization of a feature into the bins of one axis of an interaction table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from loandesk.learning.bin_indices import count_edges_below
from loandesk.learning.logistic.blanks import build_cap_constraint
from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.knots import cap_counts
from loandesk.learning.logistic.splines import FeatureBlock, enforce_direction
from loandesk.scoring.additive.lookup import FloatArray, IndexArray
from loandesk.scoring.additive.model import InteractionBins

_MAX_BINS = 8
# A monotonic table has less variance, so it can be finer. Screening visits every pair: coarser.
_MONOTONIC_BINS = 12
_MONOTONIC_SCREENING_BINS = 6
# Additional bins for the missing value and special codes of a numeric feature.
_MAX_CODE_BINS = 3
# Independent prior variance of each bin, whatever its correlation with adjacent bins.
_NUGGET_VARIANCE = 0.02


@dataclass(frozen=True, eq=False)
class InteractionAxis:
    feature: FeatureData
    bins: InteractionBins
    # The bin index of each row, shape (n,).
    row_bins: NDArray[np.uint8]
    # R with R·Rᵀ = K, the prior covariance of an effect across the bins.
    prior_factor: FloatArray
    # The weighted fraction of the rows in each bin.
    fractions: FloatArray
    # The number of leading bins that hold regular numbers.
    ordered_count: int

    @property
    def size(self) -> int:
        return len(self.prior_factor)

    @cached_property
    def constraints(self) -> FloatArray:
        """The matrix C for which C·effects ≥ 0 keeps the direction and the cap across the bins."""
        rows = [np.empty((0, self.size))]
        if direction := self.feature.direction:
            rows.append(direction * np.diff(np.eye(self.ordered_count, self.size), axis=0))
        if self.feature.needs_blank_constraint:
            rows.append(build_cap_constraint(self.fractions, self.bins.blank)[None])
        return np.vstack(rows)

    def compute_bin_means(self, row_values: FloatArray) -> FloatArray:
        """Return the weighted mean of `row_values` (n,) in each bin; 0 in an empty bin."""
        row_weights = self.feature.row_weights
        sums = np.bincount(self.row_bins, row_values * row_weights, self.size)
        return sums / np.where(self.fractions > 0, self.fractions * row_weights.sum(), 1)

    def append_average_bin(self, table: FloatArray) -> FloatArray:
        """Return `table`, whose rows are this axis's bins, with a row for unobserved values."""
        table = table.copy()
        if self.feature.column.blank == "worst":
            regular = table[: self.ordered_count or self.size - 1]
            table[self.bins.blank] = regular.min(axis=0)
        return np.vstack((table, self.fractions @ table))

    def enforce_constraints(self, table: FloatArray) -> FloatArray:
        """Return the result of `append_average_bin` with the constraints met exactly."""
        table, ordered = table.copy(), slice(self.ordered_count)
        table[ordered] = enforce_direction(table[ordered], self.feature.direction)
        if self.feature.is_blank_capped:
            table[self.bins.blank] = np.minimum(table[self.bins.blank], table[-1])
        return table


def build_interaction_axis(
    block: FeatureBlock, jump_thresholds: Sequence[float], *, for_screening: bool = False
) -> InteractionAxis:
    """Bin the feature of `block`: ordered bins for its numbers, then bins for its levels."""
    feature, bin_count = block.feature, _MAX_BINS
    if feature.direction:
        bin_count = _MONOTONIC_SCREENING_BINS if for_screening else _MONOTONIC_BINS
    edges, code_bins = (
        _select_bin_edges(block, bin_count, jump_thresholds)
        if len(feature.numbers)
        else (np.empty(0), np.empty(0, np.intp))
    )
    ordered_count = len(edges) + 1 if len(feature.numbers) else 0
    level_bins, size = _assign_level_bins(feature, ordered_count)

    row_bins = np.empty(feature.row_count, np.uint8)
    row_bins[feature.numeric_rows] = count_edges_below(feature.numbers, edges)
    row_bins[feature.level_rows] = level_bins[feature.levels]

    bins = InteractionBins(
        edges=edges.tolist(),
        levels=level_bins[:-1].tolist(),
        blank=int(level_bins[-1]),
        average=size,
    )
    fractions = np.bincount(row_bins, feature.row_weights, size) / feature.row_weights.sum()
    prior_factor = _compute_prior_factor(fractions, ordered_count, code_bins)
    return InteractionAxis(feature, bins, row_bins, prior_factor, fractions, ordered_count)


def _assign_level_bins(feature: FeatureData, first_bin: int) -> tuple[IndexArray, int]:
    """Return each level's bin, and the bin count, which is the bin of an unobserved level."""
    counts = feature.level_counts.copy()
    # A constraint on the blank must not apply to other levels.
    has_blank_bin = feature.needs_blank_constraint or feature.column.blank == "worst"
    if has_blank_bin:
        counts[-1] = 0
    # Each of the most frequent levels has one bin, and the remaining levels share the last.
    max_bins = _MAX_CODE_BINS if feature.is_number else _MAX_BINS
    levels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    size = first_bin + min(len(levels), max_bins) + int(has_blank_bin)
    level_bins = np.full(len(counts), size)
    level_bins[levels] = first_bin + np.arange(len(levels)).clip(max=max_bins - 1)
    if has_blank_bin:
        level_bins[-1] = size - 1
    return level_bins, size


def _select_bin_edges(
    block: FeatureBlock, bin_count: int, jump_thresholds: Sequence[float]
) -> tuple[FloatArray, IndexArray]:
    """Return approximately equal-frequency edges and jumps, and the bins of undeclared codes."""
    knots = block.knots
    number_count = len(block.feature.numbers)
    counts = np.diff(knots.cumulative_counts[:-1], prepend=0, append=number_count).astype(float)
    if len(counts) <= bin_count:
        cuts = np.arange(len(counts) - 1)
    else:
        capped_totals = cap_counts(counts, bin_count).cumsum()
        targets = np.arange(1, bin_count) * capped_totals[-1] / bin_count
        cuts = np.abs(capped_totals[:-1] - targets[:, None]).argmin(axis=1)
    # A code with at least 1% of the rows never shares a bin with regular numbers.
    is_frequent_code = knots.is_code & (counts >= number_count / 100)
    cuts = np.union1d(cuts, np.flatnonzero(is_frequent_code[:-1] != is_frequent_code[1:]))
    edges = np.union1d(knots.values[cuts], jump_thresholds)
    return edges, np.unique(np.searchsorted(edges, knots.values[is_frequent_code]))


def _compute_prior_factor(
    fractions: FloatArray, ordered_count: int, code_bins: IndexArray
) -> FloatArray:
    """Return the Cholesky factor (k, k) of the prior covariance of an effect across k bins.

    The effect is a random walk over the first `ordered_count` bins and independent in the others.
    It is centered under the bins' row `fractions`, shape (k,).
    """
    size = len(fractions)
    rank = np.linspace(-1, 1, ordered_count) if ordered_count > 1 else np.zeros(ordered_count)
    covariance = np.eye(size)
    covariance[:ordered_count, :ordered_count] = (
        1 - np.abs(rank - rank[:, None]) + np.outer(rank, rank)
    )
    covariance[code_bins, code_bins] += 1
    centering = np.eye(size) - fractions
    centered = centering @ covariance @ centering.T + _NUGGET_VARIANCE * np.eye(size)
    cholesky_factor: FloatArray = np.linalg.cholesky(centered)
    return cholesky_factor
