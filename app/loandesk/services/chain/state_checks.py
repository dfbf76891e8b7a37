"""Checks of mutable state, which cannot be chained, against the chained events that changed it."""

from collections.abc import Iterator, Sequence

from loandesk.messages import Message
from loandesk.schemas.admin import EventKind, KeyLimits
from loandesk.services.access import serialize_limits
from loandesk.services.chain.differences import Difference
from loandesk.store import events, keys, models
from loandesk.store.database import Database, Transaction
from loandesk.store.events import EventRow

type _States = dict[str, dict[str, object]]

_KEY_EVENT_KINDS: Sequence[EventKind] = ("key_created", "key_revoked")
_KEY_LIMIT_NAMES = tuple(KeyLimits.__annotations__)
_RELEASE_EVENT_KINDS: Sequence[EventKind] = (
    "version_activated",
    "policy_activated",
    "model_retired",
)


def verify_current_state(database: Database) -> list[Difference]:
    """Return each key and model whose row is not what its events say."""
    differences: list[Difference] = []
    with database.read() as transaction:
        for table_name, get_states in (("keys", _get_key_states), ("models", _get_model_states)):
            try:
                differences += _compare_states(table_name, *get_states(transaction))
            except AttributeError, KeyError, TypeError, ValueError:
                differences.append(Difference(table_name, Message("state_unreadable")))
    return differences


def _get_key_states(transaction: Transaction) -> tuple[_States, _States]:
    expected: _States = {}
    for event in _list_oldest_first(transaction, _KEY_EVENT_KINDS):
        state = expected.setdefault(event.details["id"], {})
        state["revoked"] = event.kind == "key_revoked"
        if event.kind == "key_created":
            state |= {name: event.details.get(name) for name in ("role", *_KEY_LIMIT_NAMES)}
    actual: _States = {
        row.id: {
            "role": row.role,
            "revoked": row.revoked_at is not None,
            **dict.fromkeys(_KEY_LIMIT_NAMES) | serialize_limits(row),
        }
        for row in keys.list_keys(transaction)
    }
    return actual, expected


def _get_model_states(transaction: Transaction) -> tuple[_States, _States]:
    actual: _States = {
        row.name: {"live_version": row.live_version, "policy": row.policy}
        for row in models.list_models(transaction)
    }
    expected: _States = {name: {} for name in actual}
    for event in _list_oldest_first(transaction, _RELEASE_EVENT_KINDS):
        state = expected.setdefault(str(event.model), {})
        if event.kind == "policy_activated":
            state["policy"] = event.details["policy"]
        else:
            is_retired = event.kind == "model_retired"
            state["live_version"] = None if is_retired else event.details["version"]
    return actual, expected


def _list_oldest_first(transaction: Transaction, kinds: Sequence[EventKind]) -> list[EventRow]:
    return events.list_events(transaction, None, kinds=kinds)[::-1]


def _compare_states(table_name: str, actual: _States, expected: _States) -> Iterator[Difference]:
    for row_key in sorted(expected.keys() - actual.keys()):
        yield Difference.for_row(table_name, row_key, Message("row_deleted"))
    for row_key, state in actual.items():
        for field, value in state.items():
            if value != (expected_value := expected.get(row_key, {}).get(field)):
                message = Message(
                    "state_mismatch", field=field, actual=repr(value), expected=repr(expected_value)
                )
                yield Difference.for_row(table_name, row_key, message)
