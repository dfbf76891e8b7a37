"""Weighted isotonic regression on a directed graph, by recursive minimum cuts (Hochbaum, 2001)."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from loandesk.learning.c45.presorted import Indices
from loandesk.scoring.scorer import Vector

# SciPy's capacities are 32-bit integers. The finite ones of a network are scaled to this sum.
_TOTAL_CAPACITY = 1 << 29
_INFINITE_CAPACITY = (1 << 30) - 1


def fit_isotonic(targets: Vector, weights: Vector, pairs: Indices) -> Vector:
    """Return the least-squares fit to `targets` with fit[a] <= fit[b] for each (a, b) in `pairs`.

    `pairs` has shape (pairs, 2), without duplicates. Each block is divided at its mean, which then
    bounds both parts. The inequalities therefore hold exactly, and pooled values are identical.
    """
    fitted = np.empty(len(targets))
    stack = [(np.arange(len(targets)), pairs, -np.inf, np.inf)]
    while stack:
        members, block_pairs, lower_bound, upper_bound = stack.pop()
        block_targets, block_weights = targets[members], weights[members]
        if (block_targets[block_pairs[:, 0]] <= block_targets[block_pairs[:, 1]]).all():
            fitted[members] = block_targets.clip(lower_bound, upper_bound)
            continue
        mean = float(np.average(block_targets, weights=block_weights))
        is_upper = _find_maximum_closure(block_weights * (block_targets - mean), block_pairs)
        mean = min(max(mean, lower_bound), upper_bound)
        if is_upper.all() or not is_upper.any():
            fitted[members] = mean
            continue
        for is_member, bounds in (
            (is_upper, (mean, upper_bound)),
            (~is_upper, (lower_bound, mean)),
        ):
            inner_pairs = block_pairs[is_member[block_pairs].all(axis=1)]
            stack.append((members[is_member], (is_member.cumsum() - 1)[inner_pairs], *bounds))
    return fitted


def _find_maximum_closure(gains: Vector, pairs: Indices) -> NDArray[np.bool_]:
    """Return the mask with the largest sum of `gains` that includes b if it includes a."""
    count = len(gains)
    source, sink, vertices = count, count + 1, np.arange(count)
    capacities = np.append(
        np.abs(gains) / np.abs(gains).sum() * _TOTAL_CAPACITY,
        np.full(len(pairs), _INFINITE_CAPACITY),
    )
    tails = np.append(np.where(gains > 0, source, vertices), pairs[:, 0])
    heads = np.append(np.where(gains > 0, vertices, sink), pairs[:, 1])
    network = csr_array((capacities.astype(np.int32), (tails, heads)), shape=(count + 2, count + 2))
    residual_network = (network - maximum_flow(network, source, sink).flow) > 0
    is_reachable = np.zeros(count + 2, np.bool_)
    is_reachable[breadth_first_order(residual_network, source, return_predecessors=False)] = True
    return is_reachable[:count]
