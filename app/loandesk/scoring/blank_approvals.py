"""The share of declines that leaving one input blank would turn into approvals."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Self

import numpy as np

from loandesk.base_models import StoredModel
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.schemas.models import BlankApproval, BlankApprovals
from loandesk.scoring.scorer import Scorer, Vector
from loandesk.scoring.substitution import predict_substitutions

# The rows are rescored once per feature, so a large dataset is sampled.
_MAX_ROWS = 20_000
_MIN_ROWS = 500
_MAX_CELLS = 50_000_000
_THRESHOLD_STEP_COUNT = 200
_MAX_DISTINCT_PROBABILITIES = 256


class BlankApprovalTable(StoredModel):
    """`shares[feature][i]` applies to thresholds above `thresholds[i - 1]`, up to the i-th."""

    thresholds: list[float]
    shares: list[list[float]]

    @classmethod
    def from_dataset(cls, dataset: TrainingDataset, scorer: Scorer, threshold: float) -> Self:
        """Return the shares among the rows of `dataset`, at `threshold` and on a grid."""
        row_count = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // len(dataset.features) ** 2))
        rows = np.random.default_rng(0).permutation(len(dataset.good))[:row_count]
        values = dataset.values[rows]
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        probabilities = scorer.predict_probabilities(values)
        thresholds = np.union1d(
            np.arange(_THRESHOLD_STEP_COUNT + 1) / _THRESHOLD_STEP_COUNT, threshold
        )
        # A tree has few probabilities. With all of them, the table is exact at any threshold.
        if len(distinct := np.unique(probabilities)) <= _MAX_DISTINCT_PROBABILITIES:
            thresholds = np.union1d(thresholds, distinct)

        def sum_weights_below(scores: Vector) -> Vector:
            bins = thresholds.searchsorted(scores, side="right")
            return np.bincount(bins, weights, len(thresholds) + 1).cumsum()[:-1]

        declined, shares = sum_weights_below(probabilities), []
        for blank_probabilities in predict_substitutions(
            scorer, values, np.full_like(values, np.nan)
        ):
            best_probabilities = np.maximum(probabilities, blank_probabilities)
            approved = (declined - sum_weights_below(best_probabilities)).clip(0)
            shares.append((approved / np.maximum(declined, 1e-300)).round(4).tolist())
        return cls(thresholds=thresholds.tolist(), shares=shares)

    def get_approvals(self, features: Sequence[Column], threshold: float) -> BlankApprovals:
        """Return the share for each of `features` at `threshold`, largest first."""
        index = bisect_left(self.thresholds, threshold)
        # An applicant whose only feature is missing is referred too.
        inputs = [
            BlankApproval(
                feature=column.name,
                blank=column.blank,
                share=0.0 if column.refers_blanks or len(features) == 1 else shares[index],
            )
            for column, shares in zip(features, self.shares, strict=True)
        ]
        inputs.sort(key=lambda item: -item["share"])
        return BlankApprovals(threshold=threshold, inputs=inputs, choices=["worst", "refer"])
