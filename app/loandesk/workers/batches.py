"""Reading and deciding a batch. Each function yields a `BatchSummary`, and then the slices."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from loandesk.allocator import retain_freed_memory
from loandesk.inputs.batch import BatchEncoder
from loandesk.inputs.json_parsing import read_json_rows
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Language
from loandesk.scoring.batches import BatchSummary, DecidedSlice, SliceDecider
from loandesk.scoring.engine import DecisionEngine

type BatchItems = Iterator[BatchSummary | DecidedSlice]

# polars and NumPy release the GIL for most of a slice's time.
_THREAD_COUNT = 2


@dataclass(frozen=True)
class DeciderSpec:
    """A `SliceDecider` for another process. An engine cannot be pickled."""

    # A pickled (ModelArtifact, Policy) pair, which is also the key of the worker's cache.
    engine_source: bytes
    encoder: BatchEncoder
    threshold: float
    language: Language
    explanation_revision: int

    def create_decider(self, engine: DecisionEngine | None = None) -> SliceDecider:
        """Return the decider, with `engine` if this process already has it."""
        engine = engine or _create_engine(self.engine_source)
        return SliceDecider(
            engine, self.encoder, self.threshold, self.language, self.explanation_revision
        )


@lru_cache(maxsize=4)
def _create_engine(source: bytes) -> Any:
    artifact, policy = pickle.loads(source)
    return artifact.create_engine(policy)


def decide_json(
    path: Path, limits: Limits, spec: DeciderSpec, engine: DecisionEngine | None = None
) -> BatchItems:
    decider, encoder = spec.create_decider(engine), spec.encoder
    rows = read_json_rows(path, limits.rows)
    yield BatchSummary(len(rows))
    slice_size = encoder.slice_size
    for start in range(0, len(rows), slice_size):
        applicants = list(map(encoder.validator.try_validate, rows[start : start + slice_size]))
        yield decider.decide_slice(encoder.encode_rows(applicants, start + 1))


def decide_file(
    path: Path, options: FileOptions, limits: Limits, spec: DeciderSpec, counts_label_rows: bool
) -> BatchItems:
    # The server imports this module, and must not load polars.
    from loandesk.ingest.batch_reader import read_applicants

    retain_freed_memory()
    decider, encoder = spec.create_decider(), spec.encoder
    applicants = read_applicants(
        path, options, limits, encoder.validator, counts_label_rows=counts_label_rows
    )
    yield BatchSummary(applicants.row_count, applicants.warnings)

    def decide_rows(row_numbers: range) -> DecidedSlice:
        return decider.decide_slice(encoder.encode_block(applicants.read_block(row_numbers)))

    row_ranges = applicants.split_row_numbers(encoder.slice_size)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        yield from executor.map(decide_rows, row_ranges, buffersize=_THREAD_COUNT + 1)
