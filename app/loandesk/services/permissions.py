"""Who a caller is, and what each role may do. The API and the console share this table."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from loandesk.messages import Message
from loandesk.problems import Forbidden
from loandesk.schemas.common import Role


class Permission(StrEnum):
    SCORE = auto()
    EXPLAIN = auto()
    REPORT_OUTCOMES = auto()
    LIST_MODELS = auto()
    READ_DECISIONS = auto()
    READ_ALL_DECISIONS = auto()
    REVIEW_DECISIONS = auto()
    READ_REPORTS = auto()
    TRAIN = auto()
    LIST_JOBS = auto()
    CANCEL_ANY_JOB = auto()
    RELEASE = auto()
    LIST_KEYS = auto()
    MANAGE_KEYS = auto()
    MANAGE_WEBHOOKS = auto()
    LIST_HOLDS = auto()
    MANAGE_PRIVACY = auto()
    READ_METRICS = auto()
    USE_CONSOLE = auto()


ROLES_BY_PERMISSION: dict[Permission, tuple[Role, ...]] = {
    Permission.SCORE: ("client", "admin"),
    Permission.EXPLAIN: ("client", "analyst", "admin"),
    Permission.REPORT_OUTCOMES: ("client", "analyst", "admin"),
    Permission.LIST_MODELS: ("client", "reviewer", "analyst", "auditor", "admin"),
    Permission.READ_DECISIONS: ("client", "reviewer", "analyst", "auditor", "admin"),
    Permission.READ_ALL_DECISIONS: ("reviewer", "analyst", "auditor", "admin"),
    Permission.REVIEW_DECISIONS: ("reviewer", "admin"),
    Permission.READ_REPORTS: ("analyst", "auditor", "admin"),
    Permission.TRAIN: ("analyst", "admin"),
    Permission.LIST_JOBS: ("client", "analyst", "auditor", "admin"),
    Permission.CANCEL_ANY_JOB: ("admin",),
    Permission.RELEASE: ("admin",),
    Permission.LIST_KEYS: ("auditor", "admin"),
    Permission.MANAGE_KEYS: ("admin",),
    Permission.MANAGE_WEBHOOKS: ("admin",),
    Permission.LIST_HOLDS: ("analyst", "auditor", "admin"),
    Permission.MANAGE_PRIVACY: ("admin",),
    Permission.READ_METRICS: ("monitor", "admin"),
    Permission.USE_CONSOLE: ("client", "reviewer", "analyst", "auditor", "admin"),
}

# The operations that span all models. A key that is limited to named models lacks them.
_UNSCOPED_PERMISSIONS = frozenset({Permission.LIST_HOLDS, Permission.MANAGE_PRIVACY})


@dataclass(frozen=True, slots=True)
class Principal:
    """An authenticated caller."""

    id: str
    name: str
    role: Role
    # The ids of all keys related to this one by rotation, oldest first. They share their
    # decisions and idempotency keys.
    family: tuple[str, ...]
    # In the next three, None means unlimited.
    models: tuple[str, ...] | None = None
    expires_at: datetime | None = None
    rate_limit: float | None = None

    @property
    def visible_caller_keys(self) -> tuple[str, ...] | None:
        """The callers whose decisions this principal may read, or None for all callers."""
        return None if self.has_permission(Permission.READ_ALL_DECISIONS) else self.family

    def has_permission(self, permission: Permission) -> bool:
        return self.role in ROLES_BY_PERMISSION[permission] and (
            self.models is None or permission not in _UNSCOPED_PERMISSIONS
        )

    def check_permission(self, permission: Permission) -> None:
        """Raise `Forbidden` unless this principal has `permission`."""
        if not self.has_permission(permission):
            allowed_roles = ROLES_BY_PERMISSION[permission]
            if self.role in allowed_roles:
                raise Forbidden(Message("unscoped_key_required"))
            raise Forbidden(Message("role_forbidden", role=self.role, allowed_roles=allowed_roles))

    def can_access_model(self, name: str) -> bool:
        return self.models is None or name in self.models

    def covers_models(self, names: Iterable[str] | None) -> bool:
        """Return whether this principal can access all of `names`, where None means all models."""
        return self.models is None if names is None else all(map(self.can_access_model, names))

    def check_model_access(self, *names: str | None) -> None:
        """Raise `Forbidden` if one of `names` is out of scope, whether or not it exists."""
        if self.models and not self.covers_models(name for name in names if name is not None):
            raise Forbidden(Message("model_out_of_scope", models=self.models))
