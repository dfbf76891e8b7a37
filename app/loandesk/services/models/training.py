"""Training jobs. Until its last commit, a job changes nothing that affects decisions."""

import asyncio
import hashlib
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread

from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER, TrainingSpec
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, NotFound, Problem
from loandesk.schemas.errors import deserialize_problem, serialize_error
from loandesk.schemas.models import Job, ModelVersion
from loandesk.services.access import AccessService
from loandesk.services.idempotency import IdempotencyGuard
from loandesk.services.jobs import JobContext, JobHandle, JobRunner
from loandesk.services.models.books import BookService
from loandesk.services.models.datasets import DatasetService
from loandesk.services.models.lookup import get_book_id, get_version_row
from loandesk.services.models.queries import ModelQueries
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import ActivationRequest, ReleaseService
from loandesk.services.models.versions import receive_version, store_version
from loandesk.services.permissions import Principal
from loandesk.services.spool import UploadSpool
from loandesk.store import jobs, models
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.models import ModelRow, VersionRow
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool
from loandesk.workers.process import Cancelled
from loandesk.workers.types import StoredDataset, TrainingTask

_POLL_INTERVAL_SECONDS = 0.1
_HASH_BLOCK_BYTES = 2**18


@dataclass(frozen=True)
class TrainingRequest:
    """A missing `spec` or `upload` is taken from the version `from_version`."""

    model: str
    spec: TrainingSpec | None
    upload: BinaryIO | None
    from_version: int | None = None
    activate: bool = False
    accept_new_inputs: bool = False
    include_outcomes: bool = False
    note: str | None = None


@dataclass(frozen=True)
class TrainingService:
    database: Database
    access: AccessService
    idempotency: IdempotencyGuard
    job_runner: JobRunner
    registry: ModelRegistry
    queries: ModelQueries
    releases: ReleaseService
    books: BookService
    datasets: DatasetService
    spool: UploadSpool
    workers: WorkerPool
    limits: Limits
    secret: bytes

    def submit_training(
        self, author: Principal, request: TrainingRequest, idempotency_key: str | None = None
    ) -> JobHandle:
        """Queue a job for `request`, or return the job that `idempotency_key` already created."""
        attempt = None
        if idempotency_key is not None:
            payload = _build_idempotency_payload(request)
            attempt = self.idempotency.build_attempt(author, idempotency_key, payload)
            # Before validation, since the current state might reject a request that succeeded.
            with self.database.read() as transaction:
                if existing_id := attempt.find_resource_id(transaction):
                    return JobHandle(existing_id, None)
        if request.activate:
            self.releases.check_self_approval(author)
        self.job_runner.check_capacity("training")
        spec = request.spec or _parse_stored_spec(self._get_base_version(request))
        with ExitStack() as resources:
            source: Path | VersionRow
            if request.upload:
                source = resources.enter_context(self.spool.store_upload(request.upload))
            else:
                source = self._get_base_version(request)
                self.books.check_book_stored(get_book_id(source))
            function = partial(self._run_training, author, request, spec, source)
            return self.job_runner.submit_job(
                "training", author, request.model, function, resources, attempt
            )

    async def wait_for_version(self, job: JobHandle) -> ModelVersion:
        """Return the version that `job` trains, or raise the problem that stopped it."""
        if job.completion:
            # Shielded, so that the job outlives a request that is cancelled.
            await asyncio.shield(asyncio.wrap_future(job.completion))
        # A replayed job may be running on another replica.
        while not await to_thread.run_sync(self.job_runner.has_succeeded, job.id):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        version = (await to_thread.run_sync(self.get_job, job.id))["result"]
        assert version
        return version

    def get_job(self, job_id: str) -> Job:
        row = self.job_runner.get_job(job_id, "training")
        return {
            "id": row.id,
            "model": row.model,
            "state": row.state,
            "progress": row.progress,
            "stage": row.stage,
            "author": self.access.get_name(row.author_key),
            "created_at": row.created_at,
            "finished_at": row.finished_at,
            "version": row.version,
            "result": self.queries.get_version(row.model, row.version) if row.version else None,
            # Errors stored before schema 0003 have text but no code.
            "error": {"errors": [], **serialize_error(deserialize_problem(row.error))}
            if row.error
            else None,
        }

    def get_visible_job(self, caller: Principal, job_id: str) -> Job:
        """Return `job_id`, or raise `NotFound` if `caller` cannot access its model."""
        job = self.get_job(job_id)
        if not caller.can_access_model(job["model"]):
            raise NotFound(Message("job_not_found"))
        return job

    def cancel_job(self, actor: Principal, job_id: str) -> Job:
        """Cancel `job_id`, and return it."""
        self.get_visible_job(actor, job_id)
        self.job_runner.cancel_job(actor, job_id, "training")
        return self.get_job(job_id)

    def find_base_version_number(self, name: str) -> int | None:
        """Return the version that retraining starts from by default; None if `name` is new."""
        with self.database.read() as transaction:
            model = models.find_model(transaction, name)
            return _get_base_version_number(transaction, model) if model else None

    def _get_base_version(self, request: TrainingRequest) -> VersionRow:
        """Return the version that supplies whichever of the spec and the book `request` lacks."""
        name = request.model
        with self.database.read() as transaction:
            model = models.find_model(transaction, name)
            if model is None:
                message = Message("new_model_needs_data_and_spec", model=name)
                raise InvalidInput.for_field("data" if request.spec else "spec", message)
            number = request.from_version or _get_base_version_number(transaction, model)
            return get_version_row(transaction, name, number)

    def _run_training(
        self,
        author: Principal,
        request: TrainingRequest,
        spec: TrainingSpec,
        source: Path | VersionRow,
        job: JobContext,
    ) -> None:
        name = request.model
        data: Path | StoredDataset
        if isinstance(source, Path):
            data, chunk_keys = source, []
        else:
            chunk_keys = self.books.list_chunk_keys(get_book_id(source))
            data = StoredDataset(len(chunk_keys), source.report["data_hash"])
        outcomes_until = self._get_outcomes_until(request, source)
        task = TrainingTask(spec, data, self.limits, self.secret, outcomes_until)
        loans = self.datasets.iterate_recorded_loans(name, outcomes_until) if outcomes_until else ()
        task_items = self.workers.run_task(
            partial(tasks.train_version, task),
            inputs=chain(map(self.books.load_chunk, chunk_keys), loans),
            cancel_event=job.cancel_event,
        )
        with closing(task_items):
            trained = receive_version(task_items, job.report_progress)
            if isinstance(source, Path):
                book_id = self.books.store_book(name, task_items)
            else:
                book_id = get_book_id(source)
                # Exhausting the generator returns its worker to the pool.
                next(task_items, None)

        def store_result(transaction: Transaction) -> int:
            number = store_version(transaction, name, author.id, book_id, trained, request.note)
            if not jobs.update_job(transaction, job.id, version=number):
                raise Cancelled(Message("job_cancelled"))
            return number

        number = self.database.write(store_result)
        self.registry.refresh_cache()
        if request.activate:
            self._activate_version(author, request, number)

    def _get_outcomes_until(
        self, request: TrainingRequest, source: Path | VersionRow
    ) -> datetime | None:
        """Return the cut-off time for recorded loans. Retraining inherits that of `source`."""
        if request.include_outcomes:
            return get_utc_now()
        if isinstance(source, Path):
            return None
        return self.registry.get_artifact(request.model, source.version).outcomes_until

    def _activate_version(self, author: Principal, request: TrainingRequest, number: int) -> None:
        activation = ActivationRequest(version=number, accept_new_inputs=request.accept_new_inputs)
        try:
            self.access.refresh_cache()
            self.access.check_active(author)
            self.releases.activate_release(author, request.model, activation)
        except Problem as problem:
            message = Message("trained_but_not_activated", version=number, cause=problem.message)
            raise type(problem)(message, problem.errors) from None


def _get_base_version_number(transaction: Transaction, model: ModelRow) -> int:
    return model.retrain_from or models.get_latest_version_number(transaction, model.name)


def _parse_stored_spec(version: VersionRow) -> TrainingSpec:
    # An imported points table has no training spec.
    if "target" not in version.report["spec"]:
        raise Conflict(Message("version_has_no_book", version=version.version))
    return TRAINING_SPEC_ADAPTER.validate_python(version.report["spec"])


def _build_idempotency_payload(request: TrainingRequest) -> list[object]:
    """Return what a retry of `request` must repeat. Its hash is stored, so the layout is fixed."""
    file_hash = None
    if request.upload:
        digest = hashlib.sha256()
        while block := request.upload.read(_HASH_BLOCK_BYTES):
            digest.update(block)
        request.upload.seek(0)
        file_hash = digest.hexdigest()
    return [
        "train",
        request.model,
        # Without defaults, which a later release may change.
        request.spec and request.spec.model_dump(mode="json", exclude_unset=True),
        file_hash,
        request.from_version,
        request.activate,
        request.accept_new_inputs,
        request.include_outcomes,
        *([request.note] if request.note else []),
    ]
