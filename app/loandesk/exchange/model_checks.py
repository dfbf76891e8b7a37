"""Structural checks of an imported model: every index, shape and magnitude that scoring uses."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

from loandesk.inputs.columns import Column
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.model import (
    MAX_MAGNITUDE,
    NO_BIN,
    Curve,
    Line,
    LogisticModel,
    ScoreBand,
    Term,
)
from loandesk.scoring.kinds import FittedModel
from loandesk.scoring.scorecard.model import NumericTerm, ScorecardModel
from loandesk.scoring.tree.model import TreeEdge, TreeModel, TreeNode

_MAX_LOG_ODDS = 1e12
# These bound the padded arrays of a `LookupTable`.
_MAX_EDGES = 5000
_MAX_TABLE_CELLS = 10_000_000


def require_valid(is_valid: object, path: str) -> None:
    """Raise `InvalidInput` for the member at `path` of the document, unless `is_valid`."""
    if not is_valid:
        raise InvalidInput.for_field("data", Message("import_member_invalid", path=truncate(path)))


def is_ascending(numbers: Sequence[float]) -> bool:
    """Return whether `numbers` are strictly ascending, and few and small enough to compute with."""
    bounded = (-2 * MAX_MAGNITUDE, *numbers, 2 * MAX_MAGNITUDE)
    return len(numbers) <= _MAX_EDGES and all(low < high for low, high in pairwise(bounded))


def check_model(model: FittedModel, features: Sequence[Column]) -> None:
    MODEL_CHECKS[type(model)](model, features)


def _are_log_odds(numbers: Iterable[float]) -> bool:
    return all(abs(number) <= _MAX_LOG_ODDS for number in numbers)


def _check_bands(bands: Sequence[ScoreBand], feature_count: int) -> None:
    probabilities = [0, *(band.probability for band in bands), 1]
    require_valid(
        len(bands) <= _MAX_EDGES and probabilities == sorted(probabilities), "model.bands"
    )
    for band in bands:
        is_valid = len(band.contributions) == feature_count and _are_log_odds(band.contributions)
        require_valid(is_valid, "model.bands")


def _check_additive(model: LogisticModel, features: Sequence[Column]) -> None:
    require_valid(_are_log_odds([model.intercept]), "model.intercept")
    require_valid(len(model.terms) == len(features), "model.terms")
    _check_bands(model.bands, len(features))
    for index, (term, column) in enumerate(zip(model.terms, features, strict=True)):
        require_valid(_is_valid_term(term, column), f"model.terms.{index}")
    bin_counts: dict[int, int] = {}
    for index, pair in enumerate(model.pairs):
        path, table = f"model.pairs.{index}", pair.table
        require_valid(table and len(set(map(len, table))) == 1 and pair.first != pair.second, path)
        require_valid(_are_log_odds(chain.from_iterable(table)), path)
        for feature, bin_count in ((pair.first, len(table)), (pair.second, len(table[0]))):
            require_valid(0 <= feature < len(features) and model.terms[feature].bins, path)
            require_valid(bin_counts.setdefault(feature, bin_count) == bin_count, path)
    max_bin_count = max(bin_counts.values(), default=0)
    require_valid(len(model.pairs) * max_bin_count**2 <= _MAX_TABLE_CELLS, "model.pairs")
    for index, term in enumerate(model.terms):
        if bins := term.bins:
            indices = [*bins.levels, bins.blank, bins.average]
            indices += [len(bins.edges)] if term.shape else []
            require_valid(
                len(bins.levels) == len(term.levels)
                and is_ascending(bins.edges)
                and all(NO_BIN <= each < bin_counts.get(index, 0) for each in indices),
                f"model.terms.{index}.bins",
            )


def _is_valid_term(term: Term, column: Column) -> bool:
    effects, is_valid = [*term.levels, term.blank], column.type == "number"
    match shape := term.shape:
        case Curve():
            effects += shape.heights
            is_valid &= len(shape.knots) == len(shape.heights) > 0 and is_ascending(shape.knots)
        case Line():
            effects += shape.height, shape.rise
            is_valid &= 0 < shape.scale <= MAX_MAGNITUDE and abs(shape.centre) <= MAX_MAGNITUDE
        case None:
            is_valid = column.type == "category"
    level_count = len(column.special if shape else column.categories)
    return is_valid and len(term.levels) == level_count and _are_log_odds(effects)


def _check_tree(model: TreeModel, features: Sequence[Column]) -> None:
    parent_counts: Counter[int] = Counter()
    operands: list[set[float | str]] = [
        {*column.special, *column.categories} for column in features
    ]
    for index, node in enumerate(model.nodes):
        path, children = f"model.nodes.{index}", {edge.child for edge in node.ways}
        require_valid(0 <= node.probability <= 1 and 0 <= node.cases <= MAX_MAGNITUDE, path)
        require_valid(all(index < child < len(model.nodes) for child in children), path)
        require_valid(node.default_child in (None, *children), path)
        parent_counts.update(children)
        if node.feature is None:
            require_valid(not node.ways, path)
        else:
            require_valid(0 <= node.feature < len(features), path)
            require_valid(
                _is_valid_split(node, features[node.feature], operands[node.feature]), path
            )
    require_valid(sorted(parent_counts.elements()) == [*range(1, len(model.nodes))], "model.nodes")
    require_valid(model.nodes, "model.nodes")


def _is_valid_split(node: TreeNode, column: Column, operands: set[float | str]) -> bool:
    def is_valid_edge(edge: TreeEdge) -> bool:
        if edge.operator in ("<=", ">"):
            return column.type == "number" and isinstance(edge.operand, float)
        return edge.operand in operands if edge.operator == "==" else edge.operand is None

    thresholds = {edge.operand for edge in node.ways if edge.operator in ("<=", ">")}
    return (
        all(is_valid_edge(edge) and 0 <= edge.cases <= MAX_MAGNITUDE for edge in node.ways)
        and any(edge.cases for edge in node.ways)
        and len(thresholds) <= 1
        and len({(edge.operator, edge.operand) for edge in node.ways}) == len(node.ways)
    )


def _check_scorecard(card: ScorecardModel, features: Sequence[Column]) -> None:
    require_valid(len(card.terms) == len(features), "model.terms")
    require_valid(card.scale.double >= 1e-6, "model.scale")
    _check_bands(card.bands, len(features))
    for index, (term, column) in enumerate(zip(card.terms, features, strict=True)):
        listed: list[float | str]
        if isinstance(term, NumericTerm):
            require_valid(is_ascending(term.edges), f"model.terms.{index}.edges")
            listed = [code for item in term.special_bins for code in item.codes]
        else:
            listed = [category for item in term.bins for category in item.categories]
        require_valid(
            term.type == column.type
            and len(set(listed)) == len(listed)
            and set(listed) <= {*column.special, *column.categories},
            f"model.terms.{index}",
        )


# One entry per member of FittedModel.
MODEL_CHECKS: Mapping[type, Callable[[Any, Sequence[Column]], None]] = {
    TreeModel: _check_tree,
    LogisticModel: _check_additive,
    ScorecardModel: _check_scorecard,
}
