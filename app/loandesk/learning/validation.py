"""Validation metrics of fitted models on their held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning import metrics
from loandesk.schemas.validation import FeatureImportance, Validation, ValidationMethod
from loandesk.scoring.ranking import Ranking
from loandesk.scoring.scorer import Scorer, Vector
from loandesk.scoring.substitution import predict_substitutions

# Permutation importance rescores the rows once per feature, so a large dataset is sampled.
_MAX_IMPORTANCE_ROWS = 20_000
_MAX_IMPORTANCE_CELLS = 100_000_000
_THRESHOLDS = [percent / 100 for percent in (*range(5, 90, 5), *range(90, 100))]


@dataclass(frozen=True)
class HeldOutFold:
    """A model's scorer, and the rows excluded from its fit, in random order."""

    scorer: Scorer
    values: Matrix
    good: metrics.Outcomes
    # As in `TrainingDataset`, for these rows.
    weights: Vector | None = None
    groups: NDArray[np.intp] | None = None
    # The columns of `values` that `scorer` reads, if its fit left some out.
    feature_indices: Sequence[int] | None = None

    def predict_probabilities(self, values: Matrix) -> Vector:
        indices = self.feature_indices
        return self.scorer.predict_probabilities(values if indices is None else values[:, indices])

    def get_weights(self) -> Vector:
        return np.ones(len(self.good)) if self.weights is None else self.weights


def evaluate_folds(
    method: ValidationMethod, folds: Sequence[HeldOutFold], features: Sequence[Column]
) -> tuple[Validation, Ranking]:
    """Return the metrics over the held-out rows of `folds`, and their counts by probability."""
    predictions = [(fold.predict_probabilities(fold.values), fold) for fold in folds]
    probabilities = np.concatenate([scores for scores, _ in predictions])
    good = np.concatenate([fold.good for fold in folds])
    weights = np.concatenate([fold.get_weights() for fold in folds])
    fold_groups = [fold.groups for fold in folds if fold.groups is not None]
    groups = np.concatenate(fold_groups) if fold_groups else np.arange(len(good))
    # More good rows in a fold leave fewer in its training set, so pooled probabilities are
    # negatively correlated with the folds' good rates. Rank metrics are therefore computed within
    # folds.
    placements = np.concatenate(
        [
            metrics.compute_weighted_placements(scores, scores, fold.get_weights())
            for scores, fold in predictions
        ]
    )
    concordances = np.concatenate(
        [
            metrics.compute_concordances(scores, fold.good, fold.get_weights())
            for scores, fold in predictions
        ]
    )
    auc, interval = metrics.estimate_auc(concordances, good, weights, groups)
    roc, ks = metrics.compute_roc_and_ks(placements, good, weights)
    ranking = Ranking.from_outcomes(probabilities, good, weights)
    has_distinct_scores = any(np.ptp(scores) > 0 for scores, _ in predictions)
    validation = Validation(
        method=method,
        rows=len(good),
        auc=auc,
        auc_interval=(float(interval[0]), float(interval[1])),
        gini=2 * auc - 1,
        ks=ks,
        brier=metrics.compute_brier_score(probabilities, good, weights),
        log_loss=metrics.compute_log_loss(probabilities, good, weights),
        calibration_slope=metrics.compute_calibration_slope(probabilities, good, weights)
        if has_distinct_scores
        else None,
        roc=roc,
        calibration=metrics.compute_calibration_curve(probabilities, good, weights),
        importance=_compute_permutation_importance(folds, features),
        cutoffs=[ranking.get_cutoff(threshold) for threshold in _THRESHOLDS],
    )
    return validation, ranking


def _compute_permutation_importance(
    folds: Sequence[HeldOutFold], features: Sequence[Column]
) -> list[FeatureImportance]:
    row_count = min(_MAX_IMPORTANCE_ROWS, max(1000, _MAX_IMPORTANCE_CELLS // len(features) ** 2))
    losses = np.mean([_compute_auc_losses(fold, row_count // len(folds)) for fold in folds], axis=0)
    return [
        FeatureImportance(feature=features[index].name, auc_loss=float(losses[index]))
        for index in np.argsort(-losses, kind="stable")
    ]


def _compute_auc_losses(fold: HeldOutFold, max_rows: int) -> Vector:
    """Return the decrease in AUC when each feature is permuted, on at most `max_rows` rows."""
    # The sample is stratified by class, so that it includes a rare class.
    class_masks = (fold.good, ~fold.good)
    sample = np.sort(
        np.concatenate([np.flatnonzero(mask)[: max_rows // 2] for mask in class_masks])
    )
    values, good, weights = fold.values[sample], fold.good[sample], fold.get_weights()[sample]
    permuted_values = fold.values[
        np.random.default_rng(0).permutation(len(fold.good))[: len(sample)]
    ]
    indices = list(fold.feature_indices or range(values.shape[1]))
    scores_by_feature = predict_substitutions(
        fold.scorer, values[:, indices], permuted_values[:, indices]
    )
    baseline_auc = _compute_auc(fold.predict_probabilities(values), good, weights)
    losses = np.zeros(values.shape[1])
    for index, scores in zip(indices, scores_by_feature, strict=True):
        losses[index] = baseline_auc - _compute_auc(scores, good, weights)
    return losses


def _compute_auc(scores: Vector, good: metrics.Outcomes, weights: Vector) -> float:
    placements = metrics.compute_weighted_placements(scores[good], scores[~good], weights[~good])
    return float(np.average(placements, weights=weights[good]))
