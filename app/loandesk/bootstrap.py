"""The composition root: builds the services from settings, and runs their background tasks."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loandesk.services.access import AccessService
from loandesk.services.audit import AuditService
from loandesk.services.batch_jobs.execution import BatchExecutor
from loandesk.services.batch_jobs.expiry import (
    EXPIRY_INTERVAL_SECONDS,
    BatchExpiry,
    purge_obsolete_chunks,
)
from loandesk.services.batch_jobs.queries import BatchJobQueries
from loandesk.services.batch_jobs.submission import BatchSubmitter
from loandesk.services.chain.appending import ChainService
from loandesk.services.decisions.batches import BatchService
from loandesk.services.decisions.commit_queue import CommitQueue
from loandesk.services.decisions.outcomes import OutcomeService
from loandesk.services.decisions.queries import DecisionQueries
from loandesk.services.decisions.reviews import ReviewService
from loandesk.services.decisions.scoring import ScoringService
from loandesk.services.idempotency import IdempotencyGuard
from loandesk.services.job_search import JobSearch
from loandesk.services.jobs import JobRunner
from loandesk.services.models.books import BookService
from loandesk.services.models.datasets import DatasetService
from loandesk.services.models.evaluations import EvaluationService
from loandesk.services.models.exports import ExportService
from loandesk.services.models.imports import ImportService
from loandesk.services.models.policy_previews import PolicyPreviewService
from loandesk.services.models.queries import ModelQueries
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import ReleaseService
from loandesk.services.models.starters import StarterInstaller
from loandesk.services.models.training import TrainingService
from loandesk.services.models.training_previews import TrainingPreviewService
from loandesk.services.monitoring.comparison import ComparisonService
from loandesk.services.monitoring.finding_messages import FINDING_INTERVAL_SECONDS, FindingPublisher
from loandesk.services.monitoring.gauges import GaugeService
from loandesk.services.monitoring.reports import MonitoringService
from loandesk.services.monitoring.rollups import ROLLUP_INTERVAL_SECONDS, RollupService
from loandesk.services.operations.cache_refresh import CacheRefresher
from loandesk.services.outbox.destinations import HostAllowlist
from loandesk.services.outbox.dispatching import WebhookDispatcher
from loandesk.services.outbox.feed import ChangeFeedService
from loandesk.services.outbox.webhooks import WebhookService
from loandesk.services.periodic_tasks import run_periodically
from loandesk.services.privacy.erasure import ErasureService
from loandesk.services.privacy.holds import HoldService
from loandesk.services.privacy.retention import RETENTION_INTERVAL_SECONDS, RetentionTask
from loandesk.services.sessions import SessionService
from loandesk.services.single_sign_on import SingleSignOnService
from loandesk.services.spool import UploadSpool, open_spool
from loandesk.settings import Settings
from loandesk.store import installation
from loandesk.store.backends import create_backend
from loandesk.store.database import STALL_CHECK_INTERVAL_SECONDS, Database
from loandesk.store.migration import upgrade_schema
from loandesk.store.restore_marker import check_restore_complete
from loandesk.workers.pool import WorkerPool


@dataclass(frozen=True)
class Services:
    """What the API and the console call. No service receives this object."""

    settings: Settings
    # Keys the console's session cookies.
    secret: bytes
    # Where a first start writes the admin key; None on PostgreSQL.
    admin_key_file: Path | None
    access: AccessService
    sessions: SessionService
    single_sign_on: SingleSignOnService | None
    audit: AuditService
    chain: ChainService
    cache_refresher: CacheRefresher
    spool: UploadSpool
    job_runner: JobRunner
    job_search: JobSearch
    registry: ModelRegistry
    models: ModelQueries
    releases: ReleaseService
    books: BookService
    datasets: DatasetService
    training: TrainingService
    training_previews: TrainingPreviewService
    exports: ExportService
    imports: ImportService
    evaluations: EvaluationService
    starters: StarterInstaller
    scoring: ScoringService
    batches: BatchService
    batch_submitter: BatchSubmitter
    batch_jobs: BatchJobQueries
    batch_expiry: BatchExpiry
    decisions: DecisionQueries
    reviews: ReviewService
    outcomes: OutcomeService
    holds: HoldService
    erasure: ErasureService
    retention: RetentionTask | None
    rollups: RollupService
    monitoring: MonitoringService
    comparison: ComparisonService
    policy_previews: PolicyPreviewService
    gauges: GaugeService
    changes: ChangeFeedService
    webhooks: WebhookService
    webhook_dispatcher: WebhookDispatcher
    finding_publisher: FindingPublisher


@contextmanager
def open_services(settings: Settings, workers: WorkerPool | None = None) -> Iterator[Services]:
    """Open and migrate the database of `settings`, and yield the services on it.

    `workers` lets several installations in one process share a pool. By default each has its own.
    """
    backend = create_backend(settings.database_url)
    with ExitStack() as resources:
        resources.enter_context(backend.lock_exclusively())
        database = resources.enter_context(closing(Database(backend)))
        # Before the first write, which a frozen replica could block.
        if database.has_replicas:
            task = database.terminate_stalled_writes
            resources.enter_context(run_periodically("stalls", STALL_CHECK_INTERVAL_SECONDS, task))
        database.write(check_restore_complete)
        database.write(upgrade_schema)
        spool = resources.enter_context(open_spool(backend.file and backend.file.parent))
        if workers is None:
            workers = resources.enter_context(closing(WorkerPool(settings.max_training_seconds)))
        yield _build_services(settings, database, spool, workers)


@contextmanager
def run_background_tasks(services: Services) -> Iterator[None]:
    """Run chaining, jobs, monitoring rollups, webhooks and retention until the block exits."""
    services.books.purge_deleted_books()
    with ExitStack() as tasks:
        # First, so that it stops last and chains what the other tasks wrote.
        tasks.enter_context(services.chain.run_chaining())
        tasks.enter_context(services.job_runner.run_heartbeat())
        expire = services.batch_expiry.delete_expired_data
        tasks.enter_context(run_periodically("batch expiry", EXPIRY_INTERVAL_SECONDS, expire))
        tasks.enter_context(services.access.usage.run_flushing())
        update_segments = services.rollups.update_segments
        tasks.enter_context(run_periodically("rollups", ROLLUP_INTERVAL_SECONDS, update_segments))
        if services.settings.webhook_hosts:
            tasks.enter_context(services.webhook_dispatcher.run_dispatching())
            publish = services.finding_publisher.publish_new_findings
            tasks.enter_context(run_periodically("findings", FINDING_INTERVAL_SECONDS, publish))
        if services.retention:
            erase = services.retention.erase_expired_data
            tasks.enter_context(run_periodically("retention", RETENTION_INTERVAL_SECONDS, erase))
        yield


def _build_services(
    settings: Settings, database: Database, spool: UploadSpool, workers: WorkerPool
) -> Services:
    secret = database.write(installation.get_or_create_secret)
    book_limits, batch_limits = settings.book_limits, settings.batch_limits
    idempotency = IdempotencyGuard(secret)
    admin_token = settings.admin_key.get_secret_value() if settings.admin_key else None
    access = AccessService(database, idempotency, secret, admin_token)
    registry = ModelRegistry(database)
    registry.refresh_cache()
    models = ModelQueries(database, registry, access)
    releases = ReleaseService(
        database, registry, require_second_approver=settings.require_second_approver
    )
    books = BookService(database)
    datasets = DatasetService(database, registry, spool, workers, book_limits)
    job_runner = JobRunner(database)
    job_runner.register_kind("training", clean_up=books.delete_orphaned_books)
    batches = BatchService(
        database, access, idempotency, registry, spool, workers, batch_limits, secret
    )
    batch_executor = BatchExecutor(database, access, registry, batches, spool, secret)
    batch_expiry = BatchExpiry(database, settings.retention_days)
    job_runner.register_kind(
        "batch", clean_up=partial(purge_obsolete_chunks, database), resume=batch_executor.run_batch
    )
    commit_queue = CommitQueue(database, secret, settings.max_waiting_decisions)
    decisions = DecisionQueries(database, registry, access, secret)
    rollups = RollupService(database, registry, spool)
    monitoring = MonitoringService(database, registry, rollups)
    gauges = GaugeService(registry, monitoring)
    allowlist = HostAllowlist(settings.webhook_hosts)
    database_file, retention_days = database.backend.file, settings.retention_days
    return Services(
        settings=settings,
        secret=secret,
        admin_key_file=database_file and database_file.with_name("admin.key"),
        access=access,
        sessions=SessionService(database),
        single_sign_on=SingleSignOnService(access, settings) if settings.oidc_issuer else None,
        audit=AuditService(database, access),
        chain=ChainService(database, lambda: spool.is_busy),
        cache_refresher=CacheRefresher(database, access, registry),
        spool=spool,
        job_runner=job_runner,
        job_search=JobSearch(database, access),
        registry=registry,
        models=models,
        releases=releases,
        books=books,
        datasets=datasets,
        training=TrainingService(
            database=database,
            access=access,
            idempotency=idempotency,
            job_runner=job_runner,
            registry=registry,
            queries=models,
            releases=releases,
            books=books,
            datasets=datasets,
            spool=spool,
            workers=workers,
            limits=book_limits,
            secret=secret,
        ),
        training_previews=TrainingPreviewService(database, books, spool, workers, book_limits),
        exports=ExportService(registry, models, releases, workers),
        imports=ImportService(database, registry, models, releases, spool, workers),
        evaluations=EvaluationService(database, registry, spool, workers, book_limits),
        starters=StarterInstaller(database, registry, books, workers, secret),
        scoring=ScoringService(database, registry, idempotency, commit_queue),
        batches=batches,
        batch_submitter=BatchSubmitter(
            database, idempotency, job_runner, batches, batch_executor, secret
        ),
        batch_jobs=BatchJobQueries(database, access, job_runner, batch_expiry),
        batch_expiry=batch_expiry,
        decisions=decisions,
        reviews=ReviewService(database, decisions),
        outcomes=OutcomeService(database, spool, workers, batch_limits, secret),
        holds=HoldService(database, access, secret),
        erasure=ErasureService(database, job_runner, spool, workers, secret),
        retention=RetentionTask(database, books, secret, retention_days)
        if retention_days
        else None,
        rollups=rollups,
        monitoring=monitoring,
        policy_previews=PolicyPreviewService(database, registry, releases, datasets),
        comparison=ComparisonService(database, registry),
        gauges=gauges,
        changes=ChangeFeedService(database),
        webhooks=WebhookService(database, access, allowlist, secret),
        webhook_dispatcher=WebhookDispatcher(
            database, allowlist, secret, settings.webhook_timeout_seconds
        ),
        finding_publisher=FindingPublisher(database, registry, gauges),
    )
