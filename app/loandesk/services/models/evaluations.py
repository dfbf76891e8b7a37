"""Evaluating a version on an uploaded file, of which nothing is stored."""

from dataclasses import dataclass
from typing import BinaryIO

from loandesk.exchange.specs import EvaluationSpec, EvaluationTask
from loandesk.inputs.limits import Limits
from loandesk.schemas.exchange import Evaluation
from loandesk.services.models.lookup import get_version_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import get_effective_policy
from loandesk.services.spool import UploadSpool
from loandesk.store.database import Database
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool


@dataclass(frozen=True)
class EvaluationService:
    database: Database
    registry: ModelRegistry
    spool: UploadSpool
    workers: WorkerPool
    limits: Limits

    def evaluate_version(
        self, upload: BinaryIO, name: str, number: int, spec: EvaluationSpec
    ) -> Evaluation:
        """Return the figures of version `number` of model `name` on the loans in `upload`."""
        artifact = self.registry.get_artifact(name, number)
        with self.database.read() as transaction:
            report = get_version_row(transaction, name, number).report
            policy = get_effective_policy(transaction, name, artifact)
        task = EvaluationTask(
            name, number, artifact, report["spec"], report["data_hash"], policy, spec, self.limits
        )
        with self.spool.store_upload(upload) as path:
            return self.workers.call(tasks.evaluate_version, path, task)
