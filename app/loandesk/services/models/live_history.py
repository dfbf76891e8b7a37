"""Which events had put a model's version and policy in force at a past time."""

from datetime import datetime, timedelta
from typing import NamedTuple

from loandesk.store import decisions, events
from loandesk.store.database import Transaction
from loandesk.store.decision_search import DecisionFilter
from loandesk.store.events import EventRow


class Activations(NamedTuple):
    version: EventRow | None
    policy: EventRow | None


def find_activations(transaction: Transaction, model: str, timestamp: datetime) -> Activations:
    """Return the events that activated what was deciding for `model` at `timestamp`.

    An activation reaches a replica within a second, and never reaches a running batch. A decision
    made exactly at `timestamp` therefore takes precedence over the order of the events.
    """
    version_events = events.list_events(
        transaction, None, kinds=["version_activated", "model_retired"], model=model
    )
    policy_events = events.list_events(transaction, None, kinds=["policy_activated"], model=model)

    conditions = DecisionFilter(
        model=model, since=timestamp, until=timestamp + timedelta.resolution
    )
    if rows := decisions.list_decisions(transaction, conditions, 1):
        return Activations(
            _find_activation(version_events, "version", rows[0].version, timestamp),
            _find_activation(policy_events, "policy", rows[0].policy, timestamp),
        )
    version = _find_last_before(version_events, timestamp)
    is_retired = version is not None and version.kind == "model_retired"
    return Activations(None if is_retired else version, _find_last_before(policy_events, timestamp))


def _find_activation(
    newest_first: list[EventRow], field: str, number: int, timestamp: datetime
) -> EventRow | None:
    matches = [event for event in newest_first if event.details.get(field) == number]
    # The clock of the replica that made the decision may be behind that of the activation.
    return _find_last_before(matches, timestamp) or next(reversed(matches), None)


def _find_last_before(newest_first: list[EventRow], timestamp: datetime) -> EventRow | None:
    return next((event for event in newest_first if event.created_at < timestamp), None)
