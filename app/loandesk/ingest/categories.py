"""Categorical encoding of a column."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.inputs.normalization import clean_text, normalize_key


@dataclass(frozen=True)
class Categories:
    # The most frequent spelling of each category, in the order of `keys`.
    names: tuple[str, ...]
    keys: tuple[str, ...]
    counts: tuple[int, ...]
    # Shape (rows,): the index into `names`, or NaN for a missing value.
    codes: NDArray[np.float64]

    @classmethod
    def from_cells(cls, cells: pl.Series, missing_keys: Collection[str]) -> Categories:
        """Return the categories of `cells`, grouped by normalized key, without `missing_keys`."""
        value_counts = cells.rename("text").value_counts()
        texts = value_counts["text"].to_list()
        text_keys = [normalize_key(text) for text in texts]
        counts: Counter[str] = Counter()
        spellings: dict[str, dict[str, int]] = defaultdict(dict)
        for text, key, count in zip(texts, text_keys, value_counts["count"].to_list(), strict=True):
            if key not in missing_keys:
                counts[key] += count
                spelling = clean_text(text)
                spellings[key][spelling] = spellings[key].get(spelling, 0) + count
        keys = sorted(counts)
        codes_by_key = {key: float(index) for index, key in enumerate(keys)}
        codes = pl.Series([codes_by_key.get(key, np.nan) for key in text_keys], dtype=pl.Float64)
        return cls(
            tuple(_select_most_frequent(spellings[key]) for key in keys),
            tuple(keys),
            tuple(counts[key] for key in keys),
            cells.replace_strict(value_counts["text"], codes).to_numpy(),
        )

    @property
    def singleton_count(self) -> int:
        return self.counts.count(1)


def _select_most_frequent(spellings: dict[str, int]) -> str:
    # Ties are broken by the text, so the result is independent of row order.
    return min(spellings, key=lambda text: (-spellings[text], len(text), text))
