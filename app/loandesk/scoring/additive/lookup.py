"""An additive model compiled to flat arrays, so that all features are evaluated in one pass.

Each feature's domain is partitioned into segments: a category, a special code, the missing value,
or an interval of regular numbers that contains no knot or bin edge. On a segment the term is

    height + rise · (value − origin) / width

Arrays have one column per applicant, and no operation combines columns.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import UNSEEN_CATEGORY, Column, Matrix
from loandesk.scoring.additive.model import MAX_MAGNITUDE, NO_BIN, Curve, Line, LogisticModel, Term
from loandesk.scoring.scorer import PROBABILITY_DECIMALS
from loandesk.scoring.segments import SegmentIndexer, add_in_order, split_into_blocks, sum_in_order

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]

# A line's standardized input is clipped to this magnitude, which keeps its term finite.
_MAX_STANDARDIZED_VALUE = 1e100
_UNIT_COUNT = 10.0**PROBABILITY_DECIMALS


class Segment(NamedTuple):
    height: float
    rise: float = 0.0
    origin: float = 0.0
    width: float = math.inf
    bin: int = NO_BIN
    # For regular numbers: the half-open interval (lower, upper].
    interval: tuple[float, float] | None = None

    def evaluate(self, value: float) -> float:
        """Return the term's log-odds at `value`."""
        return self.height + self.rise * ((value - self.origin) / self.width)


@dataclass(frozen=True)
class SegmentedTerm:
    """One feature's term as segments in ascending order, with the missing value's segment last."""

    segments: list[Segment]
    # A number's segment index is the count of edges below it.
    edges: list[float]
    # Values are clipped to this range.
    min_value: float
    max_value: float


class LookupResult(NamedTuple):
    """The segments of a block of applicants, and their effects in log-odds."""

    segment_indices: IndexArray  # (features, applicants)
    main_effects: FloatArray  # (features, applicants)
    interaction_effects: FloatArray  # (interactions, applicants)
    interaction_cells: IndexArray  # their indices into the flattened tables


class LookupTable:
    def __init__(self, model: LogisticModel, features: Sequence[Column]) -> None:
        self.terms = [
            _segment_categorical_term(term)
            if term.shape is None
            else _segment_numeric_term(term, term.shape, column.special)
            for term, column in zip(model.terms, features, strict=True)
        ]
        segments = [segment for term in self.terms for segment in term.segments]
        self._intercept = model.intercept
        self._coefficients = list(np.array([segment[:4] for segment in segments]).T.copy())
        self._min_values = np.array([[term.min_value] for term in self.terms])
        self._max_values = np.array([[term.max_value] for term in self.terms])

        self._indexer = SegmentIndexer(
            [
                each.edges if term.shape else None
                for term, each in zip(model.terms, self.terms, strict=True)
            ],
            [len(term.segments) for term in self.terms],
        )

        # Tables are padded to one size, with a last row and column of zeros for NO_BIN.
        bin_count = 1 + max(
            (max(len(pair.table), len(pair.table[0])) for pair in model.pairs), default=0
        )
        self.interaction_tables = np.zeros((len(model.pairs), bin_count, bin_count))
        for table, pair in zip(self.interaction_tables, model.pairs, strict=True):
            table[: len(pair.table), : len(pair.table[0])] = pair.table
        self.segment_bins = np.array([segment.bin for segment in segments]) % bin_count
        self._interaction_features = np.array(
            [[pair.first for pair in model.pairs], [pair.second for pair in model.pairs]], np.intp
        )
        # Added to the second bin, these give an index into the flattened tables.
        self._row_offsets = self.segment_bins * bin_count
        self._table_offsets = np.arange(len(model.pairs))[:, None] * bin_count**2
        self._share_features = self._interaction_features.ravel()
        self._interaction_shares = _compute_shares(model, self.interaction_tables)

    def iterate_blocks(self, values: Matrix) -> Iterator[tuple[slice, LookupResult]]:
        """Yield the row slice and the lookup result of each block of `values`."""
        for rows in split_into_blocks(values):
            yield rows, self.look_up_values(values[rows])

    def look_up_values(self, values: Matrix) -> LookupResult:
        """Return the segments and effects of `values`, of shape (applicants, features)."""
        transposed = values.T if values.strides[0] == values.itemsize else values.T.copy()
        indices = self._indexer.find_indices(transposed)
        height, rise, origin, width = self._coefficients
        # fmax also replaces NaN by a number, which the missing value's constant segment ignores.
        effects = np.fmax(transposed, self._min_values)
        np.fmin(effects, self._max_values, effects)
        effects -= origin.take(indices)
        effects /= width.take(indices)
        effects *= rise.take(indices)
        effects += height.take(indices)
        if not len(self.interaction_tables):
            return LookupResult(indices, effects, effects[:0], indices[:0])
        first, second = indices.take(self._interaction_features, axis=0)
        cells = self._row_offsets.take(first) + self.segment_bins.take(second)
        cells += self._table_offsets
        return LookupResult(indices, effects, self.interaction_tables.take(cells), cells)

    def compute_log_odds(self, lookup: LookupResult) -> FloatArray:
        """Return the total log-odds of `lookup`, of shape (applicants,)."""
        return sum_in_order(lookup.main_effects, lookup.interaction_effects) + self._intercept

    def compute_contributions(self, lookup: LookupResult) -> FloatArray:
        """Return each main effect plus its share of its interactions: (features, applicants)."""
        contributions = lookup.main_effects.copy()
        if len(self._share_features):
            shares = self._interaction_shares.take(lookup.interaction_cells, axis=1)
            add_in_order(contributions, self._share_features, shares.reshape(-1, shares.shape[2]))
        return contributions


def _compute_shares(model: LogisticModel, tables: FloatArray) -> FloatArray:
    """Return the first and the second feature's share of each cell of the flattened `tables`.

    The share is the Shapley value against the average bins; without those, it is a half.
    """
    shares = np.empty((2, *tables.shape))
    for index, (table, pair) in enumerate(zip(tables, model.pairs, strict=True)):
        first, second = (
            bins.average if (bins := model.terms[feature].bins) else NO_BIN
            for feature in (pair.first, pair.second)
        )
        joint_effects = table - table[first, second]
        differences = table[:, second, None] - table[first]
        shares[:, index] = (joint_effects + differences) / 2, (joint_effects - differences) / 2
    return shares.reshape(2, tables.size)


def compute_probabilities(log_odds: FloatArray) -> FloatArray:
    """Return the logistic function of `log_odds`, rounded to PROBABILITY_DECIMALS."""
    # Below −700 exp would overflow, and the probability already rounds to 0.
    odds_against: FloatArray = np.exp(-np.maximum(log_odds, -700.0))
    # This is what `np.round` computes, at half its cost per call.
    probabilities: FloatArray = np.rint(1.0 / (1.0 + odds_against) * _UNIT_COUNT) / _UNIT_COUNT
    return probabilities


def _build_level_segments(term: Term) -> list[Segment]:
    """Return the segments of the categories or special codes of `term`, then of a missing value."""
    heights = (*term.levels, term.blank)
    bins = (*term.bins.levels, term.bins.blank) if term.bins else (NO_BIN,) * len(heights)
    return [Segment(height, bin=index) for height, index in zip(heights, bins, strict=True)]


def _segment_categorical_term(term: Term) -> SegmentedTerm:
    segments = [
        Segment(0.0, bin=term.bins.average if term.bins else NO_BIN),
        *_build_level_segments(term),
    ]
    return SegmentedTerm(segments, [], UNSEEN_CATEGORY, len(term.levels) - 1)


def _segment_numeric_term(
    term: Term, shape: Curve | Line, special_codes: Sequence[float]
) -> SegmentedTerm:
    *code_segments, missing_segment = _build_level_segments(term)
    segments_by_code = dict(zip(special_codes, code_segments, strict=True))
    bin_edges = term.bins.edges if term.bins else ()
    if isinstance(shape, Curve):
        knots, min_value, max_value = shape.knots, shape.knots[0], shape.knots[-1]
    else:
        radius = shape.scale * _MAX_STANDARDIZED_VALUE
        knots = ()
        min_value = max(shape.centre - radius, -MAX_MAGNITUDE)
        max_value = min(shape.centre + radius, MAX_MAGNITUDE)

    # Edges at two adjacent floats give a special code a segment that contains no other value.
    code_predecessors = (math.nextafter(code, -math.inf) for code in special_codes)
    edges = sorted({*knots, *bin_edges, *special_codes, *code_predecessors})
    segments = [
        segments_by_code.get(upper)
        or find_segment(shape, upper)._replace(
            bin=bisect_left(bin_edges, upper) if term.bins else NO_BIN, interval=(lower, upper)
        )
        for lower, upper in pairwise((-math.inf, *edges, math.inf))
    ]
    return SegmentedTerm([*segments, missing_segment], edges, min_value, max_value)


def find_segment(shape: Curve | Line, value: float) -> Segment:
    """Return the linear segment of `shape` that contains `value`."""
    if isinstance(shape, Line):
        return Segment(shape.height, shape.rise, shape.centre, shape.scale)
    knots, heights = shape.knots, shape.heights
    right = bisect_left(knots, value)
    if right in (0, len(knots)):
        return Segment(heights[-1 if right else 0])
    left = right - 1
    rise, width = heights[right] - heights[left], knots[right] - knots[left]
    return Segment(heights[left], rise, knots[left], width)
