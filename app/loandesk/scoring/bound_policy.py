"""`BoundPolicy`: the rules, ranges and limits of a policy, applied to the score's decisions."""

from collections.abc import Iterator, Sequence

import numpy as np

from loandesk.columnar import IndexArray, Mask, convert_to_array
from loandesk.inputs.columns import Column, Matrix
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.expressions.expression import FieldColumns
from loandesk.inputs.expressions.operations import ValueArray, is_null
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, suggest_name
from loandesk.problems import InvalidInput
from loandesk.schemas.common import Value
from loandesk.scoring.field_ranges import FieldRange, resolve_field_range
from loandesk.scoring.findings import Finding, FindingKind, list_findings
from loandesk.scoring.grades import GradeTable
from loandesk.scoring.policy import DECLINE, REFER, Policy
from loandesk.scoring.policy_binding import PolicyBinder
from loandesk.scoring.rules import FieldComparison


class BoundPolicy:
    def __init__(
        self, policy: Policy, columns: Sequence[Column], features: Sequence[Column]
    ) -> None:
        """Bind `policy` to a version's `columns` and `features`, or raise `InvalidInput`."""
        binder = PolicyBinder(columns)
        self._is_first_revision = policy.revision == 1
        self.rules = binder.bind_rules(policy.rules)
        # Each has the shape (rules, 1).
        self._declines = np.array([r.rule.decision == "decline" for r in self.rules], bool)[:, None]
        self._overrides_decline = np.array(
            [self._is_first_revision or rule.rule.overrides_decline for rule in self.rules], bool
        )[:, None]
        self.grades = GradeTable(policy, binder)
        read_columns = [column for rule in self.rules for column in rule.columns]
        self.columns = list({c.name: c for c in (*read_columns, *self.grades.columns)}.values())
        self._feature_indices = {
            column.name: index for index, column in enumerate(features) if column.type == "number"
        }
        self.derived_inputs = DerivedInputs(
            columns, (c.name for c in self.columns if c.name not in self._feature_indices)
        )
        self.ranges = [] if self._is_first_revision else self._resolve_ranges(policy)
        # An expression would pass a flag of 1 under `listed = 'Y'`, unlike a comparison rule.
        self._yes_no_comparisons = [
            comparison
            for rule in self.rules
            for comparison in rule.comparisons
            if rule.rule.when and comparison.boolean_domain
        ]

    def get_comparisons(self, name: str) -> list[FieldComparison]:
        """Return the rules' comparisons of the field `name` with constants."""
        return [
            each for rule in self.rules for each in rule.comparisons if each.column.name == name
        ]

    def is_read_by_expression(self, name: str) -> bool:
        """Return whether a rule's `when`, or the check of a limit, reads the field `name`."""
        columns = [column for rule in self.rules if rule.rule.when for column in rule.columns]
        return any(column.name == name for column in (*columns, *self.grades.columns))

    def _resolve_ranges(self, policy: Policy) -> list[FieldRange]:
        numbers = {normalize_key(c.name): c for c in self.columns if c.type == "number"}
        for name in policy.fields:
            if normalize_key(name) not in numbers:
                suggestion = suggest_name(name, (column.name for column in numbers.values()))
                message = Message("bounded_field_not_read", field=name, suggestion=suggestion)
                raise InvalidInput.for_field(f"fields.{name}", message)
        return [
            resolve_field_range(column, self.get_comparisons(column.name), bounds)
            for column in numbers.values()
            if (bounds := policy.get_bounds(column.name))
            or column.name not in self._feature_indices
        ]

    def resolve_fields(self, raw_fields: FieldColumns, values: Matrix) -> FieldColumns:
        """Return the policy's fields by column. Numeric features come from `values`."""
        derived = self.derived_inputs.evaluate_fields(raw_fields, len(values))
        fields: dict[str, Sequence[Value] | ValueArray] = {}
        for column in self.columns:
            name = column.name
            if name in self._feature_indices:
                fields[name] = values[:, self._feature_indices[name]]
            else:
                cells = derived[name] if name in derived else raw_fields[name]
                fields[name] = convert_to_array(cells) if column.type == "number" else cells
        return fields

    def override_decisions(
        self,
        decisions: IndexArray,
        fields: FieldColumns,
        grade_indices: IndexArray,
        is_unscorable: Mask,
    ) -> list[Finding]:
        """Change the score's `decisions` in place, and return the findings, principal ones first.

        A row that `is_unscorable` has no valid score, so its grade's limit is not applied.
        """
        row_count = len(decisions)
        is_over_limit, unchecked_limits = self.grades.check_limits(fields, grade_indices)
        is_over_limit &= ~is_unscorable
        results = np.array([rule.condition.evaluate(fields, row_count) for rule in self.rules])
        results = results.reshape(len(self.rules), row_count)
        is_matched = results == 1
        is_declined = is_over_limit | (is_matched & self._declines).any(axis=0)
        may_refer = ~is_declined & ((decisions != DECLINE) | self._overrides_decline)
        # NaN is non-zero, so these are the rules that matched or could not be evaluated.
        refers = (results != 0) & may_refer
        decisions[refers.any(axis=0)] = REFER
        decisions[is_declined] = DECLINE

        is_applied = is_matched & (self._declines | may_refer)
        findings = list_findings(FindingKind.MATCHED_RULE, self.rules, is_applied)
        if (amount_column := self.grades.amount_column) and np.count_nonzero(is_over_limit):
            findings.append(Finding(FindingKind.OVER_LIMIT, amount_column, is_over_limit))
        is_unchecked = refers & ~is_matched
        if np.count_nonzero(is_unchecked):
            for rule, mask in zip(self.rules, is_unchecked, strict=True):
                findings += _attribute_to_blank_columns(mask, rule.columns, fields)

        is_undeclined = decisions != DECLINE
        for kind, column, mask in self._find_unverified_rows(fields, unchecked_limits, row_count):
            if np.count_nonzero(mask := mask & is_undeclined):
                decisions[mask] = REFER
                findings.append(Finding(kind, column, mask))
        return findings

    def _find_unverified_rows(
        self,
        fields: FieldColumns,
        unchecked_limits: list[tuple[Mask, Sequence[Column]]],
        row_count: int,
    ) -> Iterator[Finding]:
        """Yield the unchecked limits, unknown answers and implausible values among `fields`."""
        for mask, columns in unchecked_limits:
            yield from _attribute_to_blank_columns(mask, columns, fields)
        for comparison in self._yes_no_comparisons:
            if np.count_nonzero(is_unknown := np.isnan(comparison.evaluate(fields, row_count))):
                is_blank = is_null(convert_to_array(fields[comparison.column.name], object))
                yield Finding(FindingKind.UNCHECKED, comparison.column, is_unknown & ~is_blank)
        for field_range in self.ranges:
            is_outside = field_range.find_outside(np.asarray(fields[field_range.column.name]))
            yield Finding(FindingKind.IMPLAUSIBLE, field_range.column, is_outside)


def _attribute_to_blank_columns(
    mask: Mask, columns: Sequence[Column], fields: FieldColumns
) -> Iterator[Finding]:
    """Split the rows in `mask` by their first blank or special among `columns`, else the first."""
    if not np.count_nonzero(mask):
        return
    indices = np.zeros(len(mask), np.intp)
    for index, column in reversed(list(enumerate(columns))):
        values = convert_to_array(fields[column.name], float if column.type == "number" else object)
        indices[is_null(values)] = index
        for code in column.special:
            indices[values == code] = index
    for index in sorted(set(indices[mask].tolist())):
        yield Finding(FindingKind.UNCHECKED, columns[index], mask & (indices == index))
