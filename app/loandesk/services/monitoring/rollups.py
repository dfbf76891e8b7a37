"""Background aggregation of decisions for monitoring, off the request path.

A periodic task splits each model's decisions into segments, and stores their binned form.
Decisions are never deleted, so a segment is complete if it has as many rows as its id range has
decisions. Readers check that, and bin whatever is missing: a late commit, or the newest decisions.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import compress, groupby

import numpy as np

from loandesk.monitoring.binned_decisions import (
    SUMMARY_DTYPE,
    BinnedDecisions,
    DecisionSummaries,
    hash_reason_code,
)
from loandesk.problems import Unavailable
from loandesk.scoring.policy import DECISION_LABELS
from loandesk.scoring.scorer import MAX_REASONS
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.spool import UploadSpool
from loandesk.store import models, rollups
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import TIME_PREFIX_LENGTH, get_id_prefix, get_utc_now
from loandesk.store.rollups import IdRange, MonitoredColumns, SegmentRow

SEGMENT_SIZE = 1000
ROLLUP_INTERVAL_SECONDS = 1
_SEGMENTS_PER_READ = 25
# Nearly every commit lands within this time of its ids, so few segments need rebuilding.
_COMMIT_DELAY = timedelta(seconds=1)
# A caller is waiting for an upload, so it has priority over its rollups.
_DELAY_DURING_UPLOAD = timedelta(seconds=10)


class RollupService:
    def __init__(self, database: Database, registry: ModelRegistry, spool: UploadSpool) -> None:
        self._database = database
        self._registry = registry
        self._spool = spool

    def update_segments(self, stop_event: threading.Event) -> None:
        """Rebuild invalidated segments and append new ones, until done or `stop_event` is set."""
        with self._database.read() as transaction:
            names = [model.name for model in models.list_models(transaction)]
            invalidated_ranges = rollups.list_invalidated_ranges(transaction)
        for id_range in invalidated_ranges:
            if not stop_event.is_set():
                self._save_segment(self._build_segment(id_range))
        delay = _DELAY_DURING_UPLOAD if self._spool.is_busy else _COMMIT_DELAY
        max_id = get_id_prefix(get_utc_now() - delay)
        for name in names:
            while not stop_event.is_set():
                with self._database.read() as transaction:
                    after_id = rollups.get_last_segmented_id(transaction, name)
                    unsegmented = IdRange(name, after_id, max_id)
                    last_id = rollups.find_nth_id(transaction, unsegmented, SEGMENT_SIZE)
                if last_id is None:
                    break
                self._save_segment(self._build_segment(IdRange(name, after_id, last_id)))

    def iterate_binned_decisions(self, id_range: IdRange) -> Iterator[BinnedDecisions]:
        """Yield every decision of `id_range` once, in order, and possibly some outside it."""
        while True:
            with self._database.read() as transaction:
                segments = rollups.list_segments(transaction, id_range, _SEGMENTS_PER_READ)
                is_complete = not segments or _are_segments_complete(transaction, segments)
            if not segments:
                break
            if not is_complete:
                segments = list(map(self._repair_segment, segments))
            yield from _decode_segments(segments)
            id_range = replace(id_range, after_id=segments[-1].last_id)
        while id_range.after_id < id_range.last_id:
            with self._database.read() as transaction:
                last_id = rollups.find_nth_id(transaction, id_range, SEGMENT_SIZE)
            last_id = last_id or id_range.last_id
            yield from _decode_segments([self._build_segment(replace(id_range, last_id=last_id))])
            id_range = replace(id_range, after_id=last_id)

    def _repair_segment(self, segment: SegmentRow) -> SegmentRow:
        with self._database.read() as transaction:
            if _are_segments_complete(transaction, [segment]):
                return segment
        segment = self._build_segment(segment.id_range)
        # A full disk must not prevent a report.
        with suppress(Unavailable):
            self._save_segment(segment)
        return segment

    def _save_segment(self, segment: SegmentRow) -> None:
        erased_count = np.frombuffer(segment.summaries, SUMMARY_DTYPE)["erased"].sum()

        def save_if_current(transaction: Transaction) -> None:
            # An erasure since the segment was built must not be undone.
            actual_count = rollups.count_decisions(transaction, segment.id_range, erased_only=True)
            if actual_count == erased_count:
                rollups.save_segment(transaction, segment)

        self._database.write(save_if_current)

    def _build_segment(self, id_range: IdRange) -> SegmentRow:
        with self._database.read() as transaction:
            columns = rollups.get_monitored_columns(transaction, id_range)
        summaries, reason_codes = _summarize_decisions(columns)
        binners = {
            version: self._registry.get_artifact(id_range.model, version).binner
            for version in set(columns.version)
        }
        width = max((binner.width for binner in binners.values()), default=0)
        bin_indices = np.zeros((len(summaries), width), np.uint8)
        for version, binner in binners.items():
            mask = (summaries["version"] == version) & ~summaries["erased"]
            applicants = [values or {} for values in compress(columns.applicant, mask.tolist())]
            bin_indices[mask, : binner.width] = binner.assign_bins(applicants)
        order = summaries["id"].argsort()
        return SegmentRow(
            id_range.model,
            id_range.after_id,
            id_range.last_id,
            reason_codes,
            summaries[order].tobytes(),
            bin_indices[order].tobytes(),
        )


def _count_rows(segment: SegmentRow) -> int:
    return len(segment.summaries) // SUMMARY_DTYPE.itemsize


def _are_segments_complete(transaction: Transaction, segments: Sequence[SegmentRow]) -> bool:
    id_range = replace(segments[0].id_range, last_id=segments[-1].last_id)
    valid_count = sum(_count_rows(s) for s in segments if s.bin_indices is not None)
    return rollups.count_decisions(transaction, id_range) == valid_count


def _decode_segments(segments: Sequence[SegmentRow]) -> Iterator[BinnedDecisions]:
    """Yield `segments` as arrays, concatenating consecutive ones with equally many columns."""

    def get_width(segment: SegmentRow) -> int:
        return len(segment.bin_indices or b"") // _count_rows(segment)

    for width, group in groupby((s for s in segments if s.summaries), get_width):
        members = list(group)
        summaries = np.frombuffer(b"".join(s.summaries for s in members), SUMMARY_DTYPE)
        bin_indices = np.frombuffer(b"".join(s.bin_indices or b"" for s in members), np.uint8)
        reason_codes = sorted({code for segment in members for code in segment.reason_codes})
        yield BinnedDecisions(summaries, bin_indices.reshape(len(summaries), width), reason_codes)


def _summarize_decisions(columns: MonitoredColumns) -> tuple[DecisionSummaries, list[str]]:
    """Return one summary per decision in `columns`, and the distinct reason codes."""
    summaries = np.zeros(len(columns.id), SUMMARY_DTYPE)
    summaries["id"] = np.frombuffer(bytes.fromhex("".join(columns.id)), SUMMARY_DTYPE["id"])
    summaries["time"] = [int(id[:TIME_PREFIX_LENGTH], 16) for id in columns.id]
    summaries["version"], summaries["probability"] = columns.version, columns.probability
    summaries["decision"] = list(map(DECISION_LABELS.index, columns.decision))
    summaries["erased"] = [applicant is None for applicant in columns.applicant]
    summaries["grade"] = [hash_reason_code(grade) if grade else 0 for grade in columns.grade]
    codes = [reason["code"] for reasons in columns.reasons for reason in reasons]
    hashes_by_code = {code: hash_reason_code(code) for code in set(codes)}
    is_filled = np.arange(MAX_REASONS) < np.array(list(map(len, columns.reasons)))[:, None]
    summaries["reasons"][is_filled] = [hashes_by_code[code] for code in codes]
    return summaries, sorted(hashes_by_code)
