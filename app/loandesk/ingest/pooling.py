"""Pooling of rare categories, which could identify a borrower and are too small to learn from."""

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.column_types import TypedColumn
from loandesk.inputs.columns import MAX_UNPOOLED_CATEGORIES, POOLED_CATEGORY, Column
from loandesk.inputs.normalization import normalize_key

MIN_BORROWERS = 5


def pool_rare_categories(
    column: Column, values: NDArray[np.float64], groups: NDArray[np.intp]
) -> TypedColumn:
    """Return `column` with one category for all that occur in under MIN_BORROWERS of `groups`.

    A column of at most MAX_UNPOOLED_CATEGORIES categories is a code list, and is not changed.
    """
    category_count = len(column.categories)
    if category_count <= MAX_UNPOOLED_CATEGORIES and not column.pooled:
        return TypedColumn(column, values)
    is_present = ~np.isnan(values)
    codes = values[is_present].astype(np.intp)
    distinct_pairs = np.unique(groups[is_present] * category_count + codes)
    is_rare = np.bincount(distinct_pairs % category_count, minlength=category_count) < MIN_BORROWERS
    if not is_rare.any():
        return TypedColumn(column, values)
    names = [
        POOLED_CATEGORY if rare or normalize_key(name) == POOLED_CATEGORY else name
        for name, rare in zip(column.categories, is_rare, strict=True)
    ]
    categories = tuple(sorted(set(names), key=normalize_key))
    codes_by_name = {name: code for code, name in enumerate(categories)}
    pooled_values = values.copy()
    pooled_values[is_present] = np.array([codes_by_name[name] for name in names])[codes]
    labels = {name: text for name, text in column.category_labels.items() if name in codes_by_name}
    update = {"categories": categories, "category_labels": labels, "pooled": True}
    return TypedColumn(column.model_copy(update={**update, "open_ended": True}), pooled_values)
