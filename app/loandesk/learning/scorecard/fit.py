"""The entry point for fitting a scorecard."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from loandesk.inputs.columns import TrainingDataset
from loandesk.learning.binning import get_declared_binning
from loandesk.learning.logistic.fit import normalize_weights
from loandesk.learning.logistic.penalized_fit import PenalizedFit, fit_penalized
from loandesk.learning.logistic.score_bands import compute_score_bands
from loandesk.learning.parallel import map_in_threads
from loandesk.learning.scorecard.bin_block import BinBlock
from loandesk.learning.scorecard.coarse_classing import choose_binning
from loandesk.learning.scorecard.selection import select_features
from loandesk.learning.spec import LogisticSpec
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.policy import PointsScale
from loandesk.scoring.scorecard.additive_form import convert_to_additive
from loandesk.scoring.scorecard.model import ScorecardModel

_SELECTION_PROGRESS_FRACTION = 0.85


@dataclass(frozen=True)
class ScorecardFit:
    # Has one term for each candidate that is not in `exclusion_reasons`.
    card: ScorecardModel
    # By candidate index.
    exclusion_reasons: dict[int, Message]


def fit_scorecard(
    dataset: TrainingDataset, spec: LogisticSpec, progress: Callable[[float], None]
) -> ScorecardFit:
    """Select among the features of `dataset`, whose constraints are resolved, and fit a card."""
    features, values, good, options = dataset.features, dataset.values, dataset.good, spec.options
    weights = np.ones(len(good))
    if dataset.weights is not None:
        is_included = dataset.weights > 0
        values, good = values[is_included], good[is_included]
        weights = normalize_weights(dataset.weights[is_included], good)
    declared = [get_declared_binning(column, spec) for column in features]
    required = [
        index
        for index, column in enumerate(features)
        if declared[index] or spec.get_column_spec(column.name).scored
    ]
    if len(required) > options.max_features:
        message = Message(
            "card_required_inputs_exceed_limit",
            input_count=len(required),
            max_features=options.max_features,
        )
        raise InvalidInput.for_field("options.max_features", message)

    with threadpool_limits(1):
        curves, reasons = select_features(
            features,
            values,
            good,
            weights,
            required,
            options,
            lambda fraction: progress(_SELECTION_PROGRESS_FRACTION * fraction),
        )

        def build_block(position: int) -> BinBlock:
            index, effects = curves.indices[position], curves.effects[position]
            column_values = np.ascontiguousarray(values[:, index])
            binning = declared[index] or choose_binning(
                features[index], column_values, effects, curves, options.max_bins
            )
            return BinBlock.from_curve(
                binning, column_values, effects, curves.variances, good, weights
            )

        bin_blocks = map_in_threads(build_block, range(len(curves.indices)), len(good))
        blocks = dict(zip(curves.indices, bin_blocks, strict=True))
        base_points, points = _fit_points(bin_blocks, good, weights, options.points)

    points_by_index = dict(zip(blocks, points, strict=True))
    unused = [
        index for index in blocks if index not in required and not points_by_index[index].any()
    ]
    # A model needs one input, even if it is constant.
    reasons |= dict.fromkeys(unused[len(unused) == len(blocks) :], Message("card_input_no_points"))
    indices = [index for index in blocks if index not in reasons]
    card = ScorecardModel(
        scale=options.points,
        base_points=base_points,
        terms=tuple(blocks[index].build_term(points_by_index[index]) for index in indices),
    )
    columns = [features[index] for index in indices]
    additive_model = convert_to_additive(card, columns)
    bands = compute_score_bands(additive_model, columns, values.take(indices, axis=1), weights)
    progress(1.0)
    return ScorecardFit(card.model_copy(update={"bands": bands}), reasons)


def _fit_points(
    blocks: Sequence[BinBlock], good: NDArray[np.bool_], weights: FloatArray, scale: PointsScale
) -> tuple[int, list[FloatArray]]:
    """Return the base points, and the integer points of the bins of each of `blocks`."""
    initial_fit = PenalizedFit.from_base_rate(blocks, np.where(good, 1.0, -1.0), weights)
    fit = fit_penalized(blocks, initial_fit, l2=1.0, tuning_steps=0, progress=lambda _: None)
    exact_points = fit.iterate.weights * scale.per_log_odds
    base_points = scale.base + exact_points[0] - scale.per_log_odds * math.log(scale.odds)
    points = []
    for block, block_slice in zip(blocks, fit.design.block_slices, strict=True):
        block_points, offset = block.round_points(exact_points[block_slice])
        points.append(block_points)
        base_points += offset
    return round(base_points), points
