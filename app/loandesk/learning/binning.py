"""A partition of one feature's values into bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loandesk.inputs.columns import POOLED_CATEGORY, Column
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.bin_indices import count_edges_below
from loandesk.messages import Message, summarize_values, truncate
from loandesk.problems import InvalidInput
from loandesk.schemas.scorecards import BinDefinition
from loandesk.scoring.additive.lookup import IndexArray
from loandesk.scoring.scorecard.rows import (
    BLANK_BIN,
    OTHER_BIN,
    define_category_bin,
    define_intervals,
    define_special_bin,
)
from loandesk.scoring.scorer import Vector


@dataclass(frozen=True)
class Binning:
    """The ordinary bins, then one per special code or one for other categories, then the blank."""

    column: Column
    # For a number: the ascending edges of its [low, high) intervals.
    edges: Sequence[float] = ()
    # For a category: the indices into `column.categories` of each bin.
    groups: Sequence[Sequence[int]] = ()
    is_declared: bool = False

    @property
    def is_number(self) -> bool:
        return self.column.type == "number"

    @property
    def ordinary_count(self) -> int:
        return len(self.edges) + 1 if self.is_number else len(self.groups)

    @property
    def bin_count(self) -> int:
        return self.ordinary_count + (len(self.column.special) if self.is_number else 1) + 1

    def assign_bins(self, values: Vector) -> IndexArray:
        """Return the bin index of each of the encoded `values`."""
        is_missing = np.isnan(values)
        if self.is_number:
            # An edge belongs to the interval above it.
            indices = count_edges_below(values, np.nextafter(self.edges, -np.inf)).astype(np.intp)
            for index, code in enumerate(self.column.special, start=self.ordinary_count):
                indices[values == code] = index
        else:
            # The last item is for UNSEEN_CATEGORY, which is −1.
            bins_by_code = np.full(len(self.column.categories) + 1, self.ordinary_count)
            for index, group in enumerate(self.groups):
                bins_by_code[list(group)] = index
            indices = bins_by_code[np.where(is_missing, 0, values).astype(np.intp)]
        indices[is_missing] = self.bin_count - 1
        return indices

    def list_categories(self) -> list[list[str]]:
        return [[self.column.categories[code] for code in group] for group in self.groups]

    def define_bins(self) -> list[BinDefinition]:
        if self.is_number:
            special_bins = [define_special_bin([code]) for code in self.column.special]
            return [*define_intervals(self.edges), *special_bins, BLANK_BIN]
        return [*map(define_category_bin, self.list_categories()), OTHER_BIN, BLANK_BIN]


def list_named_codes(column: Column) -> list[int]:
    """Return the indices of the categories of `column`, without its pool of rare ones."""
    return [
        code
        for code, text in enumerate(column.categories)
        if not (column.pooled and text == POOLED_CATEGORY)
    ]


def get_declared_binning(column: Column, spec: DatasetSpec) -> Binning | None:
    """Return the binning that `spec` declares for `column`, if any."""
    column_spec = spec.get_column_spec(column.name)
    if column_spec.bins is None:
        return None
    if column.type == "number":
        return Binning(column, edges=column_spec.bin_edges, is_declared=True)
    keys = column.category_keys
    codes_by_key = {keys[code]: code for code in list_named_codes(column)}
    groups = column_spec.bin_categories
    texts = (text for group in groups for text in group)
    if unknown := [text for text in texts if normalize_key(text) not in codes_by_key]:
        message = Message(
            "bins_category_unknown", name=truncate(column.name), values=summarize_values(unknown)
        )
        raise InvalidInput.for_field(f"columns.{column.name}.bins", message)
    codes = [[codes_by_key[normalize_key(text)] for text in group] for group in groups]
    return Binning(column, groups=codes, is_declared=True)
