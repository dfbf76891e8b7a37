"""Running a training task, and storing its result as a model's next version."""

from collections.abc import Callable, Iterator
from typing import Any

from loandesk.schemas.admin import EventKind
from loandesk.schemas.models import TrainingReport
from loandesk.scoring.cutoffs import list_cutoffs
from loandesk.services.models.releases import get_effective_policy
from loandesk.store import events, models
from loandesk.store.database import Transaction
from loandesk.workers.types import TrainedVersion

# The members of a model's summary that lists of versions include.
_HEADLINE_SUMMARY_KEYS = ("shape", "intercept", "weights", "leaves", "nodes")


def receive_version(
    task_items: Iterator[Any], on_progress: Callable[[float, str], object]
) -> TrainedVersion:
    """Consume the `task_items` of `train_version` up to the version, which leaves the chunks."""
    while not isinstance(item := next(task_items), TrainedVersion):
        on_progress(*item)
    return item


def store_version(
    transaction: Transaction,
    name: str,
    author_key: str | None,
    book_id: str | None,
    trained: TrainedVersion,
    note: str | None = None,
) -> int:
    """Store `trained` as the next version of model `name`, and return its number."""
    artifact, summary = trained.artifact, trained.report["summary"]
    policy, ranking = get_effective_policy(transaction, name, artifact), artifact.ranking
    threshold, scale = policy.threshold, artifact.get_points_scale(policy)
    report: TrainingReport = {
        **trained.report,
        "note": note,
        "summary": {key: summary[key] for key in _HEADLINE_SUMMARY_KEYS if key in summary},
        "threshold": threshold,
        "at_threshold": list_cutoffs(ranking, scale, [threshold])[0] if ranking else None,
        "blank_approvals": artifact.get_blank_approvals(threshold),
    }
    # Stored with the full summary, which a list of versions does not read.
    if characteristics := report.pop("characteristics", None):
        summary = {**summary, "characteristics": characteristics}
    models.upsert_model(transaction, name, [column.name for column in artifact.columns])
    number = models.insert_version(
        transaction, name, author_key, book_id, report, artifact.model_dump(mode="json"), summary
    )
    details = {"version": number, "rows": artifact.rows, "data_hash": report["data_hash"]}
    kind: EventKind = "version_imported" if "imported" in report else "version_trained"
    events.append_event(transaction, kind, author_key, name, **details)
    return number
