"""The sampling weights of a dataset, from a column or from the population's bad rate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.column_types import ColumnProfile
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import is_weight_name
from loandesk.inputs.columns import Column
from loandesk.inputs.spec import DatasetSpec
from loandesk.inputs.weights import Weights
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

# Within these bounds, sums of squared weights neither overflow nor underflow.
_MIN_WEIGHT, _MAX_WEIGHT = 1e-12, 1e12


def resolve_weights(
    rows: RawTable,
    columns: Sequence[Column],
    good: NDArray[np.bool_],
    spec: DatasetSpec,
    decimal_resolver: DecimalResolver,
) -> tuple[Weights | None, list[ApiWarning]]:
    """Return the weights that `spec` declares, or None and a warning per unused weight column.

    Raise `InvalidInput` if `spec` says nothing of a column that appears to hold weights.
    """
    if spec.population_bad_rate:
        return _compute_class_weights(good, spec.population_bad_rate), []
    if name := next((column.name for column in columns if column.role == "weight"), None):
        return _parse_weight_column(rows, name, decimal_resolver), []
    warnings = []
    for column in columns:
        name = truncate(column.name)
        if column.reason_code == "column_weight_name":
            raise InvalidInput.for_field(column.name, Message("weight_undeclared", name=name))
        is_declined = column.reason_code in ("column_excluded", "column_not_in_features")
        if is_declined and is_weight_name(column.name):
            warnings.append(build_warning(Message("weight_column_unused", name=name), column.name))
    return None, warnings


def _parse_weight_column(rows: RawTable, name: str, decimal_resolver: DecimalResolver) -> Weights:
    """Return the numbers in column `name`. Raise `InvalidInput` unless all are positive."""
    column = Column(name=name, role="weight", type="number")
    weights = ColumnProfile(rows, column, decimal_resolver).convert().values
    if (is_invalid := ~((weights >= _MIN_WEIGHT) & (weights <= _MAX_WEIGHT))).any():
        cells = rows.cite_cells(name, is_invalid)
        raise InvalidInput.for_field(name, Message("weight_cells_invalid", cells=cells))
    return weights


def _compute_class_weights(good: NDArray[np.bool_], population_bad_rate: float) -> Weights:
    """Return weights with mean 1, under which the bad rate of `good` is `population_bad_rate`."""
    good_rate = good.mean()
    return np.where(
        good, (1 - population_bad_rate) / good_rate, population_bad_rate / (1 - good_rate)
    )
