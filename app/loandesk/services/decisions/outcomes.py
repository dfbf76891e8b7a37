"""Reporting loan outcomes. A repeat changes nothing, and a correction keeps the earlier value.

A request may have a million rows, so what the server keeps of each is a few packed bytes.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np

from loandesk.inputs.limits import Limits
from loandesk.inputs.outcome_reports import (
    OUTCOMES_PER_SLICE,
    OutcomeReport,
    OutcomeSlice,
    read_json_outcomes,
)
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Language, Message
from loandesk.schemas.common import ApiWarning, Outcome
from loandesk.schemas.decisions import RejectedOutcome
from loandesk.services.models.lookup import get_model_row
from loandesk.services.permissions import Principal
from loandesk.services.spool import UploadSpool
from loandesk.store import decisions, reviews_outcomes
from loandesk.store.database import Database, Transaction
from loandesk.store.decisions import DecisionIdentity
from loandesk.store.ids import ID_LENGTH
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool

# Smaller JSON is parsed in the server, in less time than a round trip to a worker takes.
_MAX_INLINE_JSON_BYTES = 2**18


class OutcomeResult:
    """The counts of a request's rows by effect, its rejected rows and its file's warnings."""

    def __init__(self) -> None:
        self.counts = Counter(recorded=0, corrected=0, unchanged=0)
        self.warnings: list[ApiWarning] = []
        self._message_indices: dict[Message, int] = {}
        # Pairs of a row number and the index of its message.
        self._rejections = array("I")

    def reject_row(self, row_number: int, message: Message) -> None:
        index = self._message_indices.setdefault(message, len(self._message_indices))
        self._rejections.extend((row_number, index))

    def iterate_rejected(self, language: Language) -> Iterator[RejectedOutcome]:
        """Yield the rejected rows in order, with text in `language`."""
        rendered = [
            (message.code, message.serialize_parameters(), message.render(language))
            for message in self._message_indices
        ]
        pairs = np.array(self._rejections).reshape(-1, 2)
        for row_number, index in pairs[pairs[:, 0].argsort()]:
            code, parameters, detail = rendered[index]
            yield {"row": int(row_number), "code": code, "parameters": parameters, "detail": detail}


class _MatchedRows:
    """The rows that each match exactly one decision, as parallel packed arrays."""

    def __init__(self) -> None:
        self._ids, self._is_good, self._row_numbers = bytearray(), bytearray(), array("I")

    def add_row(self, decision_id: str, report: OutcomeReport) -> None:
        self._ids += decision_id.encode()
        self._is_good.append(report.outcome == "good")
        self._row_numbers.append(report.row_number)

    def resolve_duplicates(self, result: OutcomeResult) -> Iterator[dict[str, Outcome]]:
        """Yield, in slices, each decision's outcome if its rows agree. Reject the other rows."""
        order = np.frombuffer(self._ids, f"S{ID_LENGTH}").argsort()
        outcomes: dict[str, Outcome] = {}
        for decision_id, group in groupby(map(int, order), self._get_id):
            indices = list(group)
            if len({self._is_good[index] for index in indices}) > 1:
                for index in indices:
                    result.reject_row(self._row_numbers[index], Message("contradicted"))
                continue
            outcomes[decision_id] = "good" if self._is_good[indices[0]] else "bad"
            result.counts["unchanged"] += len(indices) - 1
            if len(outcomes) == OUTCOMES_PER_SLICE:
                yield outcomes
                outcomes = {}
        if outcomes:
            yield outcomes

    def _get_id(self, index: int) -> str:
        return self._ids[index * ID_LENGTH : (index + 1) * ID_LENGTH].decode()


@dataclass(frozen=True)
class OutcomeService:
    database: Database
    spool: UploadSpool
    workers: WorkerPool
    limits: Limits
    secret: bytes

    def report_outcomes(
        self, caller: Principal, upload: BinaryIO, options: FileOptions | None, model: str | None
    ) -> OutcomeResult:
        """Store the outcome of each row of `upload` that matches exactly one decision of `model`.

        `upload` is a file to read with `options`, or JSON if that is None.
        """
        if model is not None:
            with self.database.read() as transaction:
                get_model_row(transaction, model)
        result, matched_rows = OutcomeResult(), _MatchedRows()
        with self.spool.store_upload(upload) as path:
            for reports, errors, warnings in self._read_slices(path, options):
                result.warnings += warnings
                for row_number, cause in errors.items():
                    result.reject_row(row_number, Message("invalid", cause=cause))
                matches = self._match_decisions(caller, reports, model) if reports else []
                for report, ids in zip(reports, matches, strict=True):
                    if len(ids) == 1:
                        matched_rows.add_row(ids[0], report)
                    elif ids:
                        message = Message("several_matches", count=len(ids))
                        result.reject_row(report.row_number, message)
                    else:
                        result.reject_row(report.row_number, Message("no_match"))
        for outcomes in matched_rows.resolve_duplicates(result):
            self.database.write(partial(_store_outcomes, caller, outcomes, result))
        return result

    def _read_slices(self, path: Path, options: FileOptions | None) -> Iterable[OutcomeSlice]:
        if options:
            return self.workers.stream(
                tasks.read_file_outcomes, path, options, self.limits, self.secret
            )
        read = partial(read_json_outcomes, path, self.limits.rows, self.secret)
        return read() if path.stat().st_size < _MAX_INLINE_JSON_BYTES else self.workers.stream(read)

    def _match_decisions(
        self, caller: Principal, reports: Sequence[OutcomeReport], model: str | None
    ) -> list[list[str]]:
        """Return, for each of `reports`, the ids of the matching decisions of `caller`."""
        lookup_keys = [report.lookup_key for report in reports]
        ids = [key for key in lookup_keys if isinstance(key, str)]
        hashes = [key for key in lookup_keys if isinstance(key, bytes)]
        with self.database.read() as transaction:
            identities = decisions.find_identities(transaction, ids, hashes)
        visible_keys = caller.visible_caller_keys
        matches: dict[str | bytes | None, list[DecisionIdentity]] = defaultdict(list)
        for identity in identities:
            is_visible = visible_keys is None or identity.caller_key in visible_keys
            if (
                is_visible
                and caller.can_access_model(identity.model)
                and model in (None, identity.model)
            ):
                matches[identity.id].append(identity)
                matches[identity.reference_hash].append(identity)
        # A decision without a reference, including an erased one, contradicts no reference.
        return [
            [
                match.id
                for match in _narrow_to_approval(matches[report.lookup_key])
                if not report.expected_hashes
                or match.reference_hash in (None, *report.expected_hashes)
            ]
            for report in reports
        ]


def _narrow_to_approval(matches: list[DecisionIdentity]) -> list[DecisionIdentity]:
    """Return only the approval, if `matches` are one application with exactly one approval."""
    approvals = [match for match in matches if match.final_decision == "approve"]
    is_one_application = len({match.application for match in matches}) == 1
    return approvals if is_one_application and len(approvals) == 1 else matches


def _store_outcomes(
    caller: Principal,
    outcomes: dict[str, Outcome],
    result: OutcomeResult,
    transaction: Transaction,
) -> None:
    latest_outcomes = reviews_outcomes.get_latest_outcomes(transaction, outcomes)
    numbered = {}
    for decision_id, outcome in outcomes.items():
        number, latest = latest_outcomes.get(decision_id, (0, None))
        if latest == outcome:
            result.counts["unchanged"] += 1
        else:
            result.counts["corrected" if latest else "recorded"] += 1
            numbered[decision_id] = number + 1, outcome
    reviews_outcomes.insert_outcomes(transaction, caller.id, numbered)
