"""The default model: splines for numeric features, levels for categories, and interactions."""

from collections.abc import Callable, Sequence

import numpy as np

from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.interactions import (
    InteractionBlock,
    InteractionFeature,
    select_interactions,
)
from loandesk.learning.logistic.jumps import JumpBlock, find_jumps
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.learning.logistic.penalized_fit import PenalizedFit, fit_penalized
from loandesk.learning.logistic.result import FitResult
from loandesk.learning.logistic.splines import FeatureBlock, build_feature_block
from loandesk.learning.parallel import map_in_threads
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.additive.model import Interaction, LogisticModel

_MAX_KNOTS = 32
# The weights of all numeric features. This bounds the size of the Hessian to invert.
_MAX_NUMERIC_WEIGHTS = 1200
_MAX_INTERACTION_FEATURES = 48
# From this size on, the fit hardly depends on the penalty strengths, so they get fewer updates.
_LARGE_ROW_COUNT = 100_000
# A jump or table with a smaller range of log-odds was constrained to 0.
_MIN_EFFECT = 1e-9


def fit_spline_model(
    features: Sequence[FeatureData],
    signs: FloatArray,
    options: LogisticOptions,
    progress: Callable[[float], None],
) -> FitResult:
    """Fit the main effects, select jumps and interactions from their residuals, and refit.

    `signs` (n,) is +1 for a good row and −1 for a bad row.
    """
    numeric_features = [feature for feature in features if feature.is_number]
    knot_budget = _MAX_NUMERIC_WEIGHTS - sum(
        len(feature.observed_levels) for feature in numeric_features
    )
    max_knots = max(3, min(knot_budget // max(len(numeric_features), 1), _MAX_KNOTS))
    good = signs > 0
    # Sorted by name, so that the result is independent of column order.
    sorted_features = sorted(features, key=lambda feature: feature.name)
    blocks = map_in_threads(
        lambda feature: build_feature_block(feature, good, max_knots), sorted_features, len(signs)
    )
    progress(0.15)

    fit = fit_penalized(
        blocks,
        PenalizedFit.from_base_rate(blocks, signs, features[0].row_weights),
        options.l2,
        tuning_steps=5 if len(signs) < _LARGE_ROW_COUNT else 3,
        progress=lambda fraction: progress(0.15 + 0.4 * fraction),
    )
    jumps = find_jumps(blocks, fit)
    pairs = (
        select_interactions(_list_interaction_features(blocks, jumps, fit), fit, options.pairs)
        if options.pairs
        else []
    )
    if jumps or pairs:
        fit = fit_penalized(
            [*blocks, *jumps, *pairs],
            fit,
            options.l2,
            tuning_steps=2,
            progress=lambda fraction: progress(0.7 + 0.3 * fraction),
        )
    return FitResult(_build_model(features, blocks, jumps, pairs, fit), fit.losses, fit.converged)


def _list_interaction_features(
    blocks: Sequence[FeatureBlock], jumps: Sequence[JumpBlock], fit: PenalizedFit
) -> list[InteractionFeature]:
    """Return up to 48 features, by the variance of their terms."""
    weights = fit.iterate.weights
    term_variances = {
        index: round(blocks[index].compute_variance(weights[block_slice]), 8)
        for index, block_slice in enumerate(fit.design.block_slices)
    }
    top_indices = sorted(term_variances, key=lambda index: -term_variances[index])[
        :_MAX_INTERACTION_FEATURES
    ]
    return [
        InteractionFeature(
            blocks[index],
            weights[fit.design.block_slices[index]],
            [jump.threshold for jump in jumps if jump.feature is blocks[index].feature],
        )
        for index in sorted(top_indices)
    ]


def _build_model(
    features: Sequence[FeatureData],
    blocks: Sequence[FeatureBlock],
    jumps: Sequence[JumpBlock],
    pairs: Sequence[InteractionBlock],
    fit: PenalizedFit,
) -> LogisticModel:
    """Return `fit` as a stored model, with each block's mean moved into the intercept."""
    design, weights = fit.design, fit.iterate.weights
    column_means = weights * design.column_sums / design.total_weight
    block_parameters = (
        (weights[block_slice], float(column_means[block_slice].sum()))
        for block_slice in design.block_slices
    )

    terms = {block.feature.name: block.build_term(*next(block_parameters)) for block in blocks}
    for jump in jumps:
        name, (jump_weights, mean) = jump.feature.name, next(block_parameters)
        if abs(jump_weights[0]) >= _MIN_EFFECT:
            terms[name] = jump.add_to_term(terms[name], jump_weights, mean)
    names = [feature.name for feature in features]
    interactions = []
    for pair, parameters in zip(pairs, block_parameters, strict=True):
        table = pair.build_table(*parameters)
        if np.ptp(table) < _MIN_EFFECT:
            continue
        for axis in (pair.first, pair.second):
            name = axis.feature.name
            terms[name] = terms[name].model_copy(update={"bins": axis.bins})
        first, second = names.index(pair.first.feature.name), names.index(pair.second.feature.name)
        interactions.append(Interaction(first=first, second=second, table=table.tolist()))
    return LogisticModel(
        intercept=column_means.sum(),
        terms=tuple(terms[name] for name in names),
        pairs=tuple(interactions),
    )
