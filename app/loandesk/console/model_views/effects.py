"""Each input's direction and weight, in one form for every kind of model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from loandesk.inputs.columns import Column
from loandesk.schemas.validation import Validation

type Direction = Literal[
    "increasing",
    "decreasing",
    "mostly_increasing",
    "mostly_decreasing",
    "mixed",
    "flat",
    "category",
    "unused",
]
type WeightBasis = Literal["auc_loss", "points_spread", "gain"]

# A smaller change is rounding error.
_MIN_CHANGE = 1e-6
# A direction holds mostly if the changes against it are under this fraction of those along it.
_MAX_MINOR_REVERSAL = 0.15


@dataclass(frozen=True)
class InputEffect:
    column: Column
    # Of the score, as the value rises.
    direction: Direction
    # In the unit of the view's `weight_basis`.
    magnitude: float
    # The categories from the best to the worst.
    ranked_categories: Sequence[str] = ()
    # What a blank adds. None for a tree, and if the book has no blanks.
    blank_points: float | None = None
    # For a tree: the mean change of probability where a blank is tested.
    blank_probability_change: float | None = None


class InputRanking(NamedTuple):
    basis: WeightBasis
    # Each effect with its fraction of the total weight, by descending weight.
    items: list[tuple[InputEffect, float]]


def classify_changes(changes: Iterable[float]) -> Direction:
    """Return the direction of a score that has `changes` as the value rises."""
    changes = [change for change in changes if abs(change) > _MIN_CHANGE]
    rise, fall = (sum(max(sign * change, 0) for change in changes) for sign in (1, -1))
    if fall < _MAX_MINOR_REVERSAL * rise:
        return "mostly_increasing" if fall else "increasing"
    if rise < _MAX_MINOR_REVERSAL * fall:
        return "mostly_decreasing" if rise else "decreasing"
    return "mixed" if changes else "flat"


def rank_categories(scores: Mapping[str, float]) -> list[str]:
    return sorted(scores, key=lambda category: -scores[category])


def rank_inputs(
    effects: Sequence[InputEffect], basis: WeightBasis, validation: Validation | None = None
) -> InputRanking:
    """Weight `effects` by the importance in `validation`, or else by their own magnitudes."""
    weights = [effect.magnitude for effect in effects]
    # The range of points depends on a few extreme values, so importance is the better measure.
    # A tree keeps its gain, since the trees of the validation folds split on other inputs.
    if validation and basis == "points_spread":
        losses = {item["feature"]: max(item["auc_loss"], 0) for item in validation["importance"]}
        if any(losses.values()):
            basis, weights = "auc_loss", [losses.get(item.column.name, 0) for item in effects]
    total = sum(weights) or 1
    items = [(effect, weight / total) for effect, weight in zip(effects, weights, strict=True)]
    return InputRanking(basis, sorted(items, key=lambda item: -item[1]))
