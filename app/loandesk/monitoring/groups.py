"""Approval rates and impact ratios by group of a monitored column. No threshold is applied."""

import math
from collections.abc import Sequence

from loandesk.inputs.columns import Column
from loandesk.monitoring.bins import Bins, Counts
from loandesk.monitoring.significance import MIN_SAMPLE_SIZE
from loandesk.schemas.monitoring import GroupRate, GroupReport
from loandesk.scoring.metrics import Z_95


def compute_group_rates(column: Column, bins: Bins, counts: Counts) -> GroupReport:
    """Return the rates of each non-empty bin. `counts` is (bins, 2): not approved, and approved."""
    labels = bins.format_labels(column)
    groups = {
        index: _compute_approval_rate(labels[index], unapproved + approved, approved)
        for index, (unapproved, approved) in enumerate(counts.tolist())
        if unapproved + approved
    }
    # Bin 0 holds missing values, which cannot be the reference group.
    reference = _select_reference([group for index, group in groups.items() if index])
    if reference:
        for group in groups.values():
            group["impact_ratio"] = group["approval_rate"] / reference["approval_rate"]
            group["impact_interval"] = _compute_ratio_interval(group, reference)
    return {
        "feature": column.name,
        "reference": reference["label"] if reference else None,
        "groups": list(groups.values()),
    }


def _select_reference(groups: Sequence[GroupRate]) -> GroupRate | None:
    """Return the item of `groups` with the highest approval rate, among those large enough."""
    eligible = [
        group for group in groups if group["decisions"] >= MIN_SAMPLE_SIZE and group["approved"]
    ]
    return max(eligible, key=lambda group: group["approval_rate"], default=None)


def _compute_approval_rate(label: str, decision_count: int, approved_count: int) -> GroupRate:
    """Return `approved_count` / `decision_count` with its Wilson score interval."""
    center = approved_count + Z_95**2 / 2
    margin = Z_95 * math.sqrt(approved_count * (1 - approved_count / decision_count) + Z_95**2 / 4)
    lower, upper = ((center + sign * margin) / (decision_count + Z_95**2) for sign in (-1, 1))
    return {
        "label": label,
        "decisions": decision_count,
        "approved": approved_count,
        "approval_rate": approved_count / decision_count,
        "approval_interval": (max(lower, 0.0), min(upper, 1.0)),
        "impact_ratio": None,
        "impact_interval": None,
    }


def _compute_ratio_interval(group: GroupRate, reference: GroupRate) -> tuple[float, float]:
    """Return Katz's log interval for the ratio of approval rates, `group` over `reference`."""
    if group is reference:
        return 1.0, 1.0
    if group["approved"] in (0, group["decisions"]):
        # Katz's variance degenerates at a rate of 0 or 1, so divide the Wilson bounds instead.
        lower, upper = group["approval_interval"]
        reference_lower, reference_upper = reference["approval_interval"]
        return lower / reference_upper, upper / reference_lower
    ratio = group["approval_rate"] / reference["approval_rate"]
    standard_error = math.sqrt(
        sum(1 / sample["approved"] - 1 / sample["decisions"] for sample in (group, reference))
    )
    return ratio * math.exp(-Z_95 * standard_error), ratio * math.exp(Z_95 * standard_error)
