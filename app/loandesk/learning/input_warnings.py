"""Warnings about inputs whose effects a fit cannot estimate reliably."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from loandesk.inputs.columns import TrainingDataset
from loandesk.learning.correlations import compute_pairwise_correlations
from loandesk.learning.evidence import compute_ranks, sample_rows
from loandesk.messages import Message, summarize_values, truncate
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

_MIN_DUPLICATE_CORRELATION = 0.95
_MAX_LISTED_NAMES = 10
_MIN_CATEGORY_ROWS = 5
# A category is reported if its single outcome is less probable than this by chance.
_MAX_CHANCE_PROBABILITY = 0.02


def find_duplicate_warnings(dataset: TrainingDataset) -> list[ApiWarning]:
    """Return a warning per group of numeric features whose ranks are almost the same."""
    features = {i: column for i, column in enumerate(dataset.features) if column.type == "number"}
    if len(features) < 2:
        return []
    rows = sample_rows(dataset)
    ranks = [compute_ranks(column, dataset.values[rows, i]) for i, column in features.items()]
    is_duplicate = abs(compute_pairwise_correlations(np.array(ranks))) >= _MIN_DUPLICATE_CORRELATION
    group_count, groups = connected_components(is_duplicate, directed=False)
    all_names = [column.name for column in features.values()]
    warnings = []
    for group in range(group_count):
        names = [all_names[index] for index in np.flatnonzero(groups == group)]
        if len(names) > 1:
            summary = summarize_values(names, max_count=_MAX_LISTED_NAMES)
            message = Message("near_duplicate_inputs", names=summary)
            warnings.append(build_warning(message, names[0]))
    return warnings


def find_single_outcome_warnings(dataset: TrainingDataset) -> list[ApiWarning]:
    """Return a warning per category or 0/1 feature that has values with only one outcome."""
    good_rate, warnings = dataset.good.mean(), []
    for column, values in zip(dataset.features, dataset.values.T, strict=True):
        categories = ("0", "1") if column.discrete_values == (0, 1) else column.categories
        if not categories:
            continue
        is_ordinary = column.find_ordinary(values)
        indices = values[is_ordinary].astype(np.intp)
        counts, good_counts = np.bincount(indices), np.bincount(indices, dataset.good[is_ordinary])
        chance = np.where(good_counts > 0, good_rate, 1 - good_rate) ** counts
        is_reported = (good_counts == 0) | (good_counts == counts)
        is_reported &= (counts >= _MIN_CATEGORY_ROWS) & (chance < _MAX_CHANCE_PROBABILITY)
        if is_reported.any():
            message = Message(
                "single_outcome_category",
                name=truncate(column.name),
                values=summarize_values(categories[i] for i in np.flatnonzero(is_reported)),
                row_count=int(counts[is_reported].sum()),
            )
            warnings.append(build_warning(message, column.name))
    return warnings
