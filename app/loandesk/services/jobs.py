"""`JobRunner`: runs one job of each kind at a time. Any replica can read or cancel it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from loandesk.messages import Message
from loandesk.problems import Conflict, Forbidden, NotFound, Problem, Unavailable
from loandesk.schemas.admin import EventKind
from loandesk.schemas.errors import (
    PROBLEM_CLASSES,
    deserialize_problem,
    get_http_status,
    serialize_error,
)
from loandesk.schemas.jobs import JobKind
from loandesk.services.idempotency import IdempotentAttempt
from loandesk.services.periodic_tasks import run_periodically
from loandesk.services.permissions import Permission, Principal
from loandesk.store import events, idempotent_requests, jobs
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import generate_id, get_utc_now
from loandesk.store.jobs import JobRow
from loandesk.workers.process import Cancelled

logger = logging.getLogger(__name__)

MAX_QUEUED_JOBS = 20
MAX_RESUME_COUNT = 3
_HEARTBEAT_INTERVAL_SECONDS = 2
_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
_PROGRESS_INTERVAL_SECONDS = 0.25
_POLL_INTERVAL_SECONDS = 0.1


class _JobEvents(NamedTuple):
    requested: EventKind | None = None
    failed: EventKind | None = None
    cancelled: EventKind | None = None


_EVENTS_BY_JOB_KIND: dict[JobKind, _JobEvents] = {
    "training": _JobEvents("training_requested", "training_failed", "training_cancelled"),
    # A batch is recorded by its decisions, and a dry run not at all.
    "batch": _JobEvents(),
}


class JobContext:
    """A server's lease on a job, through which the job's function writes and reports progress."""

    def __init__(self, database: Database, job_id: str, kind: JobKind, lease: int = 0) -> None:
        self.id = job_id
        self.kind = kind
        self.lease = lease
        self.cancel_event = threading.Event()
        self._database = database
        self._last_report_time = 0.0

    def write[T](self, operation: Callable[[Transaction], T]) -> T:
        """Commit `operation`. Raise `Cancelled` if the job has finished or has been taken over."""

        def run_if_leased(transaction: Transaction) -> T:
            if not jobs.holds_lease(transaction, self.id, self.lease):
                raise Cancelled(Message("job_cancelled"))
            return operation(transaction)

        return self._database.write(run_if_leased)

    def update_job(self, **values: object) -> None:
        """Set `values` on the job's row. If the lease is lost, set `cancel_event` instead."""
        try:
            self.write(lambda transaction: jobs.update_job(transaction, self.id, **values))
        except Cancelled:
            self.cancel_event.set()

    def check_cancelled(self) -> None:
        if self.cancel_event.is_set():
            raise Cancelled(Message("job_cancelled"))

    def report_progress(self, fraction: float, stage: str) -> None:
        """Store `fraction` and `stage`, at most four times per second."""
        if time.monotonic() - self._last_report_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = time.monotonic()
            self.update_job(state="running", progress=fraction, stage=stage)


type JobFunction = Callable[[JobContext], None]


class JobHandle(NamedTuple):
    id: str
    # None if an earlier request with the same idempotency key created the job.
    completion: Future[None] | None


class _JobQueue(NamedTuple):
    executor: ThreadPoolExecutor
    clean_up: Callable[[], None]
    resume: JobFunction | None


class JobRunner:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queues: dict[JobKind, _JobQueue] = {}
        self._local_jobs: dict[str, JobContext] = {}

    def register_kind(
        self, kind: JobKind, clean_up: Callable[[], None], resume: JobFunction | None = None
    ) -> None:
        """Give `kind` its own thread. `clean_up` is called after each of its jobs has ended.

        `resume` continues an interrupted job from its stored state. Without it, such a job fails.
        """
        executor = ThreadPoolExecutor(1, thread_name_prefix=f"{kind}-jobs")
        self._queues[kind] = _JobQueue(executor, clean_up, resume)

    @contextmanager
    def run_heartbeat(self) -> Iterator[None]:
        """Send heartbeats for local jobs until the block exits, and then interrupt those jobs."""
        interval = _HEARTBEAT_INTERVAL_SECONDS
        try:
            with run_periodically("job heartbeat", interval, self._send_heartbeats):
                yield
        finally:
            for context in list(self._local_jobs.values()):
                context.cancel_event.set()
            for queue in self._queues.values():
                queue.executor.shutdown()

    def check_capacity(self, kind: JobKind) -> None:
        """Raise `Unavailable` if the queue of `kind` is full."""
        if sum(job.kind == kind for job in list(self._local_jobs.values())) >= MAX_QUEUED_JOBS:
            raise Unavailable(Message("job_queue_full", max_jobs=MAX_QUEUED_JOBS))

    def submit_job(
        self,
        kind: JobKind,
        author: Principal,
        model: str,
        function: JobFunction,
        resources: ExitStack,
        attempt: IdempotentAttempt | None,
    ) -> JobHandle:
        """Queue `function` as a job, which takes over `resources` and closes them when it ends.

        If `attempt` has already created a job, return that job and leave `resources` untouched.
        """

        def insert_unless_repeated(transaction: Transaction) -> JobContext | str:
            # A concurrent request with the same key may have committed first.
            if attempt and (existing_id := attempt.find_resource_id(transaction)):
                return existing_id
            context = self.insert_job(transaction, kind, author, model, resources)
            if attempt:
                attempt.store_resource_id(transaction, context.id)
            return context

        job = self._database.write(insert_unless_repeated)
        if isinstance(job, str):
            return JobHandle(job, None)
        return JobHandle(job.id, self.queue_job(job, function, resources))

    def insert_job(
        self,
        transaction: Transaction,
        kind: JobKind,
        author: Principal,
        model: str,
        resources: ExitStack,
    ) -> JobContext:
        """Insert a job for `queue_job`. Its heartbeats are sent until `resources` is closed."""
        context = JobContext(self._database, generate_id(), kind)
        jobs.insert_job(transaction, context.id, kind, model, author.id)
        if event_kind := _EVENTS_BY_JOB_KIND[kind].requested:
            events.append_event(transaction, event_kind, author.id, model, job=context.id)
        # Registered before the commit, so that it is never mistaken for an abandoned job.
        self._register_job(context, resources)
        return context

    def queue_job(
        self, context: JobContext, function: JobFunction, resources: ExitStack
    ) -> Future[None]:
        """Queue `function`, which takes over `resources` and closes them when it ends."""
        executor = self._queues[context.kind].executor
        return executor.submit(self._run_job, context, function, resources.pop_all())

    def get_job(self, job_id: str, kind: JobKind) -> JobRow:
        with self._database.read() as transaction:
            return _get_job_row(transaction, job_id, kind)

    def has_succeeded(self, job_id: str) -> bool:
        """Return whether `job_id` has succeeded. Raise its error if it failed or was cancelled."""
        with self._database.read() as transaction:
            row = _get_job_row(transaction, job_id)
            status = idempotent_requests.get_error_status(transaction, job_id)
        if row.state == "succeeded" or row.finished_at is None:
            return row.state == "succeeded"
        problem_class = PROBLEM_CLASSES[status] if status else Conflict
        if row.error:
            raise deserialize_problem(row.error, problem_class)
        raise problem_class(Message("job_not_succeeded", job_id=job_id, state=row.state))

    def cancel_job(self, actor: Principal, job_id: str, kind: JobKind) -> None:
        def mark_cancelled(transaction: Transaction) -> None:
            row = _get_job_row(transaction, job_id, kind)
            is_author = row.author_key in actor.family
            if not is_author and not actor.has_permission(Permission.CANCEL_ANY_JOB):
                raise Forbidden(Message("job_cancellation_forbidden"))
            if row.version is None and jobs.finish_job(transaction, job_id, "cancelled"):
                if event_kind := _EVENTS_BY_JOB_KIND[row.kind].cancelled:
                    events.append_event(transaction, event_kind, actor.id, row.model, job=job_id)
            elif row.state != "cancelled":
                raise Conflict(Message("job_already_finished"))

        self._database.write(mark_cancelled)
        if context := self._local_jobs.get(job_id):
            context.cancel_event.set()

    def wait_for_unfinished_jobs(self, timeout_seconds: float) -> bool:
        """Wait until the jobs now unfinished on any replica have ended. Return False on timeout."""
        deadline = time.monotonic() + timeout_seconds
        awaited_ids = {row.id for row in self._list_unfinished_jobs()}
        while awaited_ids and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
            awaited_ids &= {row.id for row in self._list_unfinished_jobs()}
        return not awaited_ids

    def _list_unfinished_jobs(self) -> list[JobRow]:
        with self._database.read() as transaction:
            return jobs.list_unfinished_jobs(transaction)

    def _register_job(self, context: JobContext, resources: ExitStack) -> None:
        self._local_jobs[context.id] = context
        resources.callback(self._local_jobs.pop, context.id)

    def _run_job(self, context: JobContext, function: JobFunction, resources: ExitStack) -> None:
        queue = self._queues[context.kind]
        with resources:
            try:
                context.check_cancelled()
                function(context)
                context.write(
                    partial(jobs.finish_job, job_id=context.id, state="succeeded", progress=1)
                )
            except Problem as problem:
                # A job that a user cancelled is already finished, so `Cancelled` means shutdown.
                if queue.resume and _is_interruption(problem):
                    context.update_job(heartbeat_at=get_utc_now() - _HEARTBEAT_TIMEOUT)
                elif isinstance(problem, Cancelled):
                    self._fail_local_job(context, Problem(Message("job_interrupted")))
                else:
                    self._fail_local_job(context, problem)
                raise
            except Exception:
                logger.exception("Job %s failed", context.id)
                self._fail_local_job(context, Problem(Message("internal_error")))
                raise
            finally:
                queue.clean_up()

    def _fail_local_job(self, context: JobContext, problem: Problem) -> None:
        with suppress(Cancelled):
            context.write(partial(fail_job, job_id=context.id, problem=problem))

    def _send_heartbeats(self, _stop_event: threading.Event) -> None:
        """Mark local jobs as alive, and resume or fail the jobs that no server is running."""
        for context in list(self._local_jobs.values()):
            context.update_job(heartbeat_at=get_utc_now())
        for row in filter(self._is_abandoned, self._list_unfinished_jobs()):
            queue = self._queues[row.kind]
            with ExitStack() as resources:
                taken_job = self._database.write(partial(self._take_over_job, row.id, resources))
                if taken_job and queue.resume:
                    self.queue_job(taken_job, queue.resume, resources)
                else:
                    queue.clean_up()

    def _is_abandoned(self, row: JobRow) -> bool:
        if row.finished_at or row.id in self._local_jobs:
            return False
        is_stale = row.heartbeat_at < get_utc_now() - _HEARTBEAT_TIMEOUT
        return is_stale or not self._database.has_replicas

    def _take_over_job(
        self, job_id: str, resources: ExitStack, transaction: Transaction
    ) -> JobContext | None:
        """Return a new lease on `job_id`, or None if it is no longer abandoned or has failed."""
        row = _get_job_row(transaction, job_id)
        if not self._is_abandoned(row):
            return None
        if not self._queues[row.kind].resume:
            fail_job(transaction, job_id, Problem(Message("job_interrupted")))
            return None
        # A job that was only waiting in a queue did not cause the interruption.
        resume_count = row.resume_count + (row.state == "running")
        if resume_count > MAX_RESUME_COUNT:
            message = Message("job_resume_limit_exceeded", max_count=MAX_RESUME_COUNT)
            fail_job(transaction, job_id, Conflict(message))
            return None
        context = JobContext(self._database, job_id, row.kind, row.lease + 1)
        jobs.update_job(
            transaction,
            job_id,
            state="queued",
            stage="waiting",
            heartbeat_at=get_utc_now(),
            lease=context.lease,
            resume_count=resume_count,
        )
        self._register_job(context, resources)
        return context


def fail_job(transaction: Transaction, job_id: str, problem: Problem) -> None:
    """Mark `job_id` as failed with `problem`, unless it has already finished."""
    row, status = _get_job_row(transaction, job_id), get_http_status(problem)
    error = {"errors": [], **serialize_error(problem), "status": status}
    if jobs.finish_job(transaction, job_id, "failed", error=error):
        if event_kind := _EVENTS_BY_JOB_KIND[row.kind].failed:
            events.append_event(transaction, event_kind, row.author_key, row.model, job=job_id)
        if status < 500:
            idempotent_requests.set_error_status(transaction, job_id, status)
        elif row.version is None:
            # A server failure that changed nothing: a retry with the same key runs again.
            idempotent_requests.delete_request(transaction, job_id)


def _is_interruption(problem: Problem) -> bool:
    """Return whether `problem` is due to a shutdown, a database outage or a killed worker."""
    return isinstance(problem, Cancelled | Unavailable) or problem.code == "worker_killed"


def _get_job_row(transaction: Transaction, job_id: str, kind: JobKind | None = None) -> JobRow:
    row = jobs.find_job(transaction, job_id)
    if row is None or kind not in (None, row.kind):
        raise NotFound(Message("job_not_found"))
    return row
