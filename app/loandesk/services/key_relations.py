"""Which API keys may be held by the same person, for the second-approver rule."""

from loandesk.store import events, keys
from loandesk.store.database import Transaction

# Stands for all keys that the service itself created: `admin.key` and LOANDESK_ADMIN_KEY.
_BOOTSTRAP_FAMILY = ""


def are_keys_related(transaction: Transaction, first_id: str, second_id: str) -> bool:
    """Return whether the two keys are related by rotation, or one has created the other.

    Creation is transitive, because whoever creates a key sees its secret. Keys that only share a
    creator are unrelated, so the bootstrap key can create two independent admins.
    """
    creator_ids = {
        event.details["id"]: event.actor_key
        for event in events.list_events(transaction, None, kinds=["key_created"])
    }
    families = {
        row.id: row.family if creator_ids.get(row.family) else _BOOTSTRAP_FAMILY
        for row in keys.list_keys(transaction)
    }

    def collect_ancestors(key_id: str) -> set[str]:
        """Return the family of `key_id`, and every family that created a member of one of them."""
        ancestors, previous_count = {families[key_id]}, 0
        while len(ancestors) > previous_count:
            previous_count = len(ancestors)
            ancestors |= {
                families[creator_id]
                for created_id, creator_id in creator_ids.items()
                if creator_id and families[created_id] in ancestors
            }
        return ancestors

    return families[first_id] in collect_ancestors(second_id) or families[
        second_id
    ] in collect_ancestors(first_id)
