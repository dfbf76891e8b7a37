"""`Rollup`: the counts of one model version's binned decisions."""

from array import array
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from loandesk.monitoring.baseline import Baseline
from loandesk.monitoring.binned_decisions import (
    SUMMARY_DTYPE,
    BinnedDecisions,
    hash_reason_code,
)
from loandesk.monitoring.calibration import measure_performance
from loandesk.monitoring.grades import GradeRollup
from loandesk.schemas.monitoring import Performance
from loandesk.scoring.metrics import ScoredLoans
from loandesk.scoring.policy import APPROVE, REFER

# The label of a decision that has no review, or no outcome.
NO_LABEL = -1
OUTCOME_LABELS = ("good", "bad")
GOOD, BAD = range(2)
MAX_RECENT_DECISIONS = 1000


class Rollup:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        # Indexed by APPROVE, REFER and DECLINE.
        self.decision_counts = np.zeros(3, np.int64)
        self.final_approval_count = self.review_count = self.override_count = self.erased_count = 0
        self.reason_counts: Counter[str] = Counter()
        self.grades = GradeRollup()
        self.score_counts = np.zeros(len(baseline.score), np.int64)
        self.input_counts = [np.zeros(len(bins), np.int64) for bins in baseline.inputs]
        # One array of shape (bins, 2) per monitored column: not approved, and approved.
        self.group_counts = [np.zeros((len(bins), 2), np.int64) for bins in baseline.groups]
        # Keyed by month, such as "2025-03".
        self.monthly_decision_counts: dict[str, NDArray[np.int64]] = {}
        # The probabilities of the good and of the bad loans in month order, and each month's end
        # offsets. They dominate a report's memory, so they are extended and sorted in place.
        self._probabilities_by_outcome = array("d"), array("d")
        self._month_end_offsets: dict[str, list[int]] = {}
        # The last MAX_RECENT_DECISIONS unerased decisions, with the bins of their inputs.
        self.latest_decisions = BinnedDecisions(
            np.zeros(0, SUMMARY_DTYPE), np.zeros((0, len(baseline.inputs)), np.uint8), ()
        )

    def add(
        self, binned: BinnedDecisions, reviews: NDArray[np.int8], outcomes: NDArray[np.int8]
    ) -> None:
        """Count `binned`, whose decisions must be later than those already added.

        `reviews` holds the decision of each one's latest review, and `outcomes` holds GOOD or BAD.
        Both have shape (decisions,), with NO_LABEL where there is none.
        """
        decisions = binned.summaries["decision"].astype(np.int8)
        final_decisions = np.where(reviews == NO_LABEL, decisions, reviews)
        self.decision_counts += np.bincount(decisions, minlength=3)
        self.final_approval_count += int((final_decisions == APPROVE).sum())
        self.review_count += int((reviews != NO_LABEL).sum())
        self.override_count += int(((final_decisions != decisions) & (decisions != REFER)).sum())
        self.score_counts += self.baseline.score.count_values(binned.summaries["probability"])
        self.grades.add(binned.summaries, outcomes == GOOD, outcomes == BAD)
        self._add_reasons(binned)
        self._add_applicants(binned, final_decisions == APPROVE)
        self._add_months(binned, outcomes)
        self._update_latest_decisions(binned)

    def _update_latest_decisions(self, binned: BinnedDecisions) -> None:
        rows = np.flatnonzero(~binned.summaries["erased"])[-MAX_RECENT_DECISIONS:]
        if len(rows):
            summaries, bin_indices, _ = self.latest_decisions
            new_bin_indices = binned.bin_indices[rows, : bin_indices.shape[1]]
            self.latest_decisions = BinnedDecisions(
                np.concatenate((summaries, binned.summaries[rows])),
                np.concatenate((bin_indices, new_bin_indices)),
                (),
            ).select(slice(-MAX_RECENT_DECISIONS, None))

    def _add_reasons(self, binned: BinnedDecisions) -> None:
        hashes = binned.summaries["reasons"][binned.summaries["decision"] != APPROVE]
        # Out-of-distribution inputs share a reason code, which counts once per applicant.
        hashes.sort(axis=1)
        hashes[:, 1:][hashes[:, 1:] == hashes[:, :-1]] = 0
        codes_by_hash = {hash_reason_code(code): code for code in binned.reason_codes}
        distinct_hashes, counts = np.unique(hashes[hashes > 0], return_counts=True)
        for code_hash, count in zip(distinct_hashes.tolist(), counts.tolist(), strict=True):
            self.reason_counts[codes_by_hash[code_hash]] += count

    def _add_applicants(self, binned: BinnedDecisions, is_approved: NDArray[np.bool_]) -> None:
        bin_indices, is_erased = binned.bin_indices, binned.summaries["erased"]
        if is_erased.any():
            self.erased_count += int(is_erased.sum())
            bin_indices, is_approved = bin_indices[~is_erased], is_approved[~is_erased]
        for counts, column in zip(self.input_counts, bin_indices.T, strict=False):
            counts += np.bincount(column, minlength=len(counts))
        group_columns = bin_indices.T[len(self.input_counts) :]
        for table, column in zip(self.group_counts, group_columns, strict=False):
            table += np.bincount(2 * column + is_approved, minlength=table.size).reshape(-1, 2)

    def _add_months(self, binned: BinnedDecisions, outcomes: NDArray[np.int8]) -> None:
        summaries = binned.summaries
        first_month, last_month = summaries["time"][[0, -1]].astype("M8[M]")
        one_month = np.timedelta64(1, "M")
        months = np.arange(first_month, last_month + 2 * one_month, one_month)
        starts = summaries["time"].searchsorted(months.astype("M8[us]"))
        for month, start, end in zip(months.astype(str).tolist(), starts, starts[1:], strict=False):
            if start < end:
                counts = self.monthly_decision_counts.setdefault(month, np.zeros(3, np.int64))
                counts += np.bincount(summaries["decision"][start:end], minlength=3)
                for outcome, buffer in enumerate(self._probabilities_by_outcome):
                    has_outcome = outcomes[start:end] == outcome
                    buffer.frombytes(summaries["probability"][start:end][has_outcome].tobytes())
                self._month_end_offsets[month] = list(map(len, self._probabilities_by_outcome))

    def finalize_outcomes(self) -> tuple[dict[str, Performance], ScoredLoans]:
        """Return the performance by month, and all loans with an outcome.

        This sorts the buffers in place, so `add` must not be called afterwards.
        """
        good, bad = (np.frombuffer(buffer) for buffer in self._probabilities_by_outcome)
        performance_by_month = {}
        good_start = bad_start = 0
        for month, (good_end, bad_end) in self._month_end_offsets.items():
            loans = ScoredLoans.from_unsorted(good[good_start:good_end], bad[bad_start:bad_end])
            performance_by_month[month] = measure_performance(loans)
            good_start, bad_start = good_end, bad_end
        return performance_by_month, ScoredLoans.from_unsorted(good, bad)
