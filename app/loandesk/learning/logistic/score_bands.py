"""Mean feature contributions of the training rows by score, the reference for principal reasons."""

from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning.parallel import map_in_threads
from loandesk.scoring.additive.lookup import FloatArray, LookupTable, compute_probabilities
from loandesk.scoring.additive.model import LogisticModel, ScoreBand

_BAND_COUNT = 64
# A band is 5% of the rows, with a minimum size so that a small dataset has stable means.
_BAND_FRACTION = 0.05
_MIN_BAND_ROWS = 20
_MAX_SAMPLE_SIZE = 50_000
_THREAD_BLOCK_ROWS = 8192


def compute_score_bands(
    model: LogisticModel, features: Sequence[Column], values: Matrix, row_weights: FloatArray
) -> tuple[ScoreBand, ...]:
    """Return up to 64 bands of the rows in `values`, by ascending minimum probability."""
    stride = 1 + len(values) // _MAX_SAMPLE_SIZE
    values, row_weights = values[::stride], row_weights[::stride]
    row_count, lookup_table = len(values), LookupTable(model, features)
    probabilities, contributions = np.empty(row_count), np.empty(values.shape)

    def evaluate_rows(start: int) -> None:
        rows = slice(start, start + _THREAD_BLOCK_ROWS)
        for block, lookup in lookup_table.iterate_blocks(values[rows]):
            probabilities[rows][block] = compute_probabilities(
                lookup_table.compute_log_odds(lookup)
            )
            contributions[rows][block] = lookup_table.compute_contributions(lookup).T

    map_in_threads(evaluate_rows, range(0, row_count, _THREAD_BLOCK_ROWS), row_count)
    order = np.argsort(probabilities)
    probabilities, contributions = probabilities[order], contributions[order]
    row_weights = row_weights[order]

    band_size = max(round(row_count * _BAND_FRACTION), min(_MIN_BAND_ROWS, row_count // 4), 1)
    # The last band is about the top 1% of the rows.
    starts = np.linspace(0, row_count - max(band_size // 5, 1), _BAND_COUNT).astype(np.intp)
    bands = []
    for min_probability in np.unique(probabilities[starts]):
        start = int(np.searchsorted(probabilities, min_probability))
        # Rows with equal probability are included or excluded together.
        stop = np.searchsorted(
            probabilities, probabilities[min(start + band_size, row_count) - 1], "right"
        )
        means = row_weights[start:stop] @ contributions[start:stop] / row_weights[start:stop].sum()
        bands.append(ScoreBand(probability=min_probability, contributions=means.tolist()))
    return tuple(bands)
