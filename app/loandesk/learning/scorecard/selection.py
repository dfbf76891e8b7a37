"""Backward elimination of inputs, by the evidence that each fitted curve adds to the others."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from loandesk.inputs.columns import Column, Matrix
from loandesk.inputs.row_hashes import hash_rows
from loandesk.learning.logistic.fit import fit_terms, normalize_weights
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.learning.logistic.sampling import sample_systematically
from loandesk.learning.parallel import map_row_blocks
from loandesk.messages import Message
from loandesk.scoring.additive.lookup import FloatArray, LookupTable
from loandesk.scoring.additive.model import LogisticModel

# An input that adds a smaller χ² to the others is left out even if the card has room.
_MIN_CHI_SQUARE = 0.5
# Each round but the last removes this fraction of the inputs in excess of `max_features`.
_REMOVAL_FRACTION = 0.7
_MAX_ROUNDS = 3
# In a larger dataset the curves are fitted to a sample. Bins and points still use every row.
_MAX_UNSAMPLED_ROWS = 60_000
_MAX_SAMPLED_CLASS_ROWS = 8_000


@dataclass(frozen=True)
class CurveFit:
    """An additive fit without interactions of the features at `indices`."""

    indices: list[int]
    # The log-odds of each feature's curve, of shape (len(indices), rows).
    effects: FloatArray
    # Each row's weighted residual good − p, and variance p(1 − p).
    residuals: FloatArray
    variances: FloatArray


class _Rows(NamedTuple):
    values: Matrix
    good: NDArray[np.bool_]
    weights: FloatArray


def select_features(
    features: Sequence[Column],
    values: Matrix,
    good: NDArray[np.bool_],
    weights: FloatArray,
    required: Collection[int],
    options: LogisticOptions,
    progress: Callable[[float], None],
) -> tuple[CurveFit, dict[int, Message]]:
    """Return the fit of the selected features, and the reason for each other one, by index."""
    # A `worst` blank is fitted freely, and replaced once the points are known.
    features = [
        column.model_copy(update={"blank": "learned"}) if column.blank == "worst" else column
        for column in features
    ]
    all_rows = _Rows(values, good, weights)
    sample = all_rows if len(good) <= _MAX_UNSAMPLED_ROWS else _sample_by_class(features, all_rows)
    indices, reasons = list(range(len(features))), dict[int, Message]()
    for round_index in range(_MAX_ROUNDS + 1):
        model = _fit_curves(features, sample, indices, options.l2)
        progress((round_index + 1) / (_MAX_ROUNDS + 1))
        excess = max(len(indices) - options.max_features, 0)
        if round_index == _MAX_ROUNDS or (round_index and not excess):
            break
        kept_excess = int(excess * (1 - _REMOVAL_FRACTION)) if round_index + 1 < _MAX_ROUNDS else 0
        fit = _evaluate_curves(model, features, sample, indices)
        removed = _eliminate_features(fit, required, options.max_features, kept_excess)
        if not removed:
            break
        reasons |= removed
        indices = [index for index in indices if index not in removed]
    return _evaluate_curves(model, features, all_rows, indices), reasons


def _sample_by_class(features: Sequence[Column], rows: _Rows) -> _Rows:
    """Return a sample of each class with expansion weights, independent of the order of `rows`."""
    values, good, weights = rows
    hashes = map_row_blocks(lambda block: hash_rows(features, values[block]), len(good))
    order = np.argsort(np.concatenate(hashes) + weights.view(np.uint64))
    indices, sample_weights = [], []
    for class_order in filter(len, (order[good[order]], order[~good[order]])):
        indices.append(sample_systematically(class_order, _MAX_SAMPLED_CLASS_ROWS))
        sample_weights.append(weights[indices[-1]] * (len(class_order) / len(indices[-1])))
    sample = np.concatenate(indices)
    return _Rows(
        values[sample],
        good[sample],
        normalize_weights(np.concatenate(sample_weights), good[sample]),
    )


def _fit_curves(
    features: Sequence[Column], rows: _Rows, indices: list[int], l2: float | None
) -> LogisticModel:
    columns, options = [features[index] for index in indices], LogisticOptions(pairs=0, l2=l2)
    values = rows.values[:, indices]
    return fit_terms(columns, values, rows.good, options, lambda _: None, rows.weights).model


def _evaluate_curves(
    model: LogisticModel, features: Sequence[Column], rows: _Rows, indices: list[int]
) -> CurveFit:
    values, good, weights = rows
    lookup_table = LookupTable(model, [features[index] for index in indices])
    effects = np.empty((len(indices), len(good)))

    def evaluate_block(block: slice) -> FloatArray:
        for inner_block, lookup in lookup_table.iterate_blocks(values[block].take(indices, axis=1)):
            effects[:, block][:, inner_block] = lookup.main_effects
        return expit(model.intercept + effects[:, block].sum(axis=0))

    probabilities = np.concatenate(map_row_blocks(evaluate_block, len(good)))
    variances = weights * probabilities * (1 - probabilities)
    return CurveFit(indices, effects, weights * (good - probabilities), variances)


def _eliminate_features(
    fit: CurveFit,
    required: Collection[int],
    max_features: int,
    kept_excess: int,
) -> dict[int, Message]:
    """Remove the weakest features of `fit` one at a time, and return their reasons by index.

    Each curve has a multiplier, initially 1. In the quadratic approximation of the loss, removing
    a curve costs multiplier² / covariance, and moves its effect to the curves that it resembles.
    """
    centered = fit.effects - (fit.effects @ fit.variances / fit.variances.sum())[:, None]
    centered *= np.sqrt(fit.variances)
    information = centered @ centered.T
    own_evidence = np.diagonal(information)
    covariance = np.linalg.inv(information + np.diag(1e-6 * own_evidence + 1e-9))
    multipliers, remaining = np.ones(len(fit.indices)), list(range(len(fit.indices)))
    reasons = {}
    while len(remaining) > 1:
        costs = {
            position: max(multipliers[position], 0) ** 2 / covariance[position, position]
            for position in remaining
            if fit.indices[position] not in required
        }
        weakest = min(costs, key=costs.__getitem__, default=None)
        if weakest is None:
            break
        is_weak = costs[weakest] < _MIN_CHI_SQUARE
        if not is_weak and len(remaining) <= max_features + kept_excess:
            break
        remaining.remove(weakest)
        if is_weak:
            reasons[fit.indices[weakest]] = Message("card_input_uninformative")
        else:
            reasons[fit.indices[weakest]] = Message("card_input_limit", max_features=max_features)
        transfer = covariance[weakest] / covariance[weakest, weakest]
        multipliers = multipliers - transfer * multipliers[weakest]
        covariance = covariance - np.outer(transfer, covariance[weakest])
    return reasons
