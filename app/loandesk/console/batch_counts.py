"""Counts of a batch's rows by decision, which a page shows beside the download."""

from collections import Counter
from collections.abc import Iterable, Iterator

from loandesk.columnar import extract_column
from loandesk.messages import Message
from loandesk.services.decisions.slice_results import SliceResults


class BatchCounts:
    def __init__(self) -> None:
        self._decision_counts = Counter[str]()
        self.failure_count = 0

    def add_slice(self, results: SliceResults) -> None:
        self._decision_counts.update(extract_column(results.responses, "decision"))
        self.failure_count += len(results.failures)

    def count_slices(self, slices: Iterable[SliceResults]) -> Iterator[SliceResults]:
        """Yield `slices`, and add each to these counts."""
        for results in slices:
            self.add_slice(results)
            yield results

    @property
    def message(self) -> Message:
        return Message(
            "batch_counts",
            approved=self._decision_counts["approve"],
            referred=self._decision_counts["refer"],
            declined=self._decision_counts["decline"],
            failed=self.failure_count,
        )
