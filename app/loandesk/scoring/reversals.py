"""Detection of numeric inputs whose effect on a fitted model's probability runs backwards."""

from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.inputs.name_semantics import infer_direction
from loandesk.scoring.scorer import Scorer, Vector

_MAX_PROBE_ROWS = 200
_MAX_GRID_SIZE = 48
# Bounds the time of a request that reads the report of a wide model.
_MAX_CELLS = 10_000_000
# A smaller change of probability is not worth a warning.
_MIN_CHANGE = 0.002


def find_reversed_inputs(features: Sequence[Column], scorer: Scorer) -> list[str]:
    """Return the numeric `features` that move the probability both ways, or against their name.

    Each feature is varied over its range in seeded synthetic applicants.
    """
    grids = [_build_grid(column, scorer, index) for index, column in enumerate(features)]
    row_count = min(_MAX_PROBE_ROWS, max(1, _MAX_CELLS // _MAX_GRID_SIZE // len(features) ** 2))
    rng = np.random.default_rng(0)
    probes = np.column_stack([rng.choice(grid, row_count) for grid in grids])
    names = []
    for index, (column, grid) in enumerate(zip(features, grids, strict=True)):
        if column.type != "number" or column.monotonic:
            continue
        values = np.repeat(probes, len(grid), axis=0)
        values[:, index] = np.tile(grid, row_count)
        curves = scorer.predict_probabilities(values).reshape(row_count, len(grid))
        trends = set()
        if (curves - np.minimum.accumulate(curves, axis=1)).max() > _MIN_CHANGE:
            trends.add("increasing")
        if (np.maximum.accumulate(curves, axis=1) - curves).max() > _MIN_CHANGE:
            trends.add("decreasing")
        if trends and (implied := infer_direction(column.name)) and implied.is_unambiguous:
            trends.add(implied.trend)
        if len(trends) > 1:
            names.append(column.name)
    return names


def _build_grid(column: Column, scorer: Scorer, index: int) -> Vector:
    """Return ascending values of feature `index` that cover the model's segments."""
    if not column.range:
        return np.arange(len(column.categories)) + 0.0 if column.categories else np.full(1, np.nan)
    bounds = column.range.lowest, column.range.highest
    grid = np.union1d(scorer.get_breakpoints(index).clip(*bounds), bounds)
    grid = grid[column.find_ordinary(grid)]
    return grid[np.unique(np.linspace(0, len(grid) - 1, _MAX_GRID_SIZE).round().astype(np.intp))]
