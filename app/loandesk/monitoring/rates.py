"""Approval, referral and decline rates."""

from loandesk.monitoring.bins import Counts
from loandesk.schemas.monitoring import DecisionRates


def compute_decision_rates(decision_counts: Counts) -> DecisionRates:
    """Return the rates of `decision_counts`, which is (approve, refer, decline)."""
    approve_count, refer_count, decline_count = decision_counts.tolist()
    total = approve_count + refer_count + decline_count
    return {
        "decisions": total,
        "approve": approve_count,
        "refer": refer_count,
        "decline": decline_count,
        "approval_rate": approve_count / total if total else None,
        "referral_rate": refer_count / total if total else None,
        "decline_rate": decline_count / total if total else None,
    }
