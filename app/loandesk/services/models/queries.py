"""Reading models, versions and policies."""

from datetime import datetime
from typing import Any

from loandesk.messages import Message, summarize_values
from loandesk.schemas.common import Page, build_page, build_single_page
from loandesk.schemas.errors import build_warning
from loandesk.schemas.models import LiveState, ModelSummary, ModelVersion, PolicyVersion
from loandesk.scoring.policy import Policy
from loandesk.services.access import AccessService
from loandesk.services.models.applicant_schema import (
    build_applicant_example,
    build_applicant_schema,
)
from loandesk.services.models.live_history import find_activations
from loandesk.services.models.lookup import (
    get_default_version_number,
    get_model_row,
    get_policy_row,
    get_version_row,
)
from loandesk.services.models.masking import mask_version, may_have_rare_categories
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.permissions import Principal
from loandesk.store import events, models
from loandesk.store.database import Database
from loandesk.store.ids import get_utc_now
from loandesk.store.models import VersionRow


class ModelQueries:
    def __init__(self, database: Database, registry: ModelRegistry, access: AccessService) -> None:
        self._database = database
        self._registry = registry
        self._access = access

    def list_models(self, caller: Principal) -> Page[ModelSummary]:
        with self._database.read() as transaction:
            rows = models.list_models(transaction)
        names = filter(caller.can_access_model, (row.name for row in rows))
        return build_single_page([self._summarize_model(name) for name in names])

    def get_model(self, name: str) -> ModelSummary:
        with self._database.read() as transaction:
            get_model_row(transaction, name)
        return self._summarize_model(name)

    def get_default_version_number(self, name: str) -> int:
        """Return the live version of model `name`, or its latest version if none is live."""
        with self._database.read() as transaction:
            return get_default_version_number(transaction, name)

    def get_version(self, name: str, number: int) -> ModelVersion:
        with self._database.read() as transaction:
            row = get_version_row(transaction, name, number)
            summary = models.get_version_document(transaction, name, number, "summary")
        version = self._serialize_version(row, summary)
        # Only the first release trained without resolving constraints, and it stored no `blank`.
        is_unconstrained = "blank" not in row.report["columns"][0]
        names = is_unconstrained and self._registry.get_artifact(name, number).reversed_inputs
        if names:
            message = Message("inputs_run_backwards", names=summarize_values(names))
            version["warnings"] = [*version["warnings"], build_warning(message)]
        return version

    def list_versions(self, name: str, cursor: int | None, limit: int) -> Page[ModelVersion]:
        """Return a page of the versions of model `name`, newest first, with short summaries."""
        with self._database.read() as transaction:
            get_model_row(transaction, name)
            rows = models.list_versions(transaction, name, cursor, limit + 1)
        versions = [self._serialize_version(row, row.report["summary"]) for row in rows]
        return build_page(versions, limit, lambda version: version["version"])

    def get_policy_number(self, name: str) -> int | None:
        """Return the number of the policy in force for model `name`, if any."""
        with self._database.read() as transaction:
            return get_model_row(transaction, name).policy

    def get_policy(self, name: str, number: int) -> Policy:
        with self._database.read() as transaction:
            return Policy.from_stored_terms(get_policy_row(transaction, name, number).terms)

    def find_activated_versions(self, name: str) -> set[int]:
        """Return the numbers of the versions of model `name` that have ever been live."""
        with self._database.read() as transaction:
            rows = events.list_events(transaction, None, kinds=["version_activated"], model=name)
        return {row.details["version"] for row in rows}

    def list_policies(self, name: str, cursor: int | None, limit: int) -> Page[PolicyVersion]:
        """Return a page of the policies of model `name`, newest first."""
        with self._database.read() as transaction:
            number_in_force = get_model_row(transaction, name).policy
            rows = models.list_policies(transaction, name, cursor, limit + 1)
        policies: list[PolicyVersion] = [
            {
                "policy": row.policy,
                "created_at": row.created_at,
                "author": self._access.get_name(row.author_key),
                "author_key": row.author_key,
                "in_force": row.policy == number_in_force,
                "terms": row.terms,
            }
            for row in rows
        ]
        return build_page(policies, limit, lambda policy: policy["policy"])

    def get_live_state(self, name: str, timestamp: datetime | None) -> LiveState:
        """Return the version and policy of model `name` in force at `timestamp`, by default now."""
        timestamp = timestamp or get_utc_now()
        with self._database.read() as transaction:
            get_model_row(transaction, name)
            version, policy = find_activations(transaction, name, timestamp)
        return {
            "model": name,
            "at": timestamp,
            "version": version.details["version"] if version else None,
            "policy": policy.details["policy"] if policy else None,
            "threshold": policy.details["threshold"] if policy else None,
            "version_activated_by": self._access.get_name(version.actor_key) if version else None,
            "policy_activated_by": self._access.get_name(policy.actor_key) if policy else None,
        }

    def _summarize_model(self, name: str) -> ModelSummary:
        live = self._registry.live_deployments.get(name)
        return {
            "name": name,
            "version": live.version if live else None,
            "policy": live.policy if live else None,
            "threshold": live.engine.policy.threshold if live else None,
            "refer_from": live.engine.policy.refer_from if live else None,
            "schema": build_applicant_schema(live) if live else None,
            "example": build_applicant_example(live) if live else None,
        }

    def _serialize_version(self, row: VersionRow, summary: dict[str, Any]) -> ModelVersion:
        version: ModelVersion = {
            "model": row.model,
            "version": row.version,
            "created_at": row.created_at,
            "author": self._access.get_name(row.author_key),
            "author_key": row.author_key,
            "book": row.book,
            **row.report,
            "summary": summary,
        }
        if "characteristics" in summary:
            version["characteristics"] = summary.pop("characteristics")
        if may_have_rare_categories(version["columns"]):
            mask_version(version, self._registry.get_artifact(row.model, row.version))
        return version
