"""Group commit of single requests.

Requests that arrive during one commit are scored together and stored in the next. No response is
released before its commit is durable.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextvars import Context
from typing import NamedTuple

from loandesk.inputs.applicants import Applicant
from loandesk.messages import Message
from loandesk.problems import StillRunning, Unavailable
from loandesk.schemas.decisions import DecisionResponse
from loandesk.services.decisions.pipeline import (
    DecisionContext,
    RequestOrigins,
    count_recorded_decisions,
    decide_applicants,
)
from loandesk.services.idempotency import IdempotentAttempt
from loandesk.services.permissions import Principal
from loandesk.store.database import Database
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.decision_writer import IdempotencyKeysUsed
from loandesk.store.repeats import Repeats

_MAX_GROUP_SIZE = 1000
_COMMIT_TIMEOUT_SECONDS = 5
_MAX_COLLECTION_ROUNDS = 3
# One to send the previous response, one to read the socket, and one to run the handler.
_LOOP_ITERATIONS_PER_REQUEST = 3


class RepeatedRequest(Exception):
    """Nothing was stored, because the request repeats the decision `original_id`."""

    def __init__(self, original_id: str) -> None:
        self.original_id = original_id


class _PendingRequest(NamedTuple):
    context: DecisionContext
    applicant: Applicant
    caller: Principal
    attempt: IdempotentAttempt | None
    future: asyncio.Future[DecisionResponse]

    @property
    def lookup_hashes(self) -> tuple[bytes, ...]:
        return self.attempt.lookup_hashes if self.attempt else ()


type _DecidedRequest = tuple[_PendingRequest, DecisionResponse]


class CommitQueue:
    """Not thread-safe: use it only on the event loop."""

    def __init__(self, database: Database, secret: bytes, max_length: int) -> None:
        self._database = database
        self._secret = secret
        self._max_length = max_length
        self._pending: list[_PendingRequest] = []
        self._last_group_size = 1
        self._commit_task: asyncio.Task[None] | None = None

    def enqueue(
        self,
        context: DecisionContext,
        applicant: Applicant,
        caller: Principal,
        attempt: IdempotentAttempt | None,
    ) -> asyncio.Future[DecisionResponse]:
        """Return a future of the response for `applicant`, which resolves after its commit.

        The future raises `RepeatedRequest` for a repeat, if `attempt` is None.
        """
        if len(self._pending) >= self._max_length:
            raise Unavailable(Message("decision_queue_full"))
        loop = asyncio.get_running_loop()
        future: asyncio.Future[DecisionResponse] = loop.create_future()
        self._pending.append(_PendingRequest(context, applicant, caller, attempt, future))
        if self._commit_task is None:
            # An empty context, because the task serves many requests and has no one request id.
            self._commit_task = loop.create_task(self._drain_queue(), context=Context())
        return future

    async def _drain_queue(self) -> None:
        try:
            while self._pending:
                await self._collect_received_requests()
                requests = self._pending[:_MAX_GROUP_SIZE]
                del self._pending[:_MAX_GROUP_SIZE]
                deadline = asyncio.get_running_loop().time() + _COMMIT_TIMEOUT_SECONDS
                while requests:
                    await self._commit_requests(requests, deadline)
                    requests = [request for request in requests if not request.future.done()]
        finally:
            self._commit_task = None

    async def _collect_received_requests(self) -> None:
        """Let requests that already wait in their sockets join the next group.

        Scoring and committing a group has a fixed cost of about twenty requests.
        """
        # A lone request is not delayed.
        known_count = 1 if self._last_group_size == 1 else 0
        for _ in range(_MAX_COLLECTION_ROUNDS):
            if len(self._pending) == known_count:
                break
            known_count = len(self._pending)
            for _ in range(_LOOP_ITERATIONS_PER_REQUEST):
                await asyncio.sleep(0)
        self._last_group_size = len(self._pending)

    async def _commit_requests(self, requests: list[_PendingRequest], deadline: float) -> None:
        """Resolve all `requests`, or only those whose idempotency keys are already stored."""
        decided, groups = self._decide_requests(requests)
        request_hashes = [
            request_hash
            for request, _ in decided
            if request.attempt
            for request_hash in request.lookup_hashes
        ]
        try:
            repeats = await self._store_groups(groups, request_hashes, deadline)
        except StillRunning:
            pass  # Another replica stored one of the keys first. The next attempt will find it.
        except IdempotencyKeysUsed as error:
            retries = (r for r in requests if error.request_hashes.intersection(r.lookup_hashes))
            _fail_requests(retries, error)
        except Exception as error:
            _fail_requests(requests, error)
        else:
            for columns in groups:
                count_recorded_decisions(columns.exclude_ids(repeats))
            for request, response in decided:
                if response["id"] in repeats:
                    _fail_requests([request], RepeatedRequest(repeats[response["id"]]))
                elif not request.future.done():
                    request.future.set_result(response)

    def _decide_requests(
        self, requests: list[_PendingRequest]
    ) -> tuple[list[_DecidedRequest], list[DecisionColumns]]:
        requests_by_context: dict[DecisionContext, list[_PendingRequest]] = defaultdict(list)
        for request in requests:
            requests_by_context[request.context].append(request)
        decided: list[_DecidedRequest] = []
        groups = []
        for context, members in requests_by_context.items():
            _, applicants, callers, attempts, _ = zip(*members, strict=True)
            origins = RequestOrigins(
                [caller.id for caller in callers], attempts, [0] * len(members)
            )
            families = [() if member.attempt else member.caller.family for member in members]
            try:
                batch = context.deployment.batch_encoder.encode(applicants)
                group = decide_applicants(context, batch)
                responses = group.build_responses(is_recorded=True)
                columns = group.build_columns(origins, self._secret)
                groups.append(columns._replace(repeat_families=families))
                decided += zip(members, responses, strict=True)
            except Exception as error:
                _fail_requests(members, error)
        return decided, groups

    async def _store_groups(
        self, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes], deadline: float
    ) -> Repeats:
        # asyncio.wrap_future with asyncio.timeout would add 10% to a single request's latency.
        loop, wakeup = asyncio.get_running_loop(), asyncio.Event()
        timeout_handle = loop.call_at(deadline, wakeup.set)
        commit = self._database.append_decisions(groups, request_hashes)
        commit.add_done_callback(lambda _: loop.call_soon_threadsafe(wakeup.set))
        await wakeup.wait()
        timeout_handle.cancel()
        if not commit.done():
            commit.cancel()
            raise Unavailable(Message("commit_timeout", seconds=_COMMIT_TIMEOUT_SECONDS))
        return commit.result()


def _fail_requests(requests: Iterable[_PendingRequest], error: Exception) -> None:
    for request in requests:
        if not request.future.done():
            request.future.set_exception(error)
