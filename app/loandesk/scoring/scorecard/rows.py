"""A scorecard as the rows of a table, for its summary."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from loandesk.inputs.columns import Column
from loandesk.schemas.scorecards import BinDefinition, CardRow
from loandesk.scoring.reasons import narrow_to_int
from loandesk.scoring.scorecard.model import CardTerm, NumericTerm, ScorecardModel

BLANK_BIN = BinDefinition(bin="(blank)", kind="blank")
OTHER_BIN = BinDefinition(bin="(any other)", kind="other")


def define_intervals(edges: Sequence[float]) -> list[BinDefinition]:
    """Return the [low, high) bins that the ascending `edges` delimit."""
    return [
        BinDefinition(
            bin=f"[{narrow_to_int(low)}, {narrow_to_int(high)})",
            kind="interval",
            low=low if math.isfinite(low) else None,
            high=high if math.isfinite(high) else None,
        )
        for low, high in pairwise((-math.inf, *edges, math.inf))
    ]


def define_category_bin(categories: Sequence[str]) -> BinDefinition:
    return BinDefinition(bin=", ".join(categories), kind="categories", values=list(categories))


def define_special_bin(codes: Sequence[float]) -> BinDefinition:
    text = ", ".join(str(narrow_to_int(code)) for code in codes)
    return BinDefinition(bin=text, kind="special", values=list(codes))


def list_card_rows(card: ScorecardModel, features: Sequence[Column]) -> list[CardRow]:
    return [
        {"feature": column.name, **definition, "points": narrow_to_int(points)}
        for term, column in zip(card.terms, features, strict=True)
        for definition, points in _iterate_bins(term)
    ]


def summarize_card(card: ScorecardModel, features: Sequence[Column]) -> dict[str, Any]:
    """Return the JSON `summary` of a version whose model is `card`."""
    return {
        "base_points": narrow_to_int(card.base_points),
        "scale": card.scale.model_dump(),
        "card": list_card_rows(card, features),
    }


def _iterate_bins(term: CardTerm) -> Iterator[tuple[BinDefinition, float]]:
    if isinstance(term, NumericTerm):
        yield from zip(define_intervals(term.edges), term.interval_points, strict=True)
        yield from ((define_special_bin(item.codes), item.points) for item in term.special_bins)
    else:
        yield from ((define_category_bin(item.categories), item.points) for item in term.bins)
        yield OTHER_BIN, term.other_points
    yield BLANK_BIN, term.blank_points
