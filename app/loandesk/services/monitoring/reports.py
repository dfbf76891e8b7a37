"""Monitoring reports on the recorded decisions of one version."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from loandesk.messages import Message
from loandesk.monitoring.aggregation import NO_LABEL, OUTCOME_LABELS, Rollup
from loandesk.monitoring.binned_decisions import BinnedDecisions
from loandesk.monitoring.report import compute_statistics
from loandesk.problems import InvalidInput
from loandesk.schemas.monitoring import MonitoringReport
from loandesk.scoring.policy import DECISION_LABELS
from loandesk.services.models.lookup import get_default_version_number, get_version_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.monitoring.rollups import RollupService
from loandesk.store import models, reviews_outcomes
from loandesk.store.database import Database
from loandesk.store.ids import ID_LENGTH, get_id_prefix
from loandesk.store.reviews_outcomes import LabelUpdate
from loandesk.store.rollups import IdRange

_POLICY_PAGE_SIZE = 100
_MAX_ID = "f" * ID_LENGTH


def check_period(since: datetime | None, until: datetime | None) -> None:
    if since and until and since > until:
        raise InvalidInput.for_field("from", Message("period_reversed"))


class MonitoringService:
    def __init__(self, database: Database, registry: ModelRegistry, rollups: RollupService) -> None:
        self._database = database
        self._registry = registry
        self._rollups = rollups

    def build_report(
        self,
        name: str,
        version: int | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> MonitoringReport:
        """Return the report on `version` of model `name`, by default the live or latest one."""
        check_period(since, until)
        with self._database.read() as transaction:
            version = version or get_default_version_number(transaction, name)
            validation = get_version_row(transaction, name, version).report["validation"]
        artifact = self._registry.get_artifact(name, version)
        # An id sorts after its time prefix, which makes `since` inclusive and `until` exclusive.
        id_range = IdRange(
            name, get_id_prefix(since) if since else "", get_id_prefix(until) if until else _MAX_ID
        )
        bounds = [_pack_id(id_range.after_id), _pack_id(id_range.last_id)]
        rollup, counts_by_version = Rollup(artifact.baseline), Counter[int]()
        for binned in self._rollups.iterate_binned_decisions(id_range):
            binned = binned.select(slice(*binned.summaries["id"].searchsorted(bounds)))
            versions = binned.summaries["version"]
            counts = np.transpose(np.unique(versions, return_counts=True)).tolist()
            counts_by_version.update(dict(counts))
            if (mask := versions == version).any():
                self._add_to_rollup(rollup, name, binned if mask.all() else binned.select(mask))
        return {
            **compute_statistics(rollup, artifact.columns_by_name),
            "model": name,
            "version": version,
            "since": since,
            "until": until,
            "versions": [
                {"version": number, "decisions": count}
                for number, count in sorted(counts_by_version.items(), reverse=True)
            ],
            "validation_auc": validation["auc"] if validation else None,
            "grades": rollup.grades.compute_statistics(self._iterate_grade_names(name)),
        }

    def _iterate_grade_names(self, name: str) -> Iterator[str]:
        """Yield the grade names of every policy of model `name`, newest first."""
        cursor = None
        while True:
            with self._database.read() as transaction:
                rows = models.list_policies(transaction, name, cursor, _POLICY_PAGE_SIZE)
            if not rows:
                return
            yield from (grade["name"] for row in rows for grade in row.terms.get("grades", ()))
            cursor = rows[-1].policy

    def _add_to_rollup(self, rollup: Rollup, name: str, binned: BinnedDecisions) -> None:
        ids = np.ascontiguousarray(binned.summaries["id"])
        first_id, last_id = ids[:1].tobytes().hex(), ids[-1:].tobytes().hex()
        with self._database.read() as transaction:
            reviews = reviews_outcomes.get_review_updates(transaction, first_id, last_id)
            outcomes = reviews_outcomes.get_outcome_updates(transaction, name, first_id, last_id)
        rollup.add(
            binned,
            _encode_latest_labels(ids, reviews, DECISION_LABELS),
            _encode_latest_labels(ids, outcomes, OUTCOME_LABELS),
        )


def _pack_id(id_prefix: str) -> bytes:
    return bytes.fromhex(id_prefix.ljust(ID_LENGTH, "0"))


def _encode_latest_labels(
    decision_ids: NDArray[np.bytes_], updates: Iterable[LabelUpdate], labels: Sequence[str]
) -> NDArray[np.int8]:
    """Return, for each of `decision_ids`, the index in `labels` of its last item in `updates`."""
    label_indices = np.full(len(decision_ids), NO_LABEL, np.int8)
    for label, joined_ids in updates:
        updated_ids = np.frombuffer(bytes.fromhex(joined_ids), decision_ids.dtype)
        indices = decision_ids.searchsorted(updated_ids)
        label_indices[indices[decision_ids[indices] == updated_ids]] = labels.index(label)
    return label_indices
