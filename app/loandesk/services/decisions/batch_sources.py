"""The two sources of a batch's applicants: a JSON array and a file."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from loandesk.inputs.fingerprints import hash_json_batch
from loandesk.inputs.json_parsing import read_json_field_names
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import FileOptions
from loandesk.scoring.batches import BatchSummary, DecidedSlice
from loandesk.services.decisions.pipeline import DecisionContext
from loandesk.workers import tasks
from loandesk.workers.batches import BatchItems, DeciderSpec, decide_file, decide_json
from loandesk.workers.pool import WorkerPool

# Smaller JSON is parsed in the server, in less time than a round trip to a worker takes.
_MAX_INLINE_JSON_BYTES = 2**20


class Fingerprints(NamedTuple):
    """What identifies a batch's content for idempotency, now and before schema 0002."""

    current: object
    legacy: object


class DecidedBatch(NamedTuple):
    summary: BatchSummary
    # Decided as it is iterated.
    slices: Iterator[DecidedSlice]


@dataclass(frozen=True)
class JsonSource:
    path: Path
    workers: WorkerPool
    limits: Limits

    def compute_fingerprints(self) -> Fingerprints:
        return Fingerprints(self._call_parser(hash_json_batch), self.hash_content())

    def hash_content(self) -> object:
        return _hash_file(self.path)

    def read_field_names(self) -> Collection[str]:
        return self._call_parser(read_json_field_names)

    def decide_rows(self, context: DecisionContext, *, record: bool) -> DecidedBatch:
        decide = partial(decide_json, self.path, self.limits, _build_decider_spec(context, record))
        if self._is_small:
            return _start_batch(decide(context.deployment.engine), record)
        return _start_batch(self.workers.stream(decide), record)

    @property
    def _is_small(self) -> bool:
        return self.path.stat().st_size < _MAX_INLINE_JSON_BYTES

    def _call_parser[T](self, parser: Callable[[Path], T]) -> T:
        return parser(self.path) if self._is_small else self.workers.call(parser, self.path)


@dataclass(frozen=True)
class FileSource:
    path: Path
    workers: WorkerPool
    limits: Limits
    options: FileOptions
    # True to retry a batch of the first release, whose row numbers include headings and the like.
    counts_label_rows: bool = False

    def compute_fingerprints(self) -> Fingerprints:
        fingerprint = self.hash_content()
        # The two differ, so that a stored hash shows how its batch's rows were numbered.
        return Fingerprints([fingerprint, "label rows skipped"], fingerprint)

    def hash_content(self) -> object:
        return [_hash_file(self.path), self.options.model_dump()]

    def read_field_names(self) -> Collection[str]:
        return self.workers.call(tasks.read_column_names, self.path, self.options, self.limits)

    def decide_rows(self, context: DecisionContext, *, record: bool) -> DecidedBatch:
        spec = _build_decider_spec(context, record)
        items = self.workers.stream(
            decide_file, self.path, self.options, self.limits, spec, self.counts_label_rows
        )
        return _start_batch(items, record)


def _build_decider_spec(context: DecisionContext, record: bool) -> DeciderSpec:
    deployment = context.deployment
    encoder = replace(deployment.batch_encoder, serializes_values=record)
    return DeciderSpec(
        deployment.engine_source,
        encoder,
        context.threshold,
        context.language,
        context.explanation_revision,
    )


def _start_batch(items: BatchItems, record: bool) -> DecidedBatch:
    """Wait for the summary of `items`, or raise the problem of the upload as a whole."""
    summary = cast(BatchSummary, next(items))
    # A dry run needs no references.
    warnings = [w for w in summary.warnings if record or w["code"] != "reference_column_missing"]
    return DecidedBatch(summary._replace(warnings=warnings), cast(Iterator[DecidedSlice], items))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
