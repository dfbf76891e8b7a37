"""Storing an uploaded JSON export or points table as a version, which has no book."""

from dataclasses import dataclass
from typing import BinaryIO

from loandesk.exchange.specs import ImportSpec
from loandesk.messages import Message
from loandesk.problems import Problem
from loandesk.schemas.models import ModelVersion
from loandesk.services.models.queries import ModelQueries
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import ActivationRequest, ReleaseService
from loandesk.services.models.versions import store_version
from loandesk.services.permissions import Principal
from loandesk.services.spool import UploadSpool
from loandesk.store.database import Database
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool


@dataclass(frozen=True)
class ImportRequest:
    model: str
    spec: ImportSpec
    activate: bool = False
    accept_new_inputs: bool = False
    note: str | None = None


@dataclass(frozen=True)
class ImportService:
    database: Database
    registry: ModelRegistry
    queries: ModelQueries
    releases: ReleaseService
    spool: UploadSpool
    workers: WorkerPool

    def import_version(
        self, upload: BinaryIO, author: Principal, request: ImportRequest
    ) -> ModelVersion:
        """Store `upload` as the next version of the model of `request`, and return it."""
        name = request.model
        if request.activate:
            self.releases.check_self_approval(author)
        with self.spool.store_upload(upload) as path:
            imported = self.workers.call(tasks.import_version, path, request.spec)
        number = self.database.write(
            lambda transaction: store_version(
                transaction, name, author.id, None, imported, request.note
            )
        )
        self.registry.refresh_cache()
        if request.activate:
            accepts_inputs = request.accept_new_inputs
            activation = ActivationRequest(version=number, accept_new_inputs=accepts_inputs)
            try:
                self.releases.activate_release(author, name, activation)
            except Problem as error:
                message = Message("imported_but_not_activated", version=number, cause=error.message)
                raise type(error)(message, error.errors) from None
        return self.queries.get_version(name, number)
