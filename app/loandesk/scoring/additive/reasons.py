"""Principal reasons under an additive model, and the direction in which each value improves.

The reasons are the features on which an applicant falls furthest below the average of the training
rows at or slightly above the threshold (official commentary to 12 CFR 1002.9(b)(2)). A feature's
shortfall is limited to the gain that changing it alone could give, so a feature at its best value
is never a reason. A change never leads to a special code, a blank or an unseen category.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.additive.lookup import (
    FloatArray,
    IndexArray,
    LookupResult,
    LookupTable,
    SegmentedTerm,
)
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.scorer import MAX_REASONS, AdverseFeatures, rank_features
from loandesk.scoring.segments import add_in_order

# A smaller difference in log-odds is rounding error.
_TOLERANCE = 1e-9
# A shortfall under this fraction of the largest shortfall is not a principal reason.
_MIN_RELATIVE_SHORTFALL = 0.01
# Bounds the size of temporary arrays.
_VALUES_PER_BLOCK = 2**19


class _BestEffects(NamedTuple):
    overall: FloatArray  # (features, 1)
    by_bin: FloatArray  # (bins, interacting features, 1)


class AdditiveReasonFinder:
    def __init__(
        self, model: LogisticModel, features: Sequence[Column], table: LookupTable
    ) -> None:
        self._table = table
        self._band_probabilities = [band.probability for band in model.bands]
        self._band_means = np.array([band.contributions for band in model.bands])[..., None]

        bin_count = table.interaction_tables.shape[1]
        # Shape (features, bins): the maximum main effect over all segments.
        self._max_effects = np.full((len(features), bin_count), -np.inf)
        # The maximum over the values that an applicant could change to.
        self._attainable_effects = self._max_effects.copy()
        # Segments without an interval, such as thousands of categories, share index 0.
        side_maxima = [np.full((1, 2, bin_count), -np.inf)]
        for feature, (term, column) in enumerate(zip(table.terms, features, strict=True)):
            self._max_effects[feature] = _compute_max_effects(term, bin_count)
            if column.type == "number":
                side_maxima.append(_compute_side_maxima(term, column, bin_count))
                self._attainable_effects[feature] = side_maxima[-1].max(axis=(0, 1))
            else:
                for segment in term.segments[1:-1]:
                    cell = feature, segment.bin
                    self._attainable_effects[cell] = max(
                        self._attainable_effects[cell], segment.height
                    )
        has_interval = np.array(
            [bool(segment.interval) for term in table.terms for segment in term.segments]
        )
        # Shape (segments, [higher values, lower values], bins), with intervals only.
        self._side_maxima = np.concatenate(side_maxima)
        self._side_maxima_indices = has_interval.cumsum() * has_interval
        self._overall_side_maxima = self._side_maxima.max(axis=2).T.copy()

        # Each table twice, once for each of its features: a row per table and paired feature's bin.
        tables = table.interaction_tables
        self._table_rows = np.concatenate((tables.transpose(0, 2, 1), tables)).reshape(
            -1, bin_count
        )
        self._table_offsets = np.arange(2 * len(tables))[:, None] * bin_count
        first, second = [pair.first for pair in model.pairs], [pair.second for pair in model.pairs]
        self._paired_features = np.array(second + first, np.intp)
        # The features that are part of an interaction, and the index among them of each feature.
        self._interacting_features = np.unique(self._paired_features)
        self._interacting_indices = self._interacting_features.searchsorted(range(len(features)))
        self._table_owners = self._interacting_indices[first + second]
        self._is_interacting = np.isin(range(len(features)), self._interacting_features)
        self._best_of_all, self._best_attainable = (
            _BestEffects(
                effects.max(1, keepdims=True), effects[self._interacting_features].T[..., None]
            )
            for effects in (self._max_effects, self._attainable_effects)
        )
        values_per_row = len(features) + len(self._table_owners) * bin_count
        self._block_size = _VALUES_PER_BLOCK // values_per_row + 1

    def find_adverse_features(self, values: Matrix, threshold: float) -> AdverseFeatures:
        """Rank the features of `values` by their shortfall from the score band at `threshold`."""
        band = min(bisect_left(self._band_probabilities, threshold), len(self._band_means) - 1)
        features = np.full((len(values), MAX_REASONS), -1)
        directions = np.zeros((len(values), MAX_REASONS), np.intp)
        for start in range(0, len(values), self._block_size):
            rows = slice(start, start + self._block_size)
            lookup = self._table.look_up_values(values[rows])
            deltas = self._compute_bin_deltas(lookup)
            gains = self._compute_gains(self._best_attainable, lookup, deltas)
            shortfalls = np.minimum(
                self._band_means[band] - self._table.compute_contributions(lookup), gains
            )
            # An applicant who matches the band on every improvable feature is ranked by gain.
            np.copyto(shortfalls, gains, where=np.maximum.reduce(shortfalls) <= _TOLERANCE)
            ranking, largest = rank_features(shortfalls.T)
            is_reason = largest > np.maximum(largest[:, :1] * _MIN_RELATIVE_SHORTFALL, _TOLERANCE)
            features[rows, : ranking.shape[1]] = np.where(is_reason, ranking, -1)
            applicants, ranks = is_reason.nonzero()
            directions[rows][applicants, ranks] = self._compute_directions(
                lookup, deltas, ranking[applicants, ranks], applicants
            )
        return AdverseFeatures(features, directions)

    def compute_max_gains(self, lookup: LookupResult) -> FloatArray:
        """Return the maximum log-odds gain from any value of a feature: (features, applicants)."""
        return self._compute_gains(self._best_of_all, lookup, self._compute_bin_deltas(lookup))

    def _compute_gains(
        self, effects: _BestEffects, lookup: LookupResult, deltas: FloatArray
    ) -> FloatArray:
        """Return the gain from each feature's best `effects`: (features, applicants)."""
        gains: FloatArray = effects.overall - lookup.main_effects
        if len(features := self._interacting_features):
            gains[features] = np.maximum.reduce(deltas + effects.by_bin)
        return gains

    def _compute_bin_deltas(self, lookup: LookupResult) -> FloatArray:
        """Return the change in log-odds if a feature moved to each bin with a main effect of 0.

        Other values are fixed. The shape is (bins, interacting features, applicants).
        """
        features, row_count = self._interacting_features, lookup.main_effects.shape[1]
        bin_count = self._table_rows.shape[1]
        if not len(features):
            return np.empty((bin_count, 0, row_count))
        bins = self._table.segment_bins.take(lookup.segment_indices)
        effects = np.zeros((len(features), row_count, bin_count))
        table_rows = self._table_rows.take(bins[self._paired_features] + self._table_offsets, 0)
        add_in_order(effects, self._table_owners, table_rows)
        own_cells = np.arange(0, effects.size, bin_count).reshape(-1, row_count) + bins[features]
        current = effects.take(own_cells) + lookup.main_effects[features]
        # A maximum over the first axis is many times faster than one over the last.
        deltas: FloatArray = np.subtract(effects.transpose(2, 0, 1), current, order="C")
        return deltas

    def _compute_directions(
        self, lookup: LookupResult, deltas: FloatArray, features: IndexArray, applicants: IndexArray
    ) -> IndexArray:
        """Return +1 where the best value of a regular number is higher, and −1 where it is lower.

        Any other value has 0. The result has an item for each pair of `features` and `applicants`.
        """
        cells = features * lookup.main_effects.shape[1] + applicants
        indices = self._side_maxima_indices.take(lookup.segment_indices.take(cells))
        gains = self._overall_side_maxima.take(indices, 1) - lookup.main_effects.take(cells)
        if len(pairs := self._is_interacting.take(features).nonzero()[0]):
            maxima = self._side_maxima.take(indices[pairs], 0).transpose(2, 1, 0)
            columns = (
                self._interacting_indices[features[pairs]] * deltas.shape[2] + applicants[pairs]
            )
            pair_deltas = deltas.reshape(len(deltas), 1, -1).take(columns, 2)
            gains[:, pairs] = np.maximum.reduce(np.add(maxima, pair_deltas, order="C"))
        directions: IndexArray = np.where(gains[0] >= gains[1], 1, -1) * (indices > 0)
        return directions


def _compute_max_effects(term: SegmentedTerm, bin_count: int) -> FloatArray:
    """Return the maximum of the main effect `term` per interaction bin; −inf for an empty bin."""
    maxima = np.full(bin_count, -np.inf)
    for segment in term.segments:
        heights = [
            segment.evaluate(min(max(end, term.min_value), term.max_value))
            for end in segment.interval or ()
        ]
        maxima[segment.bin] = max(maxima[segment.bin], *(heights or [segment.height]))
    return maxima


def _compute_side_maxima(term: SegmentedTerm, column: Column, bin_count: int) -> FloatArray:
    """Return the maxima of `term` over the attainable numbers on each side of each interval.

    The axes are (segments with an interval, [higher values, lower values], interaction bins).
    """
    segments = [(segment, segment.interval) for segment in term.segments if segment.interval]
    # The effects at both endpoints of each interval, in ascending order of value.
    effects = np.full((2 * len(segments), bin_count), -np.inf)
    for index, (segment, interval) in enumerate(segments):
        for side, value in enumerate(_find_attainable_endpoints(*interval, column)):
            clipped = min(max(value, term.min_value), term.max_value)
            effects[2 * index + side, segment.bin] = segment.evaluate(clipped)
    suffix_maxima = np.maximum.accumulate(effects[::-1])[::-1][1::2]
    prefix_maxima = np.maximum.accumulate(effects)[::2]
    return np.stack((suffix_maxima, prefix_maxima), axis=1)


def _find_attainable_endpoints(lower: float, upper: float, column: Column) -> tuple[float, ...]:
    """Return the least and greatest values of `column` in (`lower`, `upper`], if there are any."""
    if values := column.discrete_values:
        values = values[bisect_right(values, lower) : bisect_right(values, upper)]
        return (values[0], values[-1]) if values else ()
    lower = max(math.nextafter(lower, math.inf), -math.inf if column.min is None else column.min)
    upper = min(upper, math.inf if column.max is None else column.max)
    if column.range:
        lower, upper = max(lower, column.range.lowest), min(upper, column.range.highest)
        if column.range.whole and lower <= upper:
            lower, upper = math.ceil(lower), math.floor(upper)
    return (lower, upper) if lower <= upper else ()
