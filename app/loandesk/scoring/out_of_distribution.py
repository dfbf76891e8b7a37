"""Detect feature values that the training data does not support."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import UNSEEN_CATEGORY, Column, Matrix

# More rows than this are likely to include an unusual value.
_MAX_PRECHECKED_ROWS = 8


class _Bounds(NamedTuple):
    training_min: float
    training_max: float
    plausible_min: float
    plausible_max: float
    min_plausible_positive: float


def _compute_bounds(column: Column) -> _Bounds:
    if column.type == "category":
        return _Bounds(0, np.inf, UNSEEN_CATEGORY if column.open_ended else 0, np.inf, 0)
    if not column.has_statistics:
        return _Bounds(-np.inf, np.inf, -np.inf, np.inf, 0)
    if column.range is None:
        return _Bounds(np.inf, -np.inf, np.inf, -np.inf, 0)
    min_magnitude, max_magnitude = column.range.plausible_magnitudes
    plausible_min = -max_magnitude if column.range.lowest < 0 else 0
    return _Bounds(
        column.range.lowest, column.range.highest, plausible_min, max_magnitude, min_magnitude
    )


class OutOfDistributionDetector:
    def __init__(self, features: Sequence[Column]) -> None:
        table = np.array([_compute_bounds(column) for column in features], dtype=np.float64)
        # NumPy is fastest on one applicant if the shapes are equal, so each is (1, features).
        bounds = table.T[:, None].copy()
        self._training_min, self._training_max = bounds[:2]
        self._plausible_min, self._plausible_max, self._min_plausible_positive = bounds[2:]
        self._refers_missing = np.array([column.refers_blanks for column in features])
        # Shape (codes, 1, features), padded with NaN, which equals no value.
        self._special_codes = np.array(
            list(zip_longest(*(column.special for column in features), fillvalue=np.nan))
            or [(np.nan,) * len(features)]
        )[:, None]
        # A value in this interval needs no other check.
        self._safe_min = np.maximum.reduce(bounds[[0, 2, 4]])
        self._safe_max = np.minimum(self._training_max, self._plausible_max)
        allows_zero = (np.maximum(bounds[0], bounds[2]) <= 0) & (self._safe_max >= 0)
        self._safe_codes = [*self._special_codes, np.where(allows_zero, 0, np.nan)]

    def classify_values(
        self, values: Matrix, refers_empty_rows: bool
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return two disjoint masks with the shape of `values`.

        The first marks out-of-distribution values, which invalidate the score. The second marks
        values that are outside the training range but plausible, which are scored with a warning.
        If `refers_empty_rows`, a row with only missing values is out of distribution.
        """
        if len(values) <= _MAX_PRECHECKED_ROWS:
            is_safe = (values >= self._safe_min) & (values <= self._safe_max)
            for codes in self._safe_codes:
                is_safe |= values == codes
            if np.count_nonzero(is_safe) == is_safe.size:
                return (is_unsafe := ~is_safe), is_unsafe
        out_of_distribution = (values < self._plausible_min) | (values > self._plausible_max)
        out_of_distribution |= (values > 0) & (values < self._min_plausible_positive)
        if np.count_nonzero(is_missing := np.isnan(values)):
            out_of_distribution |= is_missing & self._refers_missing
            if refers_empty_rows:
                out_of_distribution |= is_missing.all(axis=1, keepdims=True)
        out_of_range = (values < self._training_min) | (values > self._training_max)
        is_ordinary = ~self.find_special_codes(values)
        out_of_distribution &= is_ordinary
        out_of_range &= is_ordinary ^ out_of_distribution
        return out_of_distribution, out_of_range

    def find_special_codes(self, values: Matrix) -> NDArray[np.bool_]:
        """Return a mask of the special codes in `values`."""
        is_special: NDArray[np.bool_] = values == self._special_codes[0]
        for codes in self._special_codes[1:]:
            is_special |= values == codes
        return is_special
