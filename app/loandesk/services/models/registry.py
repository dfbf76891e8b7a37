"""`ModelRegistry`: an in-memory cache of deployments, and of which ones are live."""

import pickle
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from loandesk.artifact import ModelArtifact
from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.batch import BatchEncoder
from loandesk.inputs.columns import Column
from loandesk.inputs.derived import DerivedInputs
from loandesk.messages import Message, suggest_name
from loandesk.problems import Conflict, FieldError, InvalidInput
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.policy import Policy
from loandesk.services.models.lookup import (
    build_model_not_found_error,
    get_model_row,
    get_policy_row,
    get_version_row,
)
from loandesk.services.models.masking import parse_stored_artifact
from loandesk.services.permissions import Permission, Principal
from loandesk.store import models
from loandesk.store.database import Database
from loandesk.store.models import ModelRow

# Finding the closest name is slow, and a body can hold many keys.
_MAX_SUGGESTED_FIELDS = 50
# Stands for a candidate's default policy while its model has none. Stored ones start at 1.
_DEFAULT_POLICY_NUMBER = 0


@dataclass(frozen=True, eq=False)
class Deployment:
    """One version of a model under one numbered policy."""

    model: str
    version: int
    policy: int
    artifact: ModelArtifact
    engine: DecisionEngine
    book_columns: tuple[str, ...]

    @cached_property
    def optional_columns(self) -> list[Column]:
        """The monitored and range-checked columns that neither the model nor a rule requires."""
        required_names = {column.name for column in self.engine.inputs}
        monitored_columns = [c for c in self.artifact.columns if c.role == "monitor"]
        derived_inputs = DerivedInputs(self.artifact.columns, (c.name for c in monitored_columns))
        columns = derived_inputs.list_raw_columns(
            [*monitored_columns, *self.engine.unscored_columns]
        )
        return [column for column in columns if column.name not in required_names]

    @cached_property
    def validator(self) -> ApplicantValidator:
        return ApplicantValidator(
            self.engine.inputs, self.optional_columns, self.book_columns, self.artifact.id_column
        )

    @cached_property
    def batch_encoder(self) -> BatchEncoder:
        return BatchEncoder(self.validator, self.engine.encoder, self.engine.field_names)

    @cached_property
    def engine_source(self) -> bytes:
        """What a worker needs to create `engine`."""
        return pickle.dumps((self.artifact, self.engine.policy))


class ModelRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._refresh_lock = threading.Lock()
        # Replaced and never mutated, so that a request sees either the old or the new state.
        self.live_deployments: Mapping[str, Deployment] = {}
        self._model_names: set[str] = set()
        # Versions and policies are immutable, so these caches need no invalidation.
        self._get_cached_artifact = lru_cache(maxsize=4)(self._load_artifact)
        self._get_cached_deployment = lru_cache(maxsize=16)(self._load_deployment)

    def refresh_cache(self) -> None:
        """Reload the live deployments from the database."""
        with self._refresh_lock:
            with self._database.read(urgent=True) as transaction:
                rows = models.list_models(transaction)
            self.live_deployments = {
                row.name: self._get_stored_deployment(row) for row in rows if row.live_version
            }
            self._model_names = {row.name for row in rows}

    def get_deployment(self, name: str, version: int, policy: int) -> Deployment:
        """Return `version` of model `name` under `policy`, whether or not they are live."""
        with self._database.read() as transaction:
            book_columns = tuple(get_model_row(transaction, name).book_columns)
        return self._get_cached_deployment(name, version, policy, book_columns)

    def get_artifact(self, name: str, version: int) -> ModelArtifact:
        live = self.live_deployments.get(name)
        if live and live.version == version:
            return live.artifact
        return self._get_cached_artifact(name, version)

    def get_live_deployment(self, name: str) -> Deployment:
        if deployment := self.live_deployments.get(name):
            return deployment
        if name in self._model_names:
            raise Conflict(Message("model_not_live", model=name))
        raise build_model_not_found_error(name, self._model_names)

    def select_deployment(
        self, caller: Principal, name: str | None, get_field_names: Callable[[], Collection[str]]
    ) -> Deployment:
        """Return the live model `name`, or if None, the only one that the fields satisfy.

        Only the models that `caller` can access are considered.
        """
        if name is not None:
            caller.check_model_access(name)
            return self.get_live_deployment(name)
        field_names = get_field_names()
        live = [d for d in self.live_deployments.values() if caller.can_access_model(d.model)]
        matches = [each for each in live if each.validator.has_required_fields(field_names)]
        if len(matches) == 1:
            return matches[0]
        raise _build_selection_error(live, matches, field_names)

    def select_candidate(self, caller: Principal, name: str | None, version: int) -> Deployment:
        """Return `version` of model `name` under the policy in force, or else its default one."""
        caller.check_permission(Permission.TRAIN)
        if name is None:
            raise InvalidInput.for_field("model", Message("model_parameter_required"))
        caller.check_model_access(name)
        with self._database.read() as transaction:
            model = get_model_row(transaction, name)
        policy = model.policy or _DEFAULT_POLICY_NUMBER
        return self._get_cached_deployment(name, version, policy, tuple(model.book_columns))

    def _get_stored_deployment(self, row: ModelRow) -> Deployment:
        state = row.live_version, row.policy, tuple(row.book_columns)
        cached = self.live_deployments.get(row.name)
        if cached and (cached.version, cached.policy, cached.book_columns) == state:
            return cached
        return self._get_cached_deployment(row.name, *state)

    def _load_artifact(self, name: str, version: int) -> ModelArtifact:
        with self._database.read(urgent=True) as transaction:
            get_version_row(transaction, name, version)
            document = models.get_version_document(transaction, name, version, "fitted")
        return parse_stored_artifact(document)

    def _load_deployment(
        self, name: str, version: int, policy: int, book_columns: tuple[str, ...]
    ) -> Deployment:
        artifact = self.get_artifact(name, version)
        terms = artifact.create_default_policy().model_dump()
        if policy != _DEFAULT_POLICY_NUMBER:
            with self._database.read(urgent=True) as transaction:
                terms = get_policy_row(transaction, name, policy).terms
        engine = artifact.create_engine(Policy.from_stored_terms(terms))
        return Deployment(name, version, policy, artifact, engine, book_columns)


def _build_selection_error(
    live: list[Deployment], matches: list[Deployment], field_names: Collection[str]
) -> InvalidInput:
    inputs_by_model = {
        deployment.model: [column.name for column in deployment.engine.inputs]
        for deployment in matches or live
    }
    listing = [
        Message("model_inputs", model=model, inputs=inputs)
        for model, inputs in inputs_by_model.items()
    ]
    errors = [FieldError("model", Message("model_parameter_required"))]
    if matches:
        return InvalidInput(Message("several_models_match", models=listing), errors)
    known_names = {name for names in inputs_by_model.values() for name in names}
    errors += [
        FieldError(name, Message("field_unknown_to_all_models", suggestion=suggestion))
        for name in list(field_names)[:_MAX_SUGGESTED_FIELDS]
        if name not in known_names and (suggestion := suggest_name(name, known_names))
    ]
    message = Message("no_model_matches", models=listing) if live else Message("no_live_model")
    return InvalidInput(message, errors)
