"""The training task: from a file or a stored book to a version. Imported only by workers."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from loandesk.artifact import ModelArtifact
from loandesk.ingest.archive import pack_chunks, unpack_chunks
from loandesk.ingest.column_types import TypedColumn
from loandesk.ingest.dataset import build_dataset, load_dataset, read_monitored_columns
from loandesk.ingest.recorded_loans import append_recorded_loans, collect_reference_hashes
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import TrainingDataset
from loandesk.inputs.name_semantics import infer_direction
from loandesk.learning.characteristics import analyze_characteristics
from loandesk.learning.constraints import exclude_contradicted_features
from loandesk.learning.training import TrainingResult, exclude_unselected_features, train_model
from loandesk.monitoring.baseline import Baseline
from loandesk.schemas.models import TrainingSummary
from loandesk.scoring.blank_approvals import BlankApprovalTable
from loandesk.scoring.kinds import create_scorer
from loandesk.workers.types import Progress, TrainedVersion, TrainingTask

_SCORING_BLOCK_ROWS = 20_000


def run_training(task: TrainingTask, send: Callable[[object], None], inputs: Iterator[Any]) -> None:
    """Train as `task` specifies, and `send` progress, the version and any chunks to store."""
    start_time = time.perf_counter()
    spec, source = task.spec, task.source
    chunks: Iterable[DatasetChunk]
    if isinstance(source, Path):
        table, dataset = load_dataset(source, spec, task.limits)
        with source.open("rb") as file:
            data_hash = hashlib.file_digest(file, "sha256").hexdigest()
        chunks = pack_chunks(table, dataset, spec, task.secret)
    else:
        chunks, data_hash = list(islice(inputs, source.chunk_count)), source.data_hash
        table = unpack_chunks(chunks)
        dataset = build_dataset(table, spec)
    monitored_columns = read_monitored_columns(table, dataset, spec)
    characteristics = analyze_characteristics(dataset, spec)
    # Before recorded loans are appended, because they lack the inputs that were left out.
    dataset = exclude_contradicted_features(dataset, spec)
    if task.outcomes_until:
        dataset = exclude_unselected_features(dataset, spec)
        chunks = list(chunks)
        known_hashes = collect_reference_hashes(table, dataset, spec, chunks)
        dataset = append_recorded_loans(dataset, known_hashes, inputs)
    read_seconds = time.perf_counter() - start_time

    result = train_model(
        dataset, spec, lambda fraction, stage: send(Progress(0.1 + 0.8 * fraction, stage))
    )
    dataset = result.dataset
    artifact = ModelArtifact(
        model=result.model,
        columns=dataset.columns,
        features=tuple(column.name for column in dataset.features),
        rows=len(dataset.good),
        good_rows=int(dataset.good.sum()),
        constant=result.constant,
        ranking=result.ranking,
        baseline=build_baseline(dataset, result, monitored_columns),
        outcomes_until=task.outcomes_until,
        weighted_bad_rate=None
        if dataset.weights is None
        else float(np.average(~dataset.good, weights=dataset.weights)),
        refers_extrapolation=True,
        classes=result.classes,
        implied_trends={
            column.name: direction.trend
            for column in dataset.columns
            if column.range and (direction := infer_direction(column.name))
        },
    )
    blank_approval_table = BlankApprovalTable.from_dataset(
        dataset,
        create_scorer(result.model, dataset.features),
        artifact.create_default_policy().threshold,
    )
    artifact = artifact.model_copy(update={"blank_approval_table": blank_approval_table})
    report: TrainingSummary = {
        "spec": spec.model_dump(mode="json", exclude_unset=True),
        "data_hash": data_hash,
        "rows": artifact.rows,
        "good_rows": artifact.good_rows,
        "weighted_bad_rate": artifact.weighted_bad_rate,
        "features": list(artifact.features),
        "columns": artifact.model_dump(mode="json", include={"columns"})["columns"],
        "rows_left_out": dataset.rows_left_out,
        "summary": result.summary,
        "characteristics": characteristics,
        "validation": result.validation,
        "warnings": [*dataset.warnings, *result.warnings],
        "timings": {
            "read_seconds": read_seconds,
            "fit_seconds": result.fit_seconds,
            "total_seconds": time.perf_counter() - start_time,
        },
    }
    send(Progress(0.9, "storing"))
    send(TrainedVersion(artifact, report))
    if isinstance(source, Path):
        for chunk in chunks:
            send(chunk)


def build_baseline(
    dataset: TrainingDataset, result: TrainingResult, monitored_columns: Iterable[TypedColumn]
) -> Baseline:
    """Return the distributions of `dataset` and its scores, for later drift tests."""
    scorer = create_scorer(result.model, dataset.features)
    blocks = np.array_split(dataset.values, len(dataset.good) // _SCORING_BLOCK_ROWS + 1)
    probabilities = np.concatenate([scorer.predict_probabilities(block) for block in blocks])
    held_out = None
    if ranking := result.ranking:
        # A ranking's counts are cumulative: the rows at or above each probability.
        row_counts, bad_counts = (-np.diff([*counts, 0]) for counts in (ranking.rows, ranking.bad))
        held_out = np.array(ranking.probabilities), row_counts, bad_counts
    groups = [(typed.column, typed.values) for typed in monitored_columns]
    return Baseline.from_dataset(dataset, probabilities, groups, held_out)
