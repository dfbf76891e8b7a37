"""Fit a decision tree with either preset: grow, prune, and estimate node probabilities."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning.c45.classic_pruning import ErrorBasedPruner, collapse_subtrees
from loandesk.learning.c45.classic_splits import ClassicSplitter
from loandesk.learning.c45.constraints import FeatureConstraints
from loandesk.learning.c45.credit_pruning import compute_shrunk_probabilities, prune_by_likelihood
from loandesk.learning.c45.credit_splits import CreditSplitter
from loandesk.learning.c45.growth import grow_tree
from loandesk.learning.c45.nodes import Node, iterate_preorder
from loandesk.learning.c45.options import TreeOptions
from loandesk.learning.c45.presorted import PresortedFeatures
from loandesk.learning.c45.projection import enforce_constraints
from loandesk.learning.c45.serialization import add_empty_leaves, serialize_tree
from loandesk.learning.c45.summary import summarize_tree
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput
from loandesk.scoring.scorer import Vector
from loandesk.scoring.tree.model import TreeModel

# The fraction of the reported progress that is assigned to growth.
_GROWTH_PROGRESS_FRACTION = 0.8
# `credit` bins a numeric feature at this many quantiles, which is finer than its leaves.
_MAX_BINS = 256


def fit_tree(
    features: Sequence[Column],
    values: Matrix,
    good: NDArray[np.bool_],
    options: TreeOptions,
    progress: Callable[[float], None],
    weights: Vector | None = None,
) -> tuple[TreeModel, dict[str, Any]]:
    """Return the model fitted to `values` (rows, features) and `good` (rows,), and its summary.

    `progress` receives the completed fraction, from 0 to 1. `weights` are sampling weights. Raise
    InvalidInput if the `classic` preset is given weights or a constrained feature.
    """

    def report_growth(fraction: float) -> None:
        progress(_GROWTH_PROGRESS_FRACTION * fraction)

    if options.preset == "classic":
        _validate_classic_inputs(features, weights)
        data = PresortedFeatures(features, values, good, special_as_missing=True)
        root = _build_classic_tree(data, options, report_growth)
        probabilities = _estimate_probabilities(root, options)
    else:
        if weights is not None:
            is_positive = weights > 0
            values, good, weights = values[is_positive], good[is_positive], weights[is_positive]
            # With a mean of 1, the unit of the weights affects neither pruning nor `min_cases`.
            weights = weights / weights.mean()
        data = PresortedFeatures(
            features, values, good, special_as_missing=False, max_bins=_MAX_BINS, weights=weights
        )
        constraints = FeatureConstraints(data, values)
        root = _build_credit_tree(data, constraints, options, report_growth)
        probabilities = _estimate_probabilities(root, options)
        if constraints.is_active:
            probabilities = enforce_constraints(root, probabilities, data, constraints)
    add_empty_leaves(root, probabilities)
    model = serialize_tree(root, probabilities, data)
    summary = summarize_tree(root, model, data)
    progress(1.0)
    return model, summary


def _validate_classic_inputs(features: Sequence[Column], weights: Vector | None) -> None:
    if weights is not None:
        raise InvalidInput.for_field("options", Message("classic_weights_unsupported"))
    for column in features:
        if column.monotonic or column.blank in ("capped", "worst"):
            key, name = "monotonic" if column.monotonic else "blank", truncate(column.name)
            raise InvalidInput.for_field(
                "options", Message("classic_constraint_unsupported", key=key, column=name)
            )


def _estimate_probabilities(root: Node, options: TreeOptions) -> dict[Node, float]:
    if options.laplace:
        return {node: (node.good + 1) / (node.weight + 2) for node in iterate_preorder(root)}
    if options.preset == "classic":
        return {node: node.good_rate for node in iterate_preorder(root)}
    return compute_shrunk_probabilities(root, strength=2.5 * math.sqrt(root.weight))


def _build_classic_tree(
    data: PresortedFeatures, options: TreeOptions, report_progress: Callable[[float], None]
) -> Node:
    splitter = ClassicSplitter(data, options.min_cases or 2, options.criterion or "gain_ratio")
    root = grow_tree(data, splitter, options.max_leaves or math.inf, report_progress)
    collapse_subtrees(root)
    if options.prune:
        ErrorBasedPruner(data, options.confidence).prune_tree(root)
    return root


def _build_credit_tree(
    data: PresortedFeatures,
    constraints: FeatureConstraints,
    options: TreeOptions,
    report_progress: Callable[[float], None],
) -> Node:
    min_cases = options.min_cases or max(1, round(math.sqrt(len(data.good)) / 2))
    max_leaves = options.max_leaves or 64
    splitter = CreditSplitter(data, constraints, min_cases, options.criterion or "gain")
    if not options.prune:
        return grow_tree(data, splitter, max_leaves, report_progress)
    # Growing beyond the limit finds interactions between features that have no main effect.
    root = grow_tree(data, splitter, 2 * max_leaves, report_progress)
    prune_by_likelihood(root, options.confidence, max_leaves)
    return root
