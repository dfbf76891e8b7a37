"""Decisions reduced to what a report counts: a few dozen bytes each, without applicant values."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Row
from loandesk.inputs.encoding import FeatureEncoder
from loandesk.monitoring.baseline import Baseline
from loandesk.scoring.scorer import MAX_REASONS

# Stored as raw bytes, so a change to this layout needs a migration that deletes the rollups.
SUMMARY_DTYPE = np.dtype(
    [
        ("id", "S16"),
        ("time", "<M8[us]"),
        ("version", "<u4"),
        ("probability", "<f8"),
        ("decision", "u1"),
        ("erased", "?"),
        # Results of `hash_reason_code`, padded with zeros.
        ("reasons", "<u4", (MAX_REASONS,)),
        # `hash_reason_code` of the grade's name, or zero.
        ("grade", "<u4"),
    ]
)

type DecisionSummaries = NDArray[Any]
type BinIndices = NDArray[np.uint8]


class BinnedDecisions(NamedTuple):
    # Shape (decisions,), of SUMMARY_DTYPE, sorted by id.
    summaries: DecisionSummaries
    # Shape (decisions, columns), in the order of `Baseline.column_bins`. Zeros if erased.
    bin_indices: BinIndices
    # The reason codes whose hashes occur in `summaries`.
    reason_codes: Sequence[str]

    def select(self, rows: slice | NDArray[np.bool_]) -> BinnedDecisions:
        """Return the decisions in the slice or mask `rows`."""
        return BinnedDecisions(self.summaries[rows], self.bin_indices[rows], self.reason_codes)


def hash_reason_code(code: str) -> int:
    """Return a stable non-zero hash of `code`, so that blocks are merged without remapping."""
    return zlib.crc32(code.encode()) or 1


class ApplicantBinner:
    """Assigns applicants to the bins of one model version's baseline."""

    def __init__(self, baseline: Baseline, columns: Mapping[str, Column]) -> None:
        self._column_bins = baseline.column_bins
        self._encoder = FeatureEncoder(
            [columns[bins.name] for bins in self._column_bins], list(columns.values())
        )
        # Monitored columns are optional in an application.
        self._defaults = dict.fromkeys(bins.name for bins in baseline.groups)
        self.width = len(self._column_bins)

    def assign_bins(self, applicants: Sequence[Row]) -> BinIndices:
        """Return the bin indices of `applicants`, with shape (applicants, width)."""
        optional_names = self._defaults.keys()
        rows = [
            row if row.keys() >= optional_names else {**self._defaults, **row} for row in applicants
        ]
        columns = zip(self._column_bins, self._encoder.encode(rows).T, strict=True)
        return np.array([bins.assign_bins(values) for bins, values in columns], np.uint8).T
