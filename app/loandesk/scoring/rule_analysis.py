"""How often a rule matches given applicants, and whether it can match any."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from loandesk.inputs.columns import Column, Row
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.expressions.expression import Expression
from loandesk.inputs.expressions.nodes import Call, FieldReference
from loandesk.inputs.recorded import ConversionFailure, RecordedApplicantConverter
from loandesk.schemas.common import Value
from loandesk.schemas.models import RuleCounts
from loandesk.scoring.rules import BoundRule

_MAX_PROBE_ROWS = 20_000
# No applicant can send NUL, so this stands for every text that a rule does not name.
_OTHER_TEXT = "\0other"


class RuleCounter:
    """Counts the results of `rule`, bound to `columns`, on the applicants that have its fields."""

    def __init__(self, rule: BoundRule, columns: Sequence[Column]) -> None:
        self._rule = rule
        self._derived_inputs = DerivedInputs(columns, (column.name for column in rule.columns))
        raw_columns = self._derived_inputs.list_raw_columns(rule.columns)
        self._converter = RecordedApplicantConverter(raw_columns)
        self.counts: RuleCounts = {"applicants": 0, "matched": 0, "unchecked": 0}

    def add_applicants(self, applicants: Sequence[Row], recorded_by: Sequence[Column]) -> None:
        """Count `applicants`, whose values were read by the numeric columns `recorded_by`."""
        converted = self._converter.convert(applicants, recorded_by)
        valid_rows = [row for row in converted if not isinstance(row, ConversionFailure)]
        rows = self._derived_inputs.extend_rows(valid_rows)
        fields = {column.name: [row[column.name] for row in rows] for column in self._rule.columns}
        results = self._rule.condition.evaluate(fields, len(rows))
        self.counts["applicants"] += len(rows)
        self.counts["matched"] += int((results == 1).sum())
        self.counts["unchecked"] += int(np.isnan(results).sum())


def is_unsatisfiable(rule: BoundRule) -> bool:
    """Return True if no valid applicant can match `rule`; False if one can or it is undecided.

    A condition that only compares fields with constants is constant between those constants, so
    one value from each interval covers every applicant.
    """
    if isinstance(rule.condition, Expression) and _has_other_operations(rule, rule.condition):
        return False
    domains = [_list_probe_values(rule, column) for column in rule.columns]
    row_count = math.prod(map(len, domains))
    if row_count > _MAX_PROBE_ROWS:
        return False
    probe_columns = zip(*product(*domains), strict=True)
    fields = {c.name: values for c, values in zip(rule.columns, probe_columns, strict=True)}
    return not (rule.condition.evaluate(fields, row_count) == 1).any()


def _has_other_operations(rule: BoundRule, expression: Expression) -> bool:
    """Return whether a field is read other than as a flag, by IS NULL, or against a constant."""
    if "date" in expression.field_types.values():
        return True
    nodes = list(expression.iterate_nodes())
    operands = [
        node.arguments[0]
        for node in nodes
        if isinstance(node, Call) and node.operation == "IS NULL"
    ]
    reference_count, null_test_count = (
        sum(isinstance(node, FieldReference) and node.type != "boolean" for node in group)
        for group in (nodes, operands)
    )
    return reference_count > null_test_count + len(rule.comparisons)


def _list_probe_values(rule: BoundRule, column: Column) -> list[Value]:
    comparisons = [each for each in rule.comparisons if each.column.name == column.name]
    operands = [operand for comparison in comparisons for operand in comparison.operands]
    if column.type != "number":
        flags = [key for comparison in comparisons for key in comparison.boolean_domain]
        return [None, *{_OTHER_TEXT, "true", "false", *flags, *map(str, operands)}]
    bounds = [bound for bound in (column.min, column.max) if bound is not None]
    points = sorted({0.0, 1.0, *map(float, operands), *bounds, *column.special})
    midpoints = [low / 2 + high / 2 for low, high in pairwise(points)]
    lower = -math.inf if column.min is None else column.min
    upper = math.inf if column.max is None else column.max
    numbers = 2 * points[0] - 1, *points, *midpoints, 2 * points[-1] + 1
    return [None, *(n for n in numbers if lower <= n <= upper or n in column.special)]
