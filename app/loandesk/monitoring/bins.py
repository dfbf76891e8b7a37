"""`Bins`: the binning of one column, fixed at training."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from loandesk.base_models import StoredModel
from loandesk.inputs.columns import Column
from loandesk.inputs.weights import scale_to_effective_size
from loandesk.scoring.scorer import Vector

type Counts = NDArray[np.int64]

_MAX_LEVELS = 20
# Among many categories, a rare one ranks in the top MAX_LEVELS by chance. Its later regression to
# the mean would look like drift.
_MIN_CATEGORY_SHARE = 0.02
_MIN_CATEGORY_ROWS = 30


class Bins(StoredModel):
    """Bin 0 holds missing values. Then follow one bin per level, and the intervals of `edges`."""

    name: str
    # Encoded values with a dedicated bin: special codes, or category indices.
    levels: tuple[float, ...] = ()
    # Intervals are closed on the left.
    edges: tuple[float, ...] = ()
    # The number of training rows in each bin. Weighted counts sum to the effective sample size.
    counts: tuple[int, ...] = ()

    @classmethod
    def from_column(
        cls, column: Column, values: Vector, max_intervals: int, weights: Vector | None = None
    ) -> Self:
        """Fit bins to the encoded `values` of `column`, with at most `max_intervals` intervals."""
        if column.type == "category":
            bins = cls(name=column.name, levels=_select_frequent_categories(column, values))
        else:
            numbers = values[~np.isnan(values) & ~np.isin(values, column.special)]
            edges = _compute_quantile_edges(numbers, max_intervals)
            bins = cls(name=column.name, levels=column.special[:_MAX_LEVELS], edges=edges)
        counts = bins.count_values(values, weights)
        return bins.model_copy(update={"counts": tuple(counts.tolist())})

    @classmethod
    def from_edges(cls, column: Column, edges: Sequence[float]) -> Self:
        """Return empty bins for a `column` without training data, at some of its `edges`."""
        levels = column.special or tuple(map(float, range(len(column.categories))))
        edges = edges[:: len(edges) // _MAX_LEVELS + 1]
        bins = cls(name=column.name, levels=levels[:_MAX_LEVELS], edges=tuple(edges))
        return bins.model_copy(update={"counts": (0,) * len(bins)})

    def __len__(self) -> int:
        return 2 + len(self.levels) + len(self.edges)

    def assign_bins(self, values: Vector) -> NDArray[np.intp]:
        """Return the bin index of each of `values`."""
        indices = 1 + len(self.levels) + np.searchsorted(self.edges, values, "right")
        for index, level in enumerate(self.levels, start=1):
            indices[values == level] = index
        indices[np.isnan(values)] = 0
        return indices

    def count_values(self, values: Vector, weights: Vector | None = None) -> Counts:
        """Return the number of `values` in each bin, weighted as `counts` is."""
        effective_weights = None if weights is None else scale_to_effective_size(weights)
        counts = np.bincount(self.assign_bins(values), effective_weights, len(self))
        return counts.round().astype(np.int64)

    def format_labels(self, column: Column) -> list[str]:
        """Return the label of each bin of `column`."""
        if column.type == "category":
            return ["(blank)", *(column.categories[int(level)] for level in self.levels), "(other)"]
        is_integer = bool(column.range and column.range.whole)
        intervals = pairwise([-math.inf, *self.edges, math.inf])
        return [
            "(blank)",
            *(f"{level:.12g}" for level in self.levels),
            *(_format_interval(lower, upper, is_integer) for lower, upper in intervals),
        ]


def _select_frequent_categories(column: Column, values: Vector) -> tuple[float, ...]:
    """Return the sorted indices of the categories of `column` that get a dedicated bin."""
    category_count = len(column.categories)
    counts = np.bincount(values[values >= 0].astype(np.intp), minlength=category_count)
    indices = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    if category_count > _MAX_LEVELS and column.role == "feature":
        min_count = max(_MIN_CATEGORY_ROWS, _MIN_CATEGORY_SHARE * len(values))
        indices = indices[counts[indices] >= min_count]
    return tuple(map(float, np.sort(indices)))


def _compute_quantile_edges(numbers: Vector, max_intervals: int) -> tuple[float, ...]:
    """Return edges between distinct `numbers` that best approximate equal-frequency intervals."""
    distinct, counts = np.unique(numbers, return_counts=True)
    indices = list(range(len(distinct) - 1))
    if len(distinct) > max_intervals:
        cdf = counts.cumsum()[:-1] / len(numbers)
        quantiles = (rank / max_intervals for rank in range(1, max_intervals))
        indices = sorted({int(np.abs(cdf - quantile).argmin()) for quantile in quantiles})
    return tuple(
        _round_edge(float(distinct[index]), float(distinct[index + 1])) for index in indices
    )


def _round_edge(lower: float, upper: float) -> float:
    """Return a number in (`lower`, `upper`] with few significant digits.

    It is easier to read than an applicant's exact value, and discloses less.
    """
    midpoint = lower / 2 + upper / 2
    candidates = (
        float(f"{value:.{digits}g}") for digits in range(1, 16) for value in (upper, midpoint)
    )
    return next((edge for edge in candidates if lower < edge <= upper), upper)


def _format_interval(lower: float, upper: float, is_integer: bool) -> str:
    if lower == -math.inf:
        return "any" if upper == math.inf else f"< {upper:.12g}"
    if upper == math.inf:
        return f"≥ {lower:.12g}"
    if is_integer:
        return f"{lower:.12g}" if upper - lower == 1 else f"{lower:.12g} – {upper - 1:.12g}"
    return f"{lower:.12g} – < {upper:.12g}"
