"""Coarse classing: the few bins whose steps best approximate a feature's fitted curve."""

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.learning.bin_edges import find_candidate_edges
from loandesk.learning.binning import Binning, list_named_codes
from loandesk.learning.scorecard.selection import CurveFit
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

# A further bin must lower the weighted squared error, which is on the χ² scale, by this much.
_BIN_PENALTY = 0.1
# An interval's minimum row count is this fraction of the rows, within these bounds.
_MIN_BIN_FRACTION = 0.01
_MIN_BIN_ROWS = (1, 30)
# The prior standard deviation of a cell's log-odds around the curve.
_CELL_PRIOR_SD = 0.07
# Bounds the quadratic cost of the segmentation.
_MAX_CELLS = 200


def choose_binning(
    column: Column, values: FloatArray, effects: FloatArray, fit: CurveFit, max_bins: int
) -> Binning:
    """Return at most `max_bins` ordinary bins for `values`, whose curve in `fit` is `effects`."""
    if column.type == "number":
        edges = find_candidate_edges(values[column.find_ordinary(values)])
        fine_binning = Binning(column, edges=edges.tolist())
    else:
        fine_binning = Binning(column, groups=[[code] for code in list_named_codes(column)])
    indices = fine_binning.assign_bins(values)
    row_counts, precisions, sums, residuals = (
        np.bincount(indices, weights, fine_binning.bin_count)[: fine_binning.ordinary_count]
        for weights in (None, fit.variances, fit.variances * effects, fit.residuals)
    )
    # With enough rows, the residuals show steps that the curve smoothed over.
    credibility = precisions / (precisions + _CELL_PRIOR_SD**-2)
    cells = np.array([row_counts, precisions, sums + credibility * residuals], np.float64)
    if column.type == "number":
        min_rows = float(np.clip(_MIN_BIN_FRACTION * len(values), *_MIN_BIN_ROWS))
        starts = _segment_cells(cells, max_bins, min_rows)
        return Binning(column, edges=edges[starts - 1].tolist())

    observed = np.flatnonzero(cells[0])
    order = observed[np.argsort(cells[2, observed] / (cells[1, observed] + 1e-300), kind="stable")]
    groups = np.split(order, _segment_cells(cells[:, order], max_bins, min_rows=1))
    return Binning(
        column,
        groups=[
            sorted(fine_binning.groups[cell][0] for cell in group) for group in groups if len(group)
        ],
    )


def _segment_cells(cells: FloatArray, max_count: int, min_rows: float) -> IndexArray:
    """Return the first cell of each segment but the first, by exact weighted least squares.

    `cells` has three rows: each cell's row count, weight, and weighted sum of log-odds.
    """
    bounds = np.unique(np.linspace(0, cells.shape[1], _MAX_CELLS + 1).round().astype(np.intp))
    totals = np.pad(cells.cumsum(axis=1), ((0, 0), (1, 0)))[:, bounds]
    # Indexed by [start, stop].
    row_counts, weights, sums = totals[:, None, :] - totals[:, :, None]
    gains = np.where(
        row_counts >= min_rows, sums**2 / np.maximum(weights, 1e-12) - _BIN_PENALTY, -np.inf
    )
    best_gains, last_starts = [gains[0]], []
    for _ in range(max_count - 1):
        candidates = best_gains[-1][:, None] + gains
        best_gains.append(candidates.max(axis=0))
        last_starts.append(candidates.argmax(axis=0))
    cut_count = int(np.argmax([gain[-1] for gain in best_gains]))
    stop, starts = len(bounds) - 1, []
    for starts_by_stop in reversed(last_starts[:cut_count]):
        stop = starts_by_stop[stop]
        starts.append(bounds[stop])
    return np.array(starts[::-1], np.intp)
