"""Detect approvals that depend on a number outside the training range."""

from collections.abc import Mapping, Sequence

import numpy as np

from loandesk.columnar import IndexArray, Mask
from loandesk.inputs.columns import Column, Matrix, MonotonicTrend
from loandesk.inputs.expressions.expression import FieldColumns
from loandesk.scoring.findings import Finding, FindingKind, list_findings
from loandesk.scoring.policy import APPROVE, DECLINE
from loandesk.scoring.scorer import Scorer

# A value is far out once it exceeds an end of the range by this fraction of that end's distance
# from the median, or is under this fraction of a positive minimum.
_FAR_FRACTION = 0.5
# Bounds the memory of a check, in which a row can have a probe for every feature.
_MAX_PROBE_ROWS = 8192


def _compute_safe_interval(column: Column, trend: MonotonicTrend | None) -> tuple[float, float]:
    """Return the bounds beyond which a value of `column` is far out on a risky side.

    Both sides are risky if `trend` is None.
    """
    assert column.range
    lowest, median, highest = column.range.lowest, column.range.median, column.range.highest
    lower = lowest - _FAR_FRACTION * (median - lowest)
    if lowest > 0:
        lower = max(lower, _FAR_FRACTION * lowest)
    upper = highest + _FAR_FRACTION * (highest - median)
    return (
        -np.inf if trend == "decreasing" else lower,
        np.inf if trend == "increasing" else upper,
    )


class ExtrapolationGuard:
    """Checks the `features` of `scorer`, and `unscored_columns`, which have no term in it.

    `implied_trends` gives the risky side, by name, of columns that are not `monotonic`.
    """

    def __init__(
        self,
        features: Sequence[Column],
        unscored_columns: Sequence[Column],
        scorer: Scorer,
        implied_trends: Mapping[str, MonotonicTrend],
    ) -> None:
        self.unscored_columns = unscored_columns
        self._features = features
        self._scorer = scorer
        self._safe_intervals = {
            column.name: _compute_safe_interval(
                column, column.monotonic or implied_trends.get(column.name)
            )
            for column in (*features, *unscored_columns)
            if column.range
        }
        # One item per feature, which is NaN if it has no range.
        self._lowest, self._small, self._medians, self._highest, self._lower, self._upper = (
            np.array([self._get_statistics(column) for column in features]).T
        )
        self._has_range = ~np.isnan(self._medians)
        self._is_monotonic = np.array([column.monotonic is not None for column in features])
        self._is_increasing = np.array([column.monotonic == "increasing" for column in features])

    def _get_statistics(self, column: Column) -> tuple[float, ...]:
        if not (book := column.range):
            return (np.nan,) * 6
        return (
            book.lowest,
            book.small,
            book.median,
            book.highest,
            *self._safe_intervals[column.name],
        )

    def find_harmless(self, values: Matrix, decisions: IndexArray) -> Mask:
        """Return a mask of the `values` that could have a wrong unit and leave `decisions` valid.

        That requires a positive value in the training range, and a monotonic feature whose
        correction would move the score away from the threshold.
        """
        correction_raises_score = (values < self._small) == self._is_increasing
        is_harmless: Mask = (
            (self._is_monotonic & (values > 0))
            & ((self._lowest <= values) & (values <= self._highest))
            & (decisions[:, None] == np.where(correction_raises_score, APPROVE, DECLINE))
        )
        return is_harmless

    def find_unsupported_approvals(
        self,
        fields: FieldColumns,
        values: Matrix,
        out_of_range: Mask,
        is_approved: Mask,
        threshold: float,
    ) -> list[Finding]:
        """Return a finding for each column that invalidates the approval of some rows.

        `out_of_range` marks the `values` that are outside the training range.
        """
        findings = []
        is_suspect = out_of_range & self._has_range & is_approved[:, None]
        if np.count_nonzero(is_suspect):
            rows = is_suspect.any(axis=1)
            is_suspect[rows] = self._check_features(values[rows], is_suspect[rows], threshold)
            findings = list_findings(FindingKind.UNSUPPORTED_VALUE, self._features, is_suspect.T)
        for column in self.unscored_columns:
            cells = fields[column.name]
            # Another version may have recorded the field as text.
            numbers = (
                cells
                if isinstance(cells, np.ndarray)
                else np.array([None if isinstance(c, str) else c for c in cells], np.float64)
            )
            lower, upper = self._safe_intervals[column.name]
            is_far_out = is_approved & ((numbers < lower) | (numbers > upper))
            for code in column.special:
                is_far_out &= numbers != code
            if np.count_nonzero(is_far_out):
                findings.append(Finding(FindingKind.UNSUPPORTED_VALUE, column, is_far_out))
        return findings

    def _check_features(self, values: Matrix, is_suspect: Mask, threshold: float) -> Mask:
        """Return a mask of the `values` in `is_suspect` on which their row's approval depends."""
        # Each value is replaced by the median alone, and then together with the row's others.
        rows, features = is_suspect.nonzero()
        is_decisive: Mask = is_suspect & ((values < self._lower) | (values > self._upper))
        for start in range(0, len(rows), _MAX_PROBE_ROWS):
            cells = rows[start:][:_MAX_PROBE_ROWS], features[start:][:_MAX_PROBE_ROWS]
            probes = values[cells[0]]
            probes[np.arange(len(probes)), cells[1]] = self._medians[cells[1]]
            is_decisive[cells] |= self._scorer.predict_probabilities(probes) < threshold
        jointly_replaced = np.where(is_suspect, self._medians, values)
        is_jointly_decisive = self._scorer.predict_probabilities(jointly_replaced) < threshold
        is_decisive |= is_suspect & (is_jointly_decisive & ~is_decisive.any(axis=1))[:, None]
        return is_decisive
