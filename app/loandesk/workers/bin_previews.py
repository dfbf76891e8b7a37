"""The bins of each input in a training preview. Imported only by workers."""

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.learning.bin_edges import find_roundest_number
from loandesk.learning.binning import Binning
from loandesk.schemas.scorecards import Characteristic
from loandesk.scoring.scorecard.model import CardTerm, NumericTerm
from loandesk.scoring.scorer import Vector
from loandesk.workers.preview_types import BinPreview

# An edge with fewer rows on one side could disclose the value of a single loan.
_MIN_SPLIT_ROWS = 5
# The fraction of an interval's rows by which a rounder edge may miss its median.
_SPLIT_TOLERANCE = 0.1


def get_term_binning(column: Column, term: CardTerm) -> Binning:
    if isinstance(term, NumericTerm):
        return Binning(column, edges=term.edges)
    codes = {category: code for code, category in enumerate(column.categories)}
    return Binning(column, groups=[[codes[text] for text in item.categories] for item in term.bins])


def list_bin_previews(
    binning: Binning, values: Vector, characteristic: Characteristic, term: CardTerm | None
) -> list[BinPreview]:
    """Return the ordinary bins of `binning`, and its other bins that have any of `values`."""
    # `characteristic` lists exactly the non-empty bins, in the same order.
    occupied_indices = np.unique(binning.assign_bins(values)).tolist()
    figures = dict(zip(occupied_indices, characteristic["bins"], strict=True))
    points = dict(enumerate(_list_points(term))) if term else {}
    split_edges = dict(enumerate(_find_split_edges(binning, values))) if binning.is_number else {}
    return [
        BinPreview(
            definition,
            row_count=figure["count"] if figure else 0,
            share=figure["share"] if figure else 0.0,
            bad_rate=figure["bad_rate"] if figure else None,
            weight_of_evidence=figure["weight_of_evidence"] if figure else None,
            points=points.get(index),
            split_edge=split_edges.get(index),
        )
        for index, definition in enumerate(binning.define_bins())
        if (figure := figures.get(index)) or index < binning.ordinary_count
    ]


def _list_points(term: CardTerm) -> list[float]:
    """Return the points of `term` in the order of its `Binning`."""
    if isinstance(term, NumericTerm):
        special_points = [item.points for item in term.special_bins]
        return [*term.interval_points, *special_points, term.blank_points]
    return [*(item.points for item in term.bins), term.other_points, term.blank_points]


def _find_split_edges(binning: Binning, values: Vector) -> list[float | None]:
    numbers = np.sort(values[binning.column.find_ordinary(values)])
    return list(map(_find_split_edge, np.split(numbers, numbers.searchsorted(binning.edges))))


def _find_split_edge(numbers: Vector) -> float | None:
    """Return a round edge near the median of the sorted `numbers`, if both sides have enough."""
    count = len(numbers)
    # Each position is the row count below a possible edge.
    positions = np.flatnonzero(np.diff(numbers)) + 1
    positions = positions[np.minimum(positions, count - positions) >= _MIN_SPLIT_ROWS]
    if not len(positions):
        return None
    distances = np.abs(positions - count / 2)
    central = positions[distances <= max(distances.min(), _SPLIT_TOLERANCE * count)]
    return find_roundest_number(float(numbers[central[0] - 1]), float(numbers[central[-1]]))
