"""Grouping of the rows that are not independent: those of one loan or customer, and copies.

A grouping is an array of shape (rows,), in which related rows have the same non-negative label.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from loandesk.ingest.column_types import ColumnProfile
from loandesk.ingest.identifiers import has_person_names, is_personal_id
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.stored_table import StoredTable
from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import is_customer_id_name, is_quantity_name
from loandesk.inputs.columns import Column, Matrix
from loandesk.inputs.normalization import MISSING_VALUE_KEYS
from loandesk.inputs.row_hashes import hash_rows
from loandesk.messages import Message
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

type Groups = NDArray[np.intp]

# A value in more rows than both limits is a placeholder, such as "0" or a bureau's "no record".
_MAX_GROUP_ROWS = 20
_MAX_GROUP_SHARE = 0.05
# Identical rows are copies if independent columns would produce fewer than this many of them.
_MAX_EXPECTED_MATCHES = 0.1
# They also are if most rows are repeated, in at least this many sets.
_MIN_REPEATED_SETS = 30
# In both cases, at most this share of the sets that chance would give both outcomes may have them.
_MAX_MIXED_RATIO = 0.25


def list_id_columns(table: RawTable, columns: Sequence[Column]) -> list[str]:
    """Return the names of the `columns` that identify a loan or a customer, the role "id" first."""
    decimal_resolver = DecimalResolver(table)
    return [column.name for column in columns if column.role == "id"] + [
        column.name
        for column in columns
        if (column.role == "left_out" or is_customer_id_name(column.name))
        and column.role not in ("id", "target")
        and not column.expression
        and (is_customer_id_name(column.name) or not is_quantity_name(column.name))
        and is_personal_id(
            column.name, table.columns[column.name], ColumnProfile(table, column, decimal_resolver)
        )
    ]


def group_by_identity(table: RawTable, columns: Sequence[Column]) -> Groups:
    """Return the grouping of the rows of `table` that share a value in any id column."""
    if isinstance(table, StoredTable):
        return table.groups
    names = list_id_columns(table, columns)
    keys = [table.columns[name].str.strip_suffix(".0") for name in names]
    # Different people can have one name, so names are used only in the absence of a customer id.
    if not any(map(is_customer_id_name, names)) and (
        name_parts := [
            table.columns[column.name].str.to_lowercase()
            for column in columns
            if not column.expression and has_person_names(column.name, table.columns[column.name])
        ]
    ):
        keys.append(pl.select(pl.concat_str(name_parts)).to_series())
    return group_by_keys(len(table), keys)


def group_by_keys(row_count: int, keys: Sequence[pl.Series]) -> Groups:
    """Return the grouping of the rows that share a non-missing text in any of `keys`."""
    groupings = []
    for texts in keys:
        labels = texts.rank("dense").to_numpy().astype(np.intp)
        is_missing = texts.str.to_lowercase().is_in([*MISSING_VALUE_KEYS, "-"]).to_numpy()
        groupings.append(_split_groups(labels, is_missing | _is_oversized(labels)))
    return _merge_groupings(row_count, groupings)


def group_copies(
    groups: Groups, features: Sequence[Column], values: Matrix, good: NDArray[np.bool_]
) -> Groups:
    """Return `groups`, merged wherever rows of `values` are identical and not so by chance.

    With a few categorical inputs, different borrowers are often identical. Holding those out
    together would validate on unseen combinations only, and understate the model.
    """
    _, first_rows, labels, sizes = np.unique(
        hash_rows(features, values), return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) == len(values):
        return groups
    expected_matches = _estimate_chance_matches(features, values, first_rows)
    is_mixed = np.bincount(labels, good) % sizes != 0
    mixed_chances = 1 - good.mean() ** sizes - (1 - good.mean()) ** sizes

    def share_outcomes(mask: NDArray[np.bool_]) -> bool:
        # Copies have one outcome. Dormant accounts, which are identical too, do not.
        return bool(is_mixed[mask].sum() <= 1 + _MAX_MIXED_RATIO * mixed_chances[mask].sum())

    is_repeated, is_distinctive = sizes > 1, expected_matches < _MAX_EXPECTED_MATCHES
    is_copy = is_repeated & is_distinctive
    # Among many rows that are each unlikely to have a match, a few have one nevertheless.
    expected_count = expected_matches[is_distinctive].sum()
    if is_repeated.sum() >= max(_MIN_REPEATED_SETS, len(sizes) / 2) and share_outcomes(is_repeated):
        is_copy = is_repeated
    elif is_copy.sum() <= expected_count + 4 * np.sqrt(expected_count) or not share_outcomes(
        is_copy
    ):
        return groups
    copies = _split_groups(labels, ~is_copy[labels] | _is_oversized(labels))
    return _merge_groupings(len(values), [groups, copies])


def _estimate_chance_matches(
    features: Sequence[Column], values: Matrix, distinct_rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return how many rows would equal each of `distinct_rows` if the columns were independent."""
    expected_matches = np.full(len(distinct_rows), float(len(values)))
    for column, column_values in zip(features, values.T, strict=True):
        # Frequencies are among distinct rows, so that the copies do not inflate them.
        distinct_values = column_values[distinct_rows]
        _, codes, counts = np.unique(distinct_values, return_inverse=True, return_counts=True)
        # Missing values and zeros occur in many columns at once, so they are no evidence.
        is_empty = np.isnan(distinct_values) | ((distinct_values == 0) & (column.type == "number"))
        expected_matches *= np.where(is_empty, 1, counts[codes] / len(distinct_rows))
    return expected_matches


def build_repeat_warnings(groups: Groups) -> list[ApiWarning]:
    """Return a warning that counts the rows in `groups` of several rows, if there are any."""
    sizes = np.bincount(groups)
    if not len(sizes := sizes[sizes > 1]):
        return []
    message = Message("repeated_rows", row_count=int(sizes.sum()), group_count=len(sizes))
    return [build_warning(message)]


def _is_oversized(labels: Groups) -> NDArray[np.bool_]:
    return np.bincount(labels)[labels] > max(_MAX_GROUP_ROWS, _MAX_GROUP_SHARE * len(labels))


def _split_groups(labels: Groups, mask: NDArray[np.bool_]) -> Groups:
    """Return `labels` with a new, unique label for each row in `mask`."""
    return np.where(mask, labels.max(initial=0) + 1 + np.arange(len(labels)), labels)


def _merge_groupings(row_count: int, groupings: Sequence[Groups]) -> Groups:
    """Return the grouping in which rows are related if a chain of `groupings` relates them."""
    rows = np.arange(row_count)
    sources, targets = [], []
    for labels in groupings:
        _, first_rows, codes = np.unique(labels, return_index=True, return_inverse=True)
        is_repeat = first_rows[codes] != rows
        sources.append(rows[is_repeat])
        targets.append(first_rows[codes[is_repeat]])
    if not (edge_count := sum(map(len, sources))):
        return rows
    edges = np.concatenate(sources), np.concatenate(targets)
    graph = coo_array((np.ones(edge_count, np.int8), edges), shape=(row_count, row_count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)
