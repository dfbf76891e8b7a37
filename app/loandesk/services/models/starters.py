"""The starter models, trained on an empty database so that a first request gets a decision."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.resources import get_resource_directory
from loandesk.scoring.policy import Policy
from loandesk.services.models.books import BookService
from loandesk.services.models.lookup import get_model_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import set_live_state
from loandesk.services.models.versions import receive_version, store_version
from loandesk.store import models
from loandesk.store.database import Database, Transaction
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool
from loandesk.workers.types import TrainedVersion, TrainingTask

# Independent of LOANDESK_MAX_TRAINING_SECONDS, so that a low limit cannot prevent start-up.
_TIMEOUT_SECONDS = 600


class _StarterModel(NamedTuple):
    name: str
    book_id: str
    policy: Policy
    textbook_version: TrainedVersion
    default_version: TrainedVersion


@dataclass(frozen=True)
class StarterInstaller:
    database: Database
    registry: ModelRegistry
    books: BookService
    workers: WorkerPool
    secret: bytes

    def install_starters(self) -> None:
        """Train and activate the starter models, unless the database already has a model."""
        # Replicas that start together are serialized, and only the first finds no model.
        with self.database.translate_outages(), self.database.backend.lock_startup():
            with self.database.read() as transaction:
                has_models = bool(models.list_models(transaction))
            if not has_models:
                self.books.delete_orphaned_books()
                directories = filter(Path.is_dir, get_resource_directory("models").iterdir())
                starters = list(map(self._train_starter, sorted(directories)))
                self.workers.close()
                # One commit, so that an interrupted first start begins again from nothing.
                self.database.write(partial(_store_starters, starters))
        self.registry.refresh_cache()

    def _train_starter(self, directory: Path) -> _StarterModel:
        versions = []
        for spec_name in ("textbook.json", "defaults.json"):
            spec = TRAINING_SPEC_ADAPTER.validate_json((directory / spec_name).read_bytes())
            task = TrainingTask(spec, directory / "book.csv", Limits(), self.secret)
            task_items = self.workers.run_task(
                partial(tasks.train_version, task), timeout_seconds=_TIMEOUT_SECONDS
            )
            versions.append(receive_version(task_items, lambda *_: None))
            chunks = list(task_items)
        policy = Policy.model_validate_json((directory / "policy.json").read_bytes())
        book_id = self.books.store_book(directory.name, chunks)
        return _StarterModel(directory.name, book_id, policy, *versions)


def _store_starters(starters: list[_StarterModel], transaction: Transaction) -> None:
    for name, book_id, policy, textbook_version, default_version in starters:
        live_number = store_version(transaction, name, None, book_id, textbook_version)
        policy_number = models.insert_policy(transaction, name, None, policy.model_dump())
        model = get_model_row(transaction, name)
        set_live_state(transaction, None, model, live_number, policy_number, policy)
        # A textbook spec suits only its own book, so retraining starts from the default spec.
        default_number = store_version(transaction, name, None, book_id, default_version)
        models.update_model(transaction, name, retrain_from=default_number)
