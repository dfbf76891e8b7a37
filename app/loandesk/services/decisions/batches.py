"""Batch scoring, committed one slice at a time so that single requests are not starved."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from loandesk.columnar import pack_numbers
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from loandesk.problems import Forbidden, InvalidInput, StillRunning
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import DecisionResponse
from loandesk.scoring.batches import DecidedSlice
from loandesk.services.access import AccessService
from loandesk.services.decisions.batch_sources import FileSource, JsonSource
from loandesk.services.decisions.pipeline import (
    DecidedGroup,
    DecisionContext,
    RequestOrigins,
    ScoringOptions,
    count_recorded_decisions,
    rebuild_response,
)
from loandesk.services.decisions.slice_results import FailedRow, SliceResults
from loandesk.services.idempotency import IdempotencyGuard, IdempotentAttempt, build_erased_error
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.permissions import Permission, Principal
from loandesk.services.spool import UploadSpool
from loandesk.store import decisions, erased_batch_rows
from loandesk.store.database import Database
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.repeats import Repeats
from loandesk.workers.pool import WorkerPool

_MAX_COMMIT_ROWS = 500
_MAX_COMMIT_CELLS = 20_000


@dataclass(frozen=True)
class BatchRequest:
    upload: BinaryIO
    # None if `upload` is a JSON array.
    file_options: FileOptions | None
    options: ScoringOptions
    record: bool = True
    idempotency_key: str | None = None
    # A version to use instead of the live one.
    candidate_version: int | None = None

    def __post_init__(self) -> None:
        if self.record and self.candidate_version:
            raise InvalidInput.for_field("version", Message("candidate_cannot_record"))


@dataclass(frozen=True)
class BatchState:
    caller: Principal
    context: DecisionContext
    record: bool
    attempt: IdempotentAttempt | None
    # Whether to fail, instead of adopting its rows, if a request with the same hash is running.
    rejects_concurrent_use: bool
    # Whether an earlier request with the same hash has recorded some rows.
    is_resumed: bool


class PreparedBatch(NamedTuple):
    source: FileSource | JsonSource
    state: BatchState

    def describe_content(self) -> list[object]:
        """Return what an identical repeat has in common. Its hash is stored, so this is fixed."""
        context = self.state.context
        return [
            *(context.deployment.model, context.deployment.version, context.deployment.policy),
            *(context.threshold, context.language, self.source.hash_content()),
        ]


def check_batch_permission(caller: Principal, *, record: bool) -> None:
    """Raise `Forbidden` if `record` is set and `caller` may only run dry batches."""
    if record and not caller.has_permission(Permission.SCORE):
        raise Forbidden(Message("recorded_batch_forbidden"))


def compute_commit_size(context: DecisionContext) -> int:
    """Return the number of rows in one commit, which blocks single requests while it runs."""
    column_count = len(context.deployment.validator.columns)
    return min(_MAX_COMMIT_ROWS, _MAX_COMMIT_CELLS // column_count + 1)


@dataclass(frozen=True)
class BatchService:
    database: Database
    access: AccessService
    idempotency: IdempotencyGuard
    registry: ModelRegistry
    spool: UploadSpool
    workers: WorkerPool
    limits: Limits
    secret: bytes

    def score_batch(
        self, caller: Principal, request: BatchRequest, warnings: list[ApiWarning]
    ) -> Generator[SliceResults]:
        """Yield one result per row of `request`, in order. Each slice is committed first.

        The warnings about its file are appended to `warnings`.
        """
        with self.prepare_batch(caller, request) as (source, state):
            summary, slices = source.decide_rows(state.context, record=request.record)
            warnings += summary.warnings
            if request.record:
                size = compute_commit_size(state.context)
                slices = (part for each in slices for part in each.split(size))
            yield from self.commit_slices(state, slices)

    @contextmanager
    def prepare_batch(self, caller: Principal, request: BatchRequest) -> Iterator[PreparedBatch]:
        """Spool `request`, lock its idempotency key, and select its version and policy."""
        check_batch_permission(caller, record=request.record)
        with ExitStack() as resources:
            path = resources.enter_context(self.spool.store_upload(request.upload))
            source = self.create_source(path, request.file_options)
            attempt = original = None
            if request.record and request.idempotency_key is not None:
                payloads = (["batch", *request.options, f] for f in source.compute_fingerprints())
                attempt = resources.enter_context(
                    self.idempotency.lock_attempt(caller, request.idempotency_key, *payloads)
                )
                attempt = self.database.write(attempt.add_batch_salt)
                with self.database.read() as transaction:
                    original = attempt.find_decision(transaction)

            if attempt and original:
                caller.check_model_access(original.model)
                # An interrupted batch is completed by the version and policy that began it.
                if isinstance(source, FileSource) and original.payload_hash != attempt.payload_hash:
                    source = replace(source, counts_label_rows=True)
                attempt = attempt.copy_with_hashes(original)
                context = DecisionContext.from_row(self.registry, original)
            else:
                context = DecisionContext.from_options(
                    self.registry,
                    caller,
                    request.options,
                    source.read_field_names,
                    request.candidate_version,
                )
            has_key, is_resumed = attempt is not None, original is not None
            state = BatchState(caller, context, request.record, attempt, has_key, is_resumed)
            if request.record and not has_key:
                content = PreparedBatch(source, state).describe_content()
                attempt, is_resumed = self.database.write(
                    lambda transaction: self.idempotency.resolve_content_attempt(
                        transaction, caller, content
                    )
                )
                state = replace(state, attempt=attempt, is_resumed=is_resumed)
            yield PreparedBatch(source, state)

    def create_source(self, path: Path, options: FileOptions | None) -> FileSource | JsonSource:
        """Return the source for the upload at `path`, which is JSON if `options` is None."""
        if options is None:
            return JsonSource(path, self.workers, self.limits)
        return FileSource(path, self.workers, self.limits, options)

    def _prepare_slice(
        self, state: BatchState, decided: DecidedSlice
    ) -> tuple[SliceResults, DecisionColumns | None]:
        """Return the results of `decided`, and the rows that remain to be recorded."""
        recorded = {}
        if state.attempt and state.is_resumed:
            recorded = self._load_recorded_results(state.attempt, decided.row_range)
        if recorded:
            indices = np.flatnonzero(~np.isin(decided.row_numbers, list(recorded)))
            decided = decided.select(indices, decided.invalid_rows)
        failures = [
            FailedRow(number, row.reference, row.problem)
            for number, row in decided.invalid_rows.items()
        ]
        results, columns = SliceResults([], [], failures), None
        if row_count := len(decided.row_numbers):
            # A batch keeps its version, but stops if its key is revoked. A retired model records
            # nothing more.
            self.access.check_active(state.caller)
            if state.record:
                self.registry.get_live_deployment(state.context.deployment.model)
            row_numbers = pack_numbers(decided.row_numbers)
            group = DecidedGroup.from_results(
                state.context, decided.details, decided.results, needs_ids=state.record
            )
            responses = group.build_response_columns(is_recorded=state.record)
            results = SliceResults(row_numbers, responses, failures)
            if state.record:
                caller_keys, attempts = [state.caller.id] * row_count, [state.attempt] * row_count
                origins = RequestOrigins(caller_keys, attempts, row_numbers)
                columns = group.build_columns(origins, self.secret)
        return SliceResults.from_rows(
            results.to_rows() | recorded
        ) if recorded else results, columns

    def _load_recorded_results(
        self, attempt: IdempotentAttempt, row_numbers: range
    ) -> dict[int, DecisionResponse | FailedRow]:
        row_range = attempt.request_hash, row_numbers[0], row_numbers[-1]
        with self.database.read() as transaction:
            rows = decisions.get_request_rows(transaction, *row_range)
            erased_numbers = erased_batch_rows.list_row_numbers(transaction, *row_range)
        return {
            **{number: rebuild_response(row) for number, row in rows.items()},
            **{number: FailedRow(number, None, build_erased_error()) for number in erased_numbers},
        }

    def commit_slices(
        self, state: BatchState, slices: Iterator[DecidedSlice]
    ) -> Generator[SliceResults]:
        """Yield the results of `slices` after their commits, which overlap with sealing."""
        committed: list[SliceResults] = []

        def wait_for_commit(*arguments: Any) -> None:
            committed.append(self._wait_for_commit(state, *arguments))

        # Closing the stack waits for the commit in progress, which a failing batch must also do.
        with ExitStack() as pending_commit:
            for decided in slices:
                results, columns = self._prepare_slice(state, decided)
                pending_commit.close()
                if columns:
                    commit = self.database.append_decisions([columns])
                    pending_commit.callback(wait_for_commit, commit, columns, decided, results)
                else:
                    committed.append(results)
                yield from committed
                committed.clear()
        yield from committed

    def _wait_for_commit(
        self,
        state: BatchState,
        commit: Future[Repeats],
        columns: DecisionColumns,
        decided: DecidedSlice,
        results: SliceResults,
    ) -> SliceResults:
        """Return `results` after `commit`, or those that a concurrent repeat stored first."""
        try:
            commit.result()
        except StillRunning:
            if state.rejects_concurrent_use:
                raise
            results, remaining = self._prepare_slice(replace(state, is_resumed=True), decided)
            if remaining:
                raise
        else:
            count_recorded_decisions(columns)
        return results
