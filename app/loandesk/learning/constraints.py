"""Resolution of each feature's `monotonic` and `blank` settings before a fit."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.directions import DirectionChoice, choose_direction, estimate_direction
from loandesk.learning.evidence import compute_evidence
from loandesk.learning.parallel import transpose_values
from loandesk.messages import Message, truncate
from loandesk.schemas.errors import build_warning

# With fewer rows of a class, no test has the power to show that a feature is uninformative.
_MIN_CLASS_ROWS_FOR_SELECTION = 50


@dataclass(frozen=True)
class ConstrainedDataset:
    # With the resolved settings, as the version stores them and its scorer reads them.
    dataset: TrainingDataset
    # The learner's input, in which a feature without a direction has one ordinary value.
    learner_dataset: TrainingDataset


def exclude_contradicted_features(dataset: TrainingDataset, spec: DatasetSpec) -> TrainingDataset:
    """Return `dataset` without the unlisted features whose data contradict their names."""
    if spec.features:
        return dataset
    choices = _choose_directions(dataset, spec)
    excluded = {index for index, choice in choices.items() if choice.is_contradicted}
    if not excluded or len(excluded) == len(dataset.features):
        return dataset
    reason, warnings = Message("column_contradicts_name"), list(dataset.warnings)
    for index in sorted(excluded):
        name = dataset.features[index].name
        message = Message("input_contradicts_name", name=truncate(name), reason=reason)
        warnings.append(build_warning(message, name))
    return replace(
        dataset.exclude_features(dict.fromkeys(excluded, reason)), warnings=tuple(warnings)
    )


def resolve_constraints(dataset: TrainingDataset, spec: DatasetSpec) -> ConstrainedDataset:
    """Return `dataset` with the settings that `spec` declares or its own rows imply."""
    choices = _choose_directions(dataset, spec)
    features = [
        _resolve_blank(_resolve_direction(column, spec, choices.get(index)), spec)
        for index, column in enumerate(dataset.features)
    ]
    dataset = dataset.replace_features(features)
    undirected = [index for index, choice in choices.items() if choice.trend is None]
    return ConstrainedDataset(dataset, _mask_ordinary_values(dataset, undirected))


def _choose_directions(dataset: TrainingDataset, spec: DatasetSpec) -> dict[int, DirectionChoice]:
    """Return the choice for each numeric feature whose `monotonic` is `auto`, by index."""
    default = "none" if spec.is_textbook else "auto"
    indices = [
        index
        for index, column in enumerate(dataset.features)
        if column.type == "number"
        and not column.monotonic
        and (spec.get_column_spec(column.name).monotonic or default) == "auto"
    ]
    if not indices:
        return {}
    evidence = compute_evidence(dataset)
    choices = {
        index: choose_direction(dataset.features[index], dataset.values[:, index], evidence[index])
        for index in indices
    }
    undirected = [index for index, choice in choices.items() if choice.trend is None]
    is_small = min(dataset.good.sum(), (~dataset.good).sum()) < _MIN_CLASS_ROWS_FOR_SELECTION
    if is_small or len(undirected) == len(dataset.features):
        choices |= {index: estimate_direction(evidence[index]) for index in undirected}
    # Declared bins ask for an effect, so they need a direction.
    return choices | {
        index: estimate_direction(evidence[index])
        for index in undirected
        if spec.get_column_spec(dataset.features[index].name).bins
    }


def _resolve_direction(column: Column, spec: DatasetSpec, choice: DirectionChoice | None) -> Column:
    if column.type != "number":
        return column
    if choice:
        column, reason = column.model_copy(update={"monotonic": choice.trend}), choice.reason
    elif column.monotonic or spec.get_column_spec(column.name).monotonic:
        reason = Message("setting_declared")
    else:
        reason = Message("setting_textbook_default")
    if column.monotonic == "increasing":
        effect = Message("direction_increasing", reason=reason)
    elif column.monotonic == "decreasing":
        effect = Message("direction_decreasing", reason=reason)
    else:
        effect = reason if choice else Message("direction_unconstrained", reason=reason)
    return column.add_setting_reason("monotonic", effect)


def _resolve_blank(column: Column, spec: DatasetSpec) -> Column:
    if blank := spec.get_column_spec(column.name).blank:
        reason = Message("setting_declared")
    elif spec.is_textbook:
        blank, reason = "learned", Message("setting_textbook_default")
    else:
        blank, reason = "capped", Message("blank_capped_by_default")
    return column.model_copy(update={"blank": blank}).add_setting_reason("blank", reason)


def _mask_ordinary_values(dataset: TrainingDataset, indices: Collection[int]) -> TrainingDataset:
    """Return `dataset` with constant ordinary values at `indices`, so that they get no effect.

    Missing values and special codes remain, since they may be informative.
    """
    if not indices:
        return dataset
    features, values = list(dataset.features), transpose_values(dataset.values).T
    for index in indices:
        column, cells = features[index], values[:, index]
        if len(rows := np.flatnonzero(column.find_ordinary(cells))):
            cells[rows] = np.sort(cells[rows])[(len(rows) - 1) // 2]
        # A constant satisfies either trend. None would admit unconstrained interactions.
        features[index] = column.model_copy(update={"monotonic": "increasing"})
    return replace(dataset.replace_features(features), values=values)
