"""Verification of the record: its hash chain, and each decision's seal and replay."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import orjson

from loandesk.columnar import map_column
from loandesk.inputs.references import hash_references
from loandesk.messages import Message
from loandesk.schemas.decisions import RESULT_FIELDS
from loandesk.scoring.engine import EXPLANATION_REVISION
from loandesk.services.chain.differences import Difference
from loandesk.services.chain.state_checks import verify_current_state
from loandesk.services.chain.verification import send_chain_differences, verify_chain
from loandesk.services.decisions.pipeline import DecisionContext
from loandesk.services.decisions.seals import find_invalid_seals
from loandesk.services.models.lookup import get_model_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.settings import Settings
from loandesk.store import installation
from loandesk.store.backends import create_backend
from loandesk.store.database import Database
from loandesk.store.decision_search import DecisionFilter, list_decision_ids
from loandesk.store.decision_texts import DecisionTexts, get_decision_texts, parse_column
from loandesk.store.sealed_values import SealedValues
from loandesk.store.snapshots import open_read_only_database
from loandesk.workers.pool import WorkerPool

_PAGE_SIZE = 4000
# Below this, checking the chain takes less time than starting a process.
_MIN_DECISIONS_FOR_WORKER = 25_000
# One unit in the 12th place, with a margin for its binary form: `np.exp` differs between CPUs.
_PROBABILITY_TOLERANCE = 1.5e-12
# A replay reproduces these fields only for a decision of the current EXPLANATION_REVISION.
_EXPLANATION_FIELDS = ("reasons", "warnings")
# The last three are in the order of `DecisionContext`.
_CONTEXT_COLUMNS = ("model", "version", "policy", "threshold", "language", "explanation_revision")
_VERIFIED_COLUMNS = (
    *SealedValues._fields,
    *_CONTEXT_COLUMNS,
    *RESULT_FIELDS,
    "reference_hash",
    "seal",
)


@dataclass
class VerificationResult:
    replayed_count: int = 0
    erased_count: int = 0
    differences: list[Difference] = field(default_factory=list)


def verify_record(
    settings: Settings,
    model: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    checkpoint: bytes | None = None,
) -> VerificationResult:
    """Verify the database of `settings`. `model`, `since` and `until` select what is replayed."""
    with open_read_only_database(create_backend(settings.database_url)) as database:
        with database.read() as transaction:
            secret = installation.get_or_create_secret(transaction)
            if model is not None:
                get_model_row(transaction, model)
        registry, result = ModelRegistry(database), VerificationResult()
        conditions = DecisionFilter(model=model, since=since, until=until)
        with _start_chain_check(settings, database, checkpoint) as get_chain_differences:
            for texts in _iterate_pages(database, conditions):
                _verify_page(texts, registry, secret, result)
            result.differences[:0] = [*get_chain_differences(), *verify_current_state(database)]
        return result


@contextmanager
def _start_chain_check(
    settings: Settings, database: Database, checkpoint: bytes | None
) -> Iterator[Callable[[], list[Difference]]]:
    """Yield a function that returns the chain's differences. A long chain gets its own process."""
    with database.read() as transaction:
        ids = list_decision_ids(transaction, DecisionFilter(), _MIN_DECISIONS_FOR_WORKER)
    if len(ids) < _MIN_DECISIONS_FOR_WORKER:
        yield partial(verify_chain, database, checkpoint)
        return
    # The file may be a migrated copy of the one in `settings`.
    task = partial(
        send_chain_differences, database.backend.file or settings.database_url, checkpoint
    )
    cancel_event = threading.Event()
    with closing(WorkerPool(math.inf)) as workers, ThreadPoolExecutor(1) as executor:
        try:
            yield executor.submit(list, workers.run_task(task, cancel_event=cancel_event)).result
        finally:
            cancel_event.set()


def _iterate_pages(database: Database, conditions: DecisionFilter) -> Iterator[DecisionTexts]:
    """Yield the matches of `conditions`. Each page is read while the previous one is in use."""
    with ThreadPoolExecutor(1) as executor:
        next_page = executor.submit(_read_page, database, conditions, None)
        while ids := (texts := next_page.result())["id"]:
            next_page = executor.submit(_read_page, database, conditions, ids[0])
            yield texts


def _read_page(database: Database, conditions: DecisionFilter, cursor: str | None) -> DecisionTexts:
    with database.read() as transaction:
        ids = list_decision_ids(transaction, conditions, _PAGE_SIZE, cursor)
        return get_decision_texts(transaction, ids, _VERIFIED_COLUMNS)


def _verify_page(
    texts: DecisionTexts, registry: ModelRegistry, secret: bytes, result: VerificationResult
) -> None:
    ids, hashes = texts["id"], hash_references(secret, texts["reference"])
    unsealed_ids = find_invalid_seals(texts, secret) + [
        id
        for id, actual, expected in zip(ids, texts["reference_hash"], hashes, strict=True)
        if actual != (expected and expected.hex())
    ]
    result.differences += [Difference(id, Message("seal_mismatch")) for id in unsealed_ids]

    indices_by_context = defaultdict(list)
    contexts = zip(*(texts[name] for name in _CONTEXT_COLUMNS), strict=True)
    for index, (context, applicant) in enumerate(zip(contexts, texts["applicant"], strict=True)):
        if applicant is None:
            result.erased_count += 1
        else:
            indices_by_context[context].append(index)
    for indices in indices_by_context.values():
        result.replayed_count += len(indices)
        result.differences += _replay_rows(_select_rows(texts, indices), registry)


def _select_rows(texts: DecisionTexts, indices: list[int]) -> DecisionTexts:
    if len(indices) == len(texts["id"]):
        return texts
    return {name: list(map(column.__getitem__, indices)) for name, column in texts.items()}


def _replay_rows(texts: DecisionTexts, registry: ModelRegistry) -> list[Difference]:
    """Return the differences between the rows of `texts`, which share a context, and a replay."""
    ids, applicants = texts["id"], None
    try:
        applicants = list(map(orjson.loads, texts["applicant"]))
        model, version, policy, *options = (parse_column(texts, n)[0] for n in _CONTEXT_COLUMNS)
        context = DecisionContext(registry.get_deployment(model, version, policy), *options)
        is_current = context.explanation_revision == EXPLANATION_REVISION
        return [
            difference
            for name, replayed in context.replay_applicants(applicants)._asdict().items()
            if is_current or name not in _EXPLANATION_FIELDS
            for difference in _compare_column(texts, name, replayed)
        ]
    except Exception as error:
        # An edited row can hold anything, so isolate it and continue with the others.
        if len(ids) > 1:
            rows = (_select_rows(texts, [index]) for index in range(len(ids)))
            return [difference for row in rows for difference in _replay_rows(row, registry)]
        if applicants is None:
            return [Difference(ids[0], Message("row_unreadable"))]
        return [Difference(ids[0], Message("replay_failed", error_type=type(error).__name__))]


def _compare_column(texts: DecisionTexts, name: str, replayed: Sequence[Any]) -> list[Difference]:
    # Serializing a list of reasons is faster than parsing it, and the texts are usually equal.
    if name in _EXPLANATION_FIELDS:
        serialized = map_column(lambda items: orjson.dumps(items).decode(), replayed)
        if list(serialized) == texts[name]:
            return []
    if (recorded := list(parse_column(texts, name))) == list(replayed):
        return []
    return [
        Difference(id, message)
        for id, *values in zip(texts["id"], recorded, replayed, strict=True)
        if values[0] != values[1] and (message := _compare_values(name, *values))
    ]


def _compare_values(name: str, recorded: Any, replayed: Any) -> Message | None:
    recorded, replayed = _extract_codes(recorded), _extract_codes(replayed)
    if recorded == replayed:
        return None
    if name == "probability" and abs(recorded - replayed) < _PROBABILITY_TOLERANCE:
        return None
    if name == "class_probabilities":
        if _are_class_probabilities_equal(recorded, replayed):
            return None
    elif isinstance(recorded, dict) and isinstance(replayed, dict):
        return None if _are_offers_equal(recorded, replayed) else _describe_offer_mismatch(name)
    elif isinstance(recorded, dict) or isinstance(replayed, dict):
        return _describe_offer_mismatch(name)
    return Message("replay_mismatch", field=name, recorded=repr(recorded), replayed=repr(replayed))


def _are_class_probabilities_equal(recorded: object, replayed: object) -> bool:
    return (
        isinstance(recorded, dict)
        and isinstance(replayed, dict)
        and recorded.keys() == replayed.keys()
        and all(abs(recorded[key] - replayed[key]) < _PROBABILITY_TOLERANCE for key in replayed)
    )


def _describe_offer_mismatch(name: str) -> Message:
    # An offer holds an applicant's amount, which must not reach a log.
    return Message("replay_offer_mismatch", field=name)


def _are_offers_equal(recorded: Mapping[str, Any], replayed: Mapping[str, Any]) -> bool:
    """Compare two offers, with the tolerance of the probability and of the loss that it gives."""
    loss_tolerance = 1e-6 + _PROBABILITY_TOLERANCE * replayed["amount"]
    tolerances = {"probability": _PROBABILITY_TOLERANCE, "expected_loss": loss_tolerance}
    return recorded.keys() == replayed.keys() and all(
        recorded[key] == value
        or (
            key in tolerances
            and math.isclose(recorded[key], value, rel_tol=0, abs_tol=tolerances[key])
        )
        for key, value in replayed.items()
    )


def _extract_codes(value: Any) -> object:
    """Reduce a list of reasons or warnings to codes, since a later release may reword texts."""
    if isinstance(value, list):
        return [
            f"{item['code']}:{item.get('feature') or item.get('field') or ''}" for item in value
        ]
    return value
