"""Training columns, each split into its regular numbers and its discrete levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning.logistic.design import build_indicator_matrix
from loandesk.learning.parallel import map_in_threads, transpose_values
from loandesk.scoring.additive.lookup import FloatArray, IndexArray
from loandesk.scoring.additive.model import MAX_MAGNITUDE, Curve, Line, Term

_DIRECTIONS = {"increasing": 1, "decreasing": -1, None: 0}


@dataclass(frozen=True)
class FeatureData:
    """One feature. Its levels are its categories or special codes, then the missing value."""

    column: Column
    # The sampling weight of each row, shape (n,).
    row_weights: FloatArray
    # The values that are neither missing nor special codes, and their row indices.
    numbers: FloatArray
    numeric_rows: slice | IndexArray
    # The indices of the remaining rows, and the level index of each.
    level_rows: IndexArray
    levels: IndexArray

    @property
    def row_count(self) -> int:
        return len(self.row_weights)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_number(self) -> bool:
        return self.column.type == "number"

    @property
    def direction(self) -> int:
        return _DIRECTIONS[self.column.monotonic]

    @property
    def is_blank_capped(self) -> bool:
        return self.column.blank in ("capped", "refer")

    @property
    def needs_blank_constraint(self) -> bool:
        """True if the blank is capped, and both blank and other rows occur."""
        return self.is_blank_capped and 0 < self.level_counts[-1] < self.row_count

    @property
    def is_constrained(self) -> bool:
        return bool(self.direction) or self.needs_blank_constraint

    @cached_property
    def blank_rows(self) -> IndexArray:
        return self.level_rows[self.levels == len(self.level_counts) - 1]

    @property
    def blank_fraction(self) -> float:
        return float(self.row_weights[self.blank_rows].sum() / self.row_weights.sum())

    @cached_property
    def level_counts(self) -> IndexArray:
        """The row count of each level."""
        declared_levels = self.column.special if self.is_number else self.column.categories
        return np.bincount(self.levels, minlength=len(declared_levels) + 1)

    @cached_property
    def observed_levels(self) -> IndexArray:
        """The indices of the levels that occur. Only these have a weight."""
        return np.flatnonzero(self.level_counts)

    def get_observed_level_indices(self) -> IndexArray:
        """Return the index into `observed_levels` for each of `level_rows`."""
        return (np.cumsum(self.level_counts > 0) - 1)[self.levels]

    def build_level_indicators(self) -> csr_array:
        return build_indicator_matrix(
            self.get_observed_level_indices(),
            len(self.observed_levels),
            self.level_rows,
            self.row_count,
        )

    def build_term(self, shape: Curve | Line | None, observed_log_odds: FloatArray) -> Term:
        """Return the feature's term, in which an unobserved level has log-odds 0, the mean."""
        log_odds = np.zeros(len(self.level_counts))
        log_odds[self.observed_levels] = observed_log_odds
        return Term(shape=shape, levels=log_odds[:-1].tolist(), blank=log_odds[-1])


def extract_features(
    features: Sequence[Column], values: Matrix, row_weights: FloatArray
) -> list[FeatureData]:
    columns = transpose_values(values)
    return map_in_threads(
        lambda index: _extract_feature(features[index], columns[index], row_weights),
        range(len(features)),
        len(values),
    )


def _extract_feature(column: Column, values: FloatArray, row_weights: FloatArray) -> FeatureData:
    is_missing = np.isnan(values)
    if column.type == "category":
        levels = np.where(is_missing, len(column.categories), values).astype(np.intp)
        return FeatureData(
            column, row_weights, np.empty(0), slice(0), np.arange(len(values)), levels
        )

    is_level: NDArray[np.bool_] = (
        is_missing | np.isin(values, column.special) if column.special else is_missing
    )
    level_rows = np.flatnonzero(is_level)
    levels = np.full(len(level_rows), len(column.special))
    for level, code in enumerate(column.special):
        levels[values[level_rows] == code] = level
    numeric_rows = np.flatnonzero(~is_level) if len(level_rows) else slice(None)
    numbers = values[numeric_rows]
    np.clip(numbers, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=numbers)
    return FeatureData(column, row_weights, numbers, numeric_rows, level_rows, levels)
