"""JSON summaries of a logistic model, with the column names and units of its training data."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from loandesk.inputs.columns import Column
from loandesk.scoring.additive.model import (
    NO_BIN,
    Curve,
    InteractionBins,
    Line,
    LogisticModel,
    Term,
)


def summarize_linear_model(model: LogisticModel, features: Sequence[Column]) -> dict[str, Any]:
    """Return the coefficients of log-odds = intercept + Σ weight·number + Σ level.

    For a missing value or special code, the entry in `set_apart` replaces weight·number.
    """
    intercept = model.intercept
    weights: dict[str, Any] = {}
    special_levels = {}
    for term, column in zip(model.terms, features, strict=True):
        term_intercept = 0.0
        if isinstance(line := term.shape, Line):
            weights[column.name] = line.rise / line.scale
            term_intercept = line.height - weights[column.name] * line.centre
            intercept += term_intercept
        else:
            weights[column.name] = _summarize_categories(term, column)
        if levels := _summarize_special_levels(term, column, term_intercept):
            special_levels[column.name] = levels
    return {
        "shape": "linear",
        "intercept": intercept,
        "weights": weights,
        "set_apart": special_levels,
    }


def summarize_spline_model(model: LogisticModel, features: Sequence[Column]) -> dict[str, Any]:
    """Return the components of log-odds = intercept + Σ terms + Σ pairs."""
    terms = {}
    for term, column in zip(model.terms, features, strict=True):
        shape: dict[str, Any] = (
            {"knots": list(term.shape.knots), "log_odds": list(term.shape.heights)}
            if isinstance(term.shape, Curve)
            else {"levels": _summarize_categories(term, column)}
        )
        terms[column.name] = shape | _summarize_special_levels(term, column)
    bins = {
        index: _summarize_bins(term.bins, column)
        for index, (term, column) in enumerate(zip(model.terms, features, strict=True))
        if term.bins
    }
    pairs = [
        {
            "features": [features[pair.first].name, features[pair.second].name],
            "rows": [bins[pair.first][row] for row in range(len(pair.table))],
            "columns": [bins[pair.second][index] for index in range(len(pair.table[0]))],
            "log_odds": [list(row) for row in pair.table],
        }
        for pair in model.pairs
    ]
    return {"shape": "curves", "intercept": model.intercept, "terms": terms, "pairs": pairs}


def _summarize_categories(term: Term, column: Column) -> dict[str, float]:
    return dict(zip(column.categories, term.levels, strict=True))


def _summarize_special_levels(term: Term, column: Column, offset: float = 0.0) -> dict[str, Any]:
    levels: dict[str, Any] = (
        {"blank": term.blank - offset} if column.blanks or column.blank == "worst" else {}
    )
    if term.shape and column.special:
        levels["special"] = [
            {"value": code, "log_odds": level - offset}
            for code, level in zip(column.special, term.levels, strict=True)
        ]
    return levels


def _summarize_bins(bins: InteractionBins, column: Column) -> dict[int, dict[str, Any]]:
    """Return each bin by index: an interval (`over`, `up_to`], or a list of `values`."""
    declared_levels: Sequence[float | str] = (
        column.special if column.type == "number" else column.categories
    )
    summaries: dict[int, dict[str, Any]] = {}
    for value, index in zip((*declared_levels, None), (*bins.levels, bins.blank), strict=True):
        summaries.setdefault(index, {"values": []})["values"].append(value)
    if bins.average != NO_BIN:
        summaries.setdefault(bins.average, {"values": []})["average"] = True
    for index, (lower_edge, upper_edge) in enumerate(pairwise((None, *bins.edges, None))):
        summaries.setdefault(index, {"over": lower_edge, "up_to": upper_edge})
    return summaries
