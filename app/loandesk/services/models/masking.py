"""Masking of rare categories in versions that were trained before such categories were pooled.

A stored version is immutable, so it is masked as it is read. Its decisions do not change: the
encoder matches an applicant's value by `Column.masked_keys`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from loandesk.artifact import ModelArtifact
from loandesk.inputs.column_names import is_location_name
from loandesk.inputs.columns import MAX_UNPOOLED_CATEGORIES, Column
from loandesk.inputs.normalization import normalize_key
from loandesk.schemas.models import ModelVersion
from loandesk.scoring.tree.model import TreeModel, TreeNode

# Placeholder by category.
type Placeholders = dict[str, str]

# Such a version has row counts only for its most frequent categories, and none by borrower.
_MIN_UNMASKED_ROWS = 30


def may_have_rare_categories(column_documents: Iterable[Mapping[str, Any]]) -> bool:
    """Return True if any of the stored `column_documents` has many, unpooled categories."""
    return any(
        "pooled" not in column and len(column.get("categories", ())) > MAX_UNPOOLED_CATEGORIES
        for column in column_documents
    )


def parse_stored_artifact(document: Mapping[str, Any]) -> ModelArtifact:
    """Return the stored artifact `document`, with rare categories masked and locations fixed."""
    artifact = ModelArtifact.model_validate(document)
    columns = [
        column.model_copy(update={"changeable": False}) if is_location_name(column.name) else column
        for column in artifact.columns
    ]
    model = artifact.model
    if may_have_rare_categories(document["columns"]):
        columns = [_mask_column(column, artifact) for column in columns]
        if isinstance(model, TreeModel):
            placeholders = {
                old.name: _map_placeholders(old.categories, new)
                for old, new in zip(artifact.columns, columns, strict=True)
            }
            nodes = tuple(
                node
                if node.feature is None
                else _mask_node(node, placeholders[artifact.features[node.feature]])
                for node in model.nodes
            )
            model = model.model_copy(update={"nodes": nodes})
    return artifact.model_copy(update={"columns": tuple(columns), "model": model})


def mask_version(version: ModelVersion, artifact: ModelArtifact) -> None:
    """Replace in `version` each category that is masked in its `artifact`."""
    for report, column in zip(version["columns"], artifact.columns, strict=True):
        if placeholders := _map_placeholders(report["categories"], column):
            _mask_logistic_summary(version["summary"], column.name, placeholders)
            _mask_tree_summary(version["summary"], column.name, report["categories"], placeholders)
            report["categories"] = list(column.categories)


def _mask_column(column: Column, artifact: ModelArtifact) -> Column:
    if len(column.categories) <= MAX_UNPOOLED_CATEGORIES:
        return column
    frequent_codes = {
        int(level)
        for bins in artifact.baseline.column_bins
        if bins.name == column.name
        for level, count in zip(bins.levels, bins.counts[1:], strict=False)
        if count >= _MIN_UNMASKED_ROWS
    }
    masked_keys = {
        code: normalize_key(text)
        for code, text in enumerate(column.categories)
        if code not in frequent_codes
    }
    categories = tuple(
        f"(masked {code + 1})" if code in masked_keys else text
        for code, text in enumerate(column.categories)
    )
    return column.model_copy(update={"categories": categories, "masked_keys": masked_keys})


def _map_placeholders(categories: Iterable[str], masked_column: Column) -> Placeholders:
    pairs = zip(categories, masked_column.categories, strict=True)
    return {text: placeholder for text, placeholder in pairs if text != placeholder}


def _mask_node(node: TreeNode, placeholders: Placeholders) -> TreeNode:
    edges = tuple(
        edge.model_copy(update={"operand": placeholders.get(edge.operand, edge.operand)})
        if isinstance(edge.operand, str)
        else edge
        for edge in node.ways
    )
    return node.model_copy(update={"ways": edges})


def _mask_logistic_summary(summary: dict[str, Any], name: str, placeholders: Placeholders) -> None:
    for parent, key in (
        (summary.get("weights", {}), name),
        (summary.get("terms", {}).get(name, {}), "levels"),
    ):
        if key in parent:
            parent[key] = {placeholders.get(text, text): term for text, term in parent[key].items()}
    for pair in summary.get("pairs", ()):
        for feature, bins in zip(pair["features"], (pair["rows"], pair["columns"]), strict=True):
            for entry in bins:
                if feature == name and "values" in entry:
                    entry["values"] = [placeholders.get(text, text) for text in entry["values"]]


def _mask_tree_summary(
    summary: dict[str, Any], name: str, categories: Iterable[str], placeholders: Placeholders
) -> None:
    if "tree" not in summary:
        return
    # Quotes within a category are not escaped, so only the known categories delimit a literal.
    alternatives = "|".join(map(re.escape, sorted(categories, key=len, reverse=True)))
    literal = re.compile(f'"({alternatives})"')
    condition = re.compile(rf"{re.escape(name)} (?:== |in \()(?:{literal.pattern}(?:, )?)+")

    def mask_condition(match: re.Match[str]) -> str:
        return literal.sub(lambda text: f'"{placeholders.get(text[1], text[1])}"', match[0])

    for entries, key in ((summary["rules"], "when"), (summary["tree"], "test")):
        for entry in entries:
            entry[key] = entry[key] and condition.sub(mask_condition, entry[key])
