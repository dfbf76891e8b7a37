"""Checks that the parts of an imported artifact are consistent with each other."""

from collections.abc import Sequence
from itertools import pairwise

from loandesk.artifact import ModelArtifact
from loandesk.exchange.model_checks import check_model, is_ascending, require_valid
from loandesk.inputs.columns import POOLED_CATEGORY, Column
from loandesk.inputs.expressions.expression import compile_expression
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import MessageError
from loandesk.monitoring.bins import Bins

_MAX_COLUMNS = 2000
_MAX_NAME_LENGTH = 1000
_MAX_SPECIAL_CODES = 1000
# A bin's index is stored in one byte, and monitoring doubles it.
_MAX_BINS = 127
_MAX_CLASSES = 100
_MAX_COUNT = 2**40


def check_artifact(artifact: ModelArtifact) -> None:
    """Raise `InvalidInput`, naming the first invalid member of `artifact`, if there is one."""
    columns = artifact.columns
    keys = {normalize_key(column.name) for column in columns}
    require_valid(len(keys) == len(columns) <= _MAX_COLUMNS, "columns")
    for index, column in enumerate(columns):
        require_valid(_is_valid_column(column), f"columns.{index}")
        require_valid(_has_valid_sources(column, columns[:index]), f"columns.{index}.expression")
    feature_names = sorted(column.name for column in columns if column.role == "feature")
    require_valid(feature_names and sorted(artifact.features) == feature_names, "features")
    features = artifact.feature_columns
    require_valid(all(column.type in ("number", "category") for column in features), "features")
    require_valid(0 <= artifact.good_rows <= artifact.rows <= _MAX_COUNT, "rows")
    require_valid(0 <= (artifact.weighted_bad_rate or 0) <= 1, "weighted_bad_rate")
    check_model(artifact.model, features)
    classes = artifact.classes
    require_valid(len({item.value for item in classes}) == len(classes) <= _MAX_CLASSES, "classes")
    require_valid(len({item.is_good for item in classes}) != 1, "classes")
    for item in classes:
        check_model(item.model, features)
    _check_baseline(artifact)
    if ranking := artifact.ranking:
        require_valid(
            len(ranking.probabilities) == len(ranking.rows) == len(ranking.bad) > 0
            and _are_sorted_probabilities(ranking.probabilities)
            and all(0 < low <= high for high, low in pairwise([_MAX_COUNT, *ranking.rows]))
            and all(0 <= count <= _MAX_COUNT for count in ranking.bad),
            "ranking",
        )
    if table := artifact.blank_approval_table:
        require_valid(
            _are_sorted_probabilities(table.thresholds)
            and table.thresholds[-1:] == [1]
            and list(map(len, table.shares)) == [len(table.thresholds)] * len(features)
            and all(0 <= share <= 1 for shares in table.shares for share in shares),
            "blank_approval_table",
        )


def _are_sorted_probabilities(numbers: Sequence[float]) -> bool:
    return all(low <= high for low, high in pairwise((0, *numbers, 1)))


def _is_valid_column(column: Column) -> bool:
    return (
        0 < len(column.name) <= _MAX_NAME_LENGTH
        and len(set(column.category_keys)) == len(column.categories)
        and not column.masked_keys
        and not (column.categories and column.type == "number")
        and not ((column.special or column.range) and column.type == "category")
        and (POOLED_CATEGORY in column.categories or not column.pooled)
        and len(column.special) <= _MAX_SPECIAL_CODES
        and is_ascending(sorted(column.special))
        and is_ascending(column.discrete_values)
        and (column.min is None or column.max is None or column.min <= column.max)
        and column.blanks >= 0
        and all(
            each.lowest <= each.median <= each.highest and 0 <= each.small <= each.large
            for each in (column.range, column.search_range)
            if each
        )
    )


def _has_valid_sources(column: Column, previous_columns: Sequence[Column]) -> bool:
    if not column.expression:
        return not column.sources
    try:
        names = compile_expression(column.expression, previous_columns).field_types
    except MessageError:
        return False
    operands = [each for each in previous_columns if each.name in names]
    sources = {name for each in operands for name in each.sources or [each.name]}
    return sources == set(column.sources) and all(each.type for each in operands)


def _check_baseline(artifact: ModelArtifact) -> None:
    baseline, columns = artifact.baseline, artifact.columns_by_name
    require_valid(tuple(bins.name for bins in baseline.inputs) == artifact.features, "baseline")
    require_valid(_are_valid_bins(baseline.score) and not baseline.score.levels, "baseline.score")
    require_valid(len(baseline.groups) <= len(columns), "baseline.groups")
    for bins in baseline.column_bins:
        column = columns.get(bins.name)
        require_valid(column and column.type and _are_valid_bins(bins), "baseline")
        if column and column.type == "category":
            codes = set(range(len(column.categories)))
            require_valid(not bins.edges and codes.issuperset(bins.levels), "baseline")
    if held_out := baseline.held_out:
        require_valid(
            len(held_out.loans) == len(held_out.bad) == len(baseline.score)
            and all(0 <= count <= _MAX_COUNT for count in (*held_out.loans, *held_out.bad))
            and any(held_out.loans)
            and held_out.misfit >= 0,
            "baseline.held_out",
        )


def _are_valid_bins(bins: Bins) -> bool:
    return (
        len(bins.counts) == len(bins) <= _MAX_BINS
        and is_ascending(bins.edges)
        and all(0 <= count <= _MAX_COUNT for count in bins.counts)
    )
