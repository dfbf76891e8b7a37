"""The functions that the server runs in a worker.

Each imports polars or a learner in its body, so that the server can refer to it without them.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from loandesk.exchange.specs import EvaluationTask, ImportSpec
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Column, Row
from loandesk.inputs.limits import Limits
from loandesk.inputs.outcome_reports import OUTCOME_FIELDS, OutcomeSlice, parse_outcome_rows
from loandesk.inputs.spec import DatasetSpec, FileOptions
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.exchange import Evaluation
from loandesk.schemas.inspection import Inspection
from loandesk.workers.preview_types import PreviewTask
from loandesk.workers.process import Channel
from loandesk.workers.types import (
    ExportTask,
    Progress,
    TrainedVersion,
    TrainingPoints,
    TrainingTask,
)


def inspect_file(path: Path, options: FileOptions, limits: Limits) -> Inspection:
    from loandesk.workers.inspection import run_inspection

    return run_inspection(path, options, limits)


def inspect_stored_book(channel: Channel) -> None:
    """Send the `Inspection` of the book whose chunks are the inputs."""
    from loandesk.ingest.archive import unpack_chunks
    from loandesk.ingest.inspection import inspect_stored_table

    channel.send(inspect_stored_table(unpack_chunks(channel.receive_inputs())))


def preview_training(task: PreviewTask, channel: Channel) -> None:
    """Send the `TrainingPreview` of `task`."""
    from loandesk.workers.preview import run_preview

    channel.send(run_preview(task, channel.receive_inputs()))


def read_column_names(path: Path, options: FileOptions, limits: Limits) -> list[str]:
    from loandesk.ingest.file_reader import read_rows

    return list(read_rows(path, options, limits, ()).names)


def read_file_outcomes(
    path: Path, options: FileOptions, limits: Limits, secret: bytes
) -> Iterator[OutcomeSlice]:
    from loandesk.ingest.batch_reader import read_fields

    rows, warnings = read_fields(path, options, limits, OUTCOME_FIELDS)
    if rows and ("outcome" not in rows[0] or len(rows[0]) < 2):
        raise InvalidInput(Message("outcome_columns_missing"))
    yield OutcomeSlice([], {}, warnings)
    yield from parse_outcome_rows(rows, secret)


def remove_reference_from_chunks(
    chunks: Sequence[DatasetChunk], reference_hash: bytes
) -> list[DatasetChunk]:
    from loandesk.ingest.archive import remove_reference

    return [remove_reference(chunk, reference_hash) for chunk in chunks]


def read_book_rows(chunks: Sequence[DatasetChunk], columns: Sequence[Column]) -> list[Row]:
    from loandesk.workers import book_rows

    return book_rows.read_book_rows(chunks, columns)


def sample_training_points(
    chunks: Sequence[DatasetChunk], spec: DatasetSpec, axes: Sequence[Column]
) -> TrainingPoints:
    from loandesk.workers import training_points

    return training_points.sample_training_points(chunks, spec, axes)


def train_version(task: TrainingTask, channel: Channel) -> None:
    """Send `Progress` items, then a `TrainedVersion`, then the chunks of an uploaded book."""
    channel.send(Progress(0, "reading"))
    from loandesk.workers.training import run_training

    run_training(task, channel.send, channel.receive_inputs())


def export_model(task: ExportTask) -> bytes:
    from loandesk.scoring.export import kinds, pmml, points_table, sql

    artifact = task.artifact
    model = kinds.ExportedModel(
        task.title, artifact.model, artifact.columns, artifact.feature_columns, task.policy_scale
    )
    if task.format == "sql":
        return sql.write_sql(model, task.dialect, task.table)
    return (pmml.write_pmml if task.format == "pmml" else points_table.write_points_table)(model)


def import_version(path: Path, spec: ImportSpec) -> TrainedVersion:
    from loandesk.exchange.importing import read_version

    return TrainedVersion(*read_version(path, spec))


def evaluate_version(path: Path, task: EvaluationTask) -> Evaluation:
    from loandesk.exchange.evaluation import evaluate_file

    return evaluate_file(path, task)
