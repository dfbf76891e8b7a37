"""Changing what is live: activation, rollback, policies and retirement."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from loandesk.artifact import ModelArtifact
from loandesk.base_models import Note, SerialNumber, StrictModel
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, MessageError
from loandesk.problems import Conflict, FieldError, Forbidden, summarize_errors
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.schemas.models import Release, Retirement
from loandesk.scoring.cutoffs import list_cutoffs
from loandesk.scoring.policy import POLICY_REVISION, Policy
from loandesk.scoring.policy_checks import check_amount_trend, find_policy_warnings
from loandesk.services.key_relations import are_keys_related
from loandesk.services.models.input_changes import find_input_changes
from loandesk.services.models.lookup import (
    get_default_version_number,
    get_model_row,
    get_policy_row,
    get_version_row,
)
from loandesk.services.models.policy_updates import PolicyUpdate
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.target_changes import find_target_warnings
from loandesk.services.permissions import Permission, Principal
from loandesk.store import events, models, outbox
from loandesk.store.database import Database, Transaction
from loandesk.store.models import ModelRow

_ALTERNATIVE_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class ActivationRequest(StrictModel):
    version: SerialNumber | None = Field(None, description="By default, the live one.")
    policy: SerialNumber | None = Field(None, description="By default, the one in force.")
    accept_new_inputs: bool = False
    note: Note | None = Field(None, description="Kept in the activation's event for good.")

    @model_validator(mode="after")
    def _check_version_or_policy(self) -> Self:
        if self.version is None and self.policy is None:
            raise MessageError(Message("version_or_policy_required"))
        return self


@dataclass(frozen=True)
class ReleasePreview:
    """What releasing `version` under `policy` would do. Releases are checked against this."""

    model: ModelRow
    version: int
    artifact: ModelArtifact
    policy: Policy
    # Changes that callers of the live version would have to make.
    input_changes: list[FieldError]
    warnings: list[ApiWarning]

    def check_input_changes(self, *, is_accepted: bool) -> None:
        """Raise `Conflict` if there are `input_changes`, unless `is_accepted`."""
        if self.input_changes and not is_accepted:
            changes = summarize_errors(self.input_changes)
            message = Message("inputs_changed", model=self.model.name, changes=changes)
            raise Conflict(message, self.input_changes)


class ReleaseService:
    def __init__(
        self, database: Database, registry: ModelRegistry, *, require_second_approver: bool
    ) -> None:
        self._database = database
        self._registry = registry
        self._require_second_approver = require_second_approver

    def get_effective_policy(self, name: str, artifact: ModelArtifact) -> Policy:
        """Return the policy in force for model `name`, or else the default one of `artifact`."""
        with self._database.read() as transaction:
            return get_effective_policy(transaction, name, artifact)

    def check_self_approval(self, actor: Principal) -> None:
        """Raise `Forbidden` unless `actor` may activate a version or policy that it authored."""
        if not actor.has_permission(Permission.RELEASE):
            raise Forbidden(Message("activation_forbidden"))
        if self._require_second_approver:
            raise Forbidden(Message("second_approver_required"))

    def preview_release(
        self, name: str, version: int | None = None, policy: int | Policy | None = None
    ) -> ReleasePreview:
        """Return the effects of releasing `version` of model `name` under `policy`.

        `version` defaults to the live or else the latest one, and `policy` to the one in force.
        """
        with self._database.read() as transaction:
            model = get_model_row(transaction, name)
            version = version or get_default_version_number(transaction, name)
            artifact = self._registry.get_artifact(name, version)
            if policy is None:
                policy = get_effective_policy(transaction, name, artifact)
            elif isinstance(policy, int):
                policy = Policy.from_stored_terms(get_policy_row(transaction, name, policy).terms)
            warnings = []
            if model.live_version and model.live_version != version:
                warnings += find_target_warnings(
                    get_version_row(transaction, name, model.live_version).report,
                    get_version_row(transaction, name, version).report,
                )
        engine = artifact.create_engine(policy)
        check_amount_trend(engine)
        self._registry.refresh_cache()
        live = self._registry.live_deployments.get(name)
        input_changes = find_input_changes(live, artifact, engine.inputs) if live else []
        warnings += find_policy_warnings(engine, list(artifact.columns_by_name))
        return ReleasePreview(model, version, artifact, policy, input_changes, warnings)

    def activate_release(self, actor: Principal, name: str, request: ActivationRequest) -> Release:
        """Make the version and policy of `request` live for model `name`."""
        with self._database.read() as transaction:
            model = get_model_row(transaction, name)
            version = request.version or model.live_version
            if version is None:
                raise Conflict(Message("version_required", model=name))
            author_keys = []
            if version != model.live_version:
                author_keys.append(get_version_row(transaction, name, version).author_key)
            if request.policy and request.policy != model.policy:
                author_keys.append(get_policy_row(transaction, name, request.policy).author_key)
            if self._require_second_approver and any(
                author_key and are_keys_related(transaction, author_key, actor.id)
                for author_key in author_keys
            ):
                raise Forbidden(Message("second_approver_required"))
        preview = self.preview_release(name, version, request.policy)
        if preview.artifact.constant:
            raise Conflict(Message("constant_version", version=version))
        preview.check_input_changes(is_accepted=request.accept_new_inputs)

        def store_activation(transaction: Transaction) -> int:
            if request.policy:
                _check_proposal_base(transaction, model, request.policy)
            policy_number = request.policy or model.policy
            if policy_number is None:
                terms = preview.policy.model_dump()
                policy_number = models.insert_policy(transaction, name, None, terms)
            if request.version:
                models.update_model(transaction, name, retrain_from=version)
            set_live_state(
                transaction, actor.id, model, version, policy_number, preview.policy, request.note
            )
            return policy_number

        policy_number = self._database.write(store_activation)
        self._registry.refresh_cache()
        return _build_release(preview, version, policy_number, is_in_force=True)

    def set_policy(
        self, actor: Principal, name: str, update: PolicyUpdate, *, replaces_all: bool = False
    ) -> Release:
        """Store model `name`'s policy with `update`. Apply it unless it needs a second approver.

        If `replaces_all`, a key that `update` lacks takes its default and not the value in force.
        """
        is_in_force = not self._require_second_approver
        with self._database.read() as transaction:
            base_number = get_model_row(transaction, name).policy
            _check_policy_in_force(name, base_number, update.based_on)
            base, policy = self._apply_update(transaction, name, update, replaces_all=replaces_all)
        preview = self.preview_release(name, policy=policy)
        preview.check_input_changes(is_accepted=update.accept_new_inputs)
        if base.revision < POLICY_REVISION and base.rules and policy.rules:
            preview.warnings.append(build_warning(Message("policy_revision_upgraded")))
        model = preview.model

        def store_policy(transaction: Transaction) -> int:
            _check_policy_in_force(name, get_model_row(transaction, name).policy, base_number or 0)
            number = models.insert_policy(transaction, name, actor.id, policy.model_dump())
            if is_in_force:
                set_live_state(transaction, actor.id, model, model.live_version, number, policy)
            else:
                details = {"policy": number, "replaces": model.policy}
                events.append_event(transaction, "policy_proposed", actor.id, name, **details)
            return number

        policy_number = self._database.write(store_policy)
        self._registry.refresh_cache()
        return _build_release(preview, model.live_version, policy_number, is_in_force=is_in_force)

    def resolve_update(self, name: str, update: PolicyUpdate) -> Policy:
        """Return the policy that `update` would give model `name`, without storing it."""
        with self._database.read() as transaction:
            return self._apply_update(transaction, name, update, replaces_all=False)[1]

    def _apply_update(
        self, transaction: Transaction, name: str, update: PolicyUpdate, *, replaces_all: bool
    ) -> tuple[Policy, Policy]:
        """Return the policy in force for model `name`, and the result of `update`."""
        artifact = self._registry.get_artifact(name, get_default_version_number(transaction, name))
        base = get_effective_policy(transaction, name, artifact)
        policy = update.apply_to(None if replaces_all else base, artifact.card_scale)
        if "fields" not in update.model_fields_set:
            policy = _drop_unread_bounds(policy, artifact)
        return base, policy

    def retire_model(self, actor: Principal, name: str) -> Retirement:
        """Stop deciding with model `name`. Its versions and decisions are kept."""

        def clear_live_version(transaction: Transaction) -> int:
            version = get_model_row(transaction, name).live_version
            if version is None:
                raise Conflict(Message("model_already_retired", model=name))
            models.update_model(transaction, name, live_version=None)
            events.append_event(transaction, "model_retired", actor.id, name, replaces=version)
            return version

        version = self._database.write(clear_live_version)
        self._registry.refresh_cache()
        return {"model": name, "retired_version": version}


def get_effective_policy(transaction: Transaction, name: str, artifact: ModelArtifact) -> Policy:
    """Return the policy in force for model `name`, or else the default one of `artifact`."""
    model = models.find_model(transaction, name)
    if model is None or model.policy is None:
        return artifact.create_default_policy()
    return Policy.from_stored_terms(get_policy_row(transaction, name, model.policy).terms)


def _check_policy_in_force(name: str, actual: int | None, expected: int | None) -> None:
    """Raise `Conflict` if `expected` is given and is not `actual`. 0 stands for no policy."""
    if expected is not None and expected != (actual or 0):
        raise Conflict(Message("policy_changed", model=name, based_on=expected, policy=actual or 0))


def _check_proposal_base(transaction: Transaction, model: ModelRow, number: int) -> None:
    """Raise `Conflict` if policy `number` is a pending proposal to replace a superseded policy."""
    policy_events = events.list_events(
        transaction, None, kinds=("policy_proposed", "policy_activated"), model=model.name
    )
    latest = next((event for event in policy_events if event.details["policy"] == number), None)
    # The first release did not record what a proposal replaces.
    if latest and latest.kind == "policy_proposed" and "replaces" in latest.details:
        _check_policy_in_force(model.name, model.policy, latest.details["replaces"])


def _drop_unread_bounds(policy: Policy, artifact: ModelArtifact) -> Policy:
    """Return `policy` without the items of `fields` that no rule or limit reads."""
    if not policy.fields:
        return policy
    engine = artifact.create_engine(policy.model_copy(update={"fields": {}}))
    keys = {normalize_key(column.name) for column in engine.bound_policy.columns}
    fields = {name: item for name, item in policy.fields.items() if normalize_key(name) in keys}
    return policy.model_copy(update={"fields": fields})


def set_live_state(
    transaction: Transaction,
    actor_key: str | None,
    expected: ModelRow,
    version: int | None,
    policy_number: int,
    policy: Policy,
    note: str | None = None,
) -> None:
    """Make `version` and `policy_number` live, or raise `Conflict` if `expected` is stale.

    Each event states the whole live state, so one event answers a query for a past time.
    """
    name = expected.name
    actual = get_model_row(transaction, name)
    if (actual.live_version, actual.policy) != (expected.live_version, expected.policy):
        raise Conflict(Message("concurrent_release", model=name))
    models.update_model(transaction, name, live_version=version, policy=policy_number)
    state = {"version": version, "policy": policy_number, "threshold": policy.threshold}
    noted = {"note": note} if note else {}
    if policy_number != expected.policy:
        events.append_event(transaction, "policy_activated", actor_key, name, **state, **noted)
        outbox.publish_message(transaction, "policy.activated", name, state)
    if version != expected.live_version:
        details = {**state, "replaces": expected.live_version}
        events.append_event(transaction, "version_activated", actor_key, name, **details, **noted)
        outbox.publish_message(transaction, "version.activated", name, details)


def _build_release(
    preview: ReleasePreview, live_version: int | None, policy_number: int, *, is_in_force: bool
) -> Release:
    threshold, ranking = preview.policy.threshold, preview.artifact.ranking
    scale = preview.artifact.get_points_scale(preview.policy)
    return {
        "model": preview.model.name,
        "version": live_version,
        "policy": policy_number,
        "threshold": threshold,
        "in_force": is_in_force,
        "at_threshold": list_cutoffs(ranking, scale, [threshold])[0] if ranking else None,
        "cutoffs": list_cutoffs(ranking, scale, _ALTERNATIVE_THRESHOLDS) if ranking else [],
        "blank_approvals": preview.artifact.get_blank_approvals(threshold),
        "warnings": preview.warnings,
    }
