"""`Client`: one method per API route, and the keyword options that its methods share."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Self, TypedDict, Unpack
from uuid import uuid4

import httpx

from loandesk.client.serialization import (
    FilePath,
    JsonObject,
    ProgressCallback,
    build_path,
    serialize_parameters,
)
from loandesk.client.transport import (
    ApiRequest,
    BatchFailed,
    Idempotency,
    TrainingFailed,
    Transport,
    Unconfirmed,
)
from loandesk.messages import Language, Message
from loandesk.problems import Unavailable
from loandesk.schemas.admin import (
    ApiKey,
    CreatedApiKey,
    EndedSessions,
    ErasurePreview,
    ErasureSummary,
    Event,
    EventKind,
    Hold,
)
from loandesk.schemas.batch_jobs import BatchJob
from loandesk.schemas.changes import ChangeFeed
from loandesk.schemas.common import ApiWarning, Decision, Role
from loandesk.schemas.decisions import (
    BatchResponse,
    DecisionDetail,
    DecisionResponse,
    Explanation,
    OutcomeSummary,
    RowError,
)
from loandesk.schemas.errors import deserialize_problem
from loandesk.schemas.exchange import EXPORT_MEDIA_TYPES, Evaluation, ExportFormat
from loandesk.schemas.health import Health
from loandesk.schemas.inspection import Inspection
from loandesk.schemas.jobs import JobKind, JobSummary
from loandesk.schemas.models import (
    Job,
    JobState,
    LiveState,
    ModelSummary,
    ModelVersion,
    PolicyPreview,
    PolicyVersion,
    Release,
    Retirement,
    StoredBook,
)
from loandesk.schemas.monitoring import Comparison, MonitoringReport
from loandesk.schemas.webhooks import CreatedWebhook, Delivery, DeliveryState, Webhook, WebhookEvent

_POLL_INTERVAL_SECONDS = 0.25
# `from` is a Python keyword, so it cannot be a parameter name.
_PERIOD_PARAMETER_NAMES = {"since": "from", "until": "to"}


class FileResults(list[DecisionResponse | RowError]):
    """One result per row of a file. `warnings` concern the whole file, such as skipped rows."""

    def __init__(self, response: BatchResponse) -> None:
        super().__init__(response["results"])
        self.warnings = response["warnings"]


class _DecisionOptions(TypedDict, total=False):
    model: str | None
    threshold: float | None
    language: Language | None


class ExplainOptions(_DecisionOptions, total=False):
    version: int | None


class ScoreOptions(_DecisionOptions, total=False):
    idempotency_key: str | None


class BatchOptions(ScoreOptions, total=False):
    record: bool
    # A candidate to use instead of the live version, with `record=False`.
    version: int | None


class FileBatchOptions(BatchOptions, total=False):
    file_options: JsonObject | None
    progress: ProgressCallback | None


class Period(TypedDict, total=False):
    since: date | str | None
    until: date | str | None


class DecisionFilters(Period, total=False):
    model: str | None
    reference: str | None
    decision: Decision | None
    awaiting_review: bool | None
    metadata: Mapping[str, str] | None


class ApplicantIdentifier(TypedDict, total=False):
    reference: str | None
    id: str | None


class ErasureFilters(ApplicantIdentifier, total=False):
    caller: str | None
    model: str | None


class Client:
    """A thread-safe client for the server at `url`, authenticated by `key`. See docs/client.md."""

    def __init__(
        self,
        url: str,
        key: str | None,
        *,
        timeout: float = 10,
        bulk_timeout: float = 900,
        retry_for: float = 30,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._transport = Transport(url, key, timeout, bulk_timeout, retry_for, transport)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def score(self, applicant: JsonObject, **options: Unpack[ScoreOptions]) -> DecisionResponse:
        """Record and return one decision, regardless of retries. A decline raises no exception."""
        request = _build_scoring_request("score", options, body=applicant)
        response: DecisionResponse = self._transport.request_json(request)
        return response

    def explain(self, applicant: JsonObject, **options: Unpack[ExplainOptions]) -> Explanation:
        """Return the decision on `applicant` with its path and counterfactuals. Record nothing."""
        request = ApiRequest("POST", "explain", Idempotency.READ_ONLY, options, applicant)
        explanation: Explanation = self._transport.request_json(request)
        return explanation

    def score_batch(
        self, applicants: Iterable[JsonObject], **options: Unpack[BatchOptions]
    ) -> list[DecisionResponse | RowError]:
        """Return one result per item of `applicants`, in order. An invalid row gives a RowError."""
        request = _build_scoring_request("score/batch", options, body=list(applicants))
        response: BatchResponse = self._transport.request_json(request)
        return response["results"]

    def score_file(self, file: FilePath, **options: Unpack[FileBatchOptions]) -> FileResults:
        """Return one result per row of `file`, in order. An invalid row gives a RowError."""
        request = _build_scoring_request("score/batch", options, file=file)
        return FileResults(self._transport.request_json(request))

    def score_file_to_csv(
        self, file: FilePath, to: FilePath, **options: Unpack[FileBatchOptions]
    ) -> list[ApiWarning]:
        """Score `file` into the CSV file `to`, in constant memory. Return the file's warnings."""
        return self._transport.download_file(
            _build_scoring_request("score/batch", options, file=file), to
        )

    def start_batch(
        self, applicants: Iterable[JsonObject] | FilePath, **options: Unpack[FileBatchOptions]
    ) -> BatchJob:
        """Upload `applicants`, which are rows or a file, and return the job that scores them."""
        query = {**options, "wait": False}
        if isinstance(applicants, Iterable) and not isinstance(applicants, str):
            request = _build_scoring_request("score/batch", query, body=list(applicants))
        else:
            request = _build_scoring_request("score/batch", query, file=applicants)
        job: BatchJob = self._transport.request_json(request)
        return job

    def jobs(
        self,
        *,
        kind: JobKind | None = None,
        state: JobState | None = None,
        model: str | None = None,
    ) -> Iterator[JobSummary]:
        """Yield the trainings and background batches that the key may read, newest first."""
        return self._transport.iterate_items("jobs", {"kind": kind, "state": state, "model": model})

    def get_batch(self, job: str) -> BatchJob:
        """Return the state and progress of the background batch with the id `job`."""
        status: BatchJob = self._transport.get_json(build_path("jobs", job))
        return status

    def wait_for_batch(self, job: str, *, progress: ProgressCallback | None = None) -> BatchJob:
        """Poll the batch with the id `job`, and return it once it succeeds or raise BatchFailed."""
        while not (status := self.get_batch(job))["finished_at"]:
            if progress:
                progress(status["stage"], status["progress"])
            time.sleep(_POLL_INTERVAL_SECONDS)
        if status["error"]:
            raise deserialize_problem(status["error"], BatchFailed)
        if status["state"] != "succeeded":
            raise BatchFailed(Message("job_not_succeeded", job_id=job, state=status["state"]))
        return status

    def cancel_batch(self, job: str) -> BatchJob:
        """Cancel the batch with the id `job`, and return it. Its recorded decisions remain."""
        request = ApiRequest(
            "DELETE", build_path("jobs", job), Idempotency.IDEMPOTENT, is_bulk=True
        )
        status: BatchJob = self._transport.request_json(request)
        return status

    def get_batch_results(self, job: str) -> FileResults:
        """Return one result per row of the succeeded batch with the id `job`, in order."""
        return FileResults(self._transport.request_json(_build_results_request(job, None)))

    def export_batch_results(
        self, job: str, to: FilePath, *, progress: ProgressCallback | None = None
    ) -> list[ApiWarning]:
        """Write the results of `job` to the CSV file `to`, and return the upload's warnings."""
        return self._transport.download_file(_build_results_request(job, progress), to)

    def decisions(
        self, *, page_size: int = 100, **filters: Unpack[DecisionFilters]
    ) -> Iterator[DecisionDetail]:
        """Yield the decisions that match `filters`, newest first, fetching pages lazily."""
        query = {**_build_decision_query(filters), "limit": page_size}
        return self._transport.iterate_items("decisions", query)

    def export_decisions(
        self,
        to: FilePath,
        *,
        progress: ProgressCallback | None = None,
        **filters: Unpack[DecisionFilters],
    ) -> None:
        """Write the decisions that match `filters` to the CSV file `to`, in constant memory."""
        query = _build_decision_query(filters)
        request = ApiRequest(
            "GET", "decisions", Idempotency.READ_ONLY, query, is_bulk=True, progress=progress
        )
        self._transport.download_file(request, to)

    def decision(self, id: str) -> DecisionDetail:
        """Return the decision `id` with its applicant, reviews and outcomes."""
        detail: DecisionDetail = self._transport.get_json(build_path("decisions", id))
        return detail

    def explain_decision(self, id: str, *, language: Language | None = None) -> Explanation:
        """Return the explanation of the decision `id`, by its original version and policy."""
        path = build_path("decisions", id, "explanation")
        explanation: Explanation = self._transport.get_json(path, {"language": language})
        return explanation

    def review(self, id: str, ruling: JsonObject) -> DecisionDetail:
        """Record `ruling` as a review of the decision `id`, and return the updated decision."""
        path = build_path("decisions", id, "review")
        request = ApiRequest("POST", path, Idempotency.NON_IDEMPOTENT, body=ruling)
        detail: DecisionDetail = self._transport.request_json(request)
        return detail

    def report_outcomes(
        self,
        outcomes: Iterable[JsonObject] | FilePath,
        *,
        model: str | None = None,
        file_options: JsonObject | None = None,
        progress: ProgressCallback | None = None,
    ) -> OutcomeSummary:
        """Record `outcomes`: rows with `outcome` and `id` or `reference`, or a file of them."""
        query = {"model": model}
        request = ApiRequest("POST", "outcomes", Idempotency.IDEMPOTENT, query, is_bulk=True)
        if isinstance(outcomes, Iterable) and not isinstance(outcomes, str):
            rows = [outcomes] if isinstance(outcomes, Mapping) else list(outcomes)
            request = replace(request, body=rows)
        else:
            request = replace(request, file=outcomes, spec=file_options, progress=progress)
        summary: OutcomeSummary = self._transport.request_json(request)
        return summary

    def models(self) -> Iterator[ModelSummary]:
        """Yield the live state of every model."""
        return self._transport.iterate_items("models")

    def model(self, name: str) -> ModelSummary:
        """Return the live state of the model `name`, with the JSON Schema of an applicant."""
        summary: ModelSummary = self._transport.get_json(build_path("models", name))
        return summary

    def versions(self, model: str) -> Iterator[ModelVersion]:
        """Yield the training report of every version of `model`."""
        return self._transport.iterate_items(_build_model_path(model, "versions"))

    def version(self, model: str, number: int) -> ModelVersion:
        """Return the training report of version `number` of `model`."""
        path = _build_model_path(model, "versions", number)
        version: ModelVersion = self._transport.get_json(path)
        return version

    def policies(self, model: str) -> Iterator[PolicyVersion]:
        """Yield every policy of `model`, newest first."""
        return self._transport.iterate_items(_build_model_path(model, "policies"))

    def inspect_book(self, book: FilePath, spec: JsonObject | None = None) -> Inspection:
        """Return how `book` would be read, with `characteristics` if `spec` names a target."""
        request = ApiRequest(
            "POST", "admin/inspect", Idempotency.READ_ONLY, file=book, spec=spec, is_bulk=True
        )
        inspection: Inspection = self._transport.request_json(request)
        return inspection

    def start_training(
        self,
        model: str,
        book: FilePath | None = None,
        spec: JsonObject | None = None,
        *,
        progress: ProgressCallback | None = None,
        from_version: int | None = None,
        include_outcomes: bool = False,
        activate: bool = False,
        accept_new_inputs: bool = False,
        note: str | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Start a job and return its id. `book` and `spec` default to those of `from_version`."""
        request = ApiRequest(
            "POST",
            _build_model_path(model, "train"),
            Idempotency.IDEMPOTENT,
            query={
                "from_version": from_version,
                "include_outcomes": include_outcomes,
                "note": note,
                "activate": activate,
                "accept_new_inputs": accept_new_inputs,
            },
            file=book,
            spec=spec,
            idempotency_key=ensure_idempotency_key(idempotency_key),
            is_bulk=True,
            progress=progress,
        )
        job: Job = self._transport.request_json(request)
        return job["id"]

    def get_training(self, job: str) -> Job:
        """Return the state and progress of the training with the id `job`."""
        status: Job = self._transport.get_json(build_path("admin", "jobs", job))
        return status

    def wait_for_training(
        self, job: str, *, progress: ProgressCallback | None = None
    ) -> ModelVersion:
        """Poll the job with the id `job`, and return the new version or raise TrainingFailed."""
        while True:
            try:
                status = self.get_training(job)
            except Unavailable as problem:
                message = Message("training_status_unknown", cause=problem.message)
                raise Unconfirmed(message) from problem
            if status["state"] == "succeeded":
                assert status["result"] is not None
                return status["result"]
            if status["state"] in ("failed", "cancelled"):
                if status["error"]:
                    raise deserialize_problem(status["error"], TrainingFailed)
                raise TrainingFailed(Message("training_job_cancelled"))
            if progress:
                progress(status["stage"], status["progress"])
            time.sleep(_POLL_INTERVAL_SECONDS)

    def cancel_training(self, job: str) -> Job:
        """Cancel the job with the id `job`, and return it."""
        request = ApiRequest("DELETE", build_path("admin", "jobs", job), Idempotency.IDEMPOTENT)
        status: Job = self._transport.request_json(request)
        return status

    def retire_model(self, model: str) -> Retirement:
        """Stop scoring with `model`, until its next activation."""
        request = ApiRequest("POST", _build_model_path(model, "retire"), Idempotency.NON_IDEMPOTENT)
        retirement: Retirement = self._transport.request_json(request)
        return retirement

    def export_version(
        self,
        model: str,
        number: int,
        to: FilePath,
        format: ExportFormat = "json",
        *,
        dialect: str | None = None,
        table: str | None = None,
    ) -> None:
        """Write version `number` of `model`, without its policy, to the file `to`."""
        path = _build_model_path(model, "versions", number, "export")
        query = {"format": format, "dialect": dialect, "table": table}
        request = ApiRequest("GET", path, Idempotency.READ_ONLY, query, is_bulk=True)
        # The server rejects an unknown `format`.
        self._transport.download_file(request, to, EXPORT_MEDIA_TYPES.get(format, "*/*"))

    def import_version(
        self,
        model: str,
        file: FilePath,
        spec: JsonObject | None = None,
        *,
        note: str | None = None,
        activate: bool = False,
        accept_new_inputs: bool = False,
    ) -> ModelVersion:
        """Store `file`, a JSON export or a points table, as the next version of `model`."""
        path = _build_model_path(model, "import")
        query = {"note": note, "activate": activate, "accept_new_inputs": accept_new_inputs}
        request = ApiRequest(
            "POST", path, Idempotency.NON_IDEMPOTENT, query, file=file, spec=spec, is_bulk=True
        )
        version: ModelVersion = self._transport.request_json(request)
        return version

    def evaluate(
        self,
        model: str,
        number: int,
        book: FilePath,
        spec: JsonObject | None = None,
        *,
        progress: ProgressCallback | None = None,
    ) -> Evaluation:
        """Return the metrics, PSI and group rates of version `number` of `model` on `book`."""
        path = _build_model_path(model, "versions", number, "evaluate")
        request = ApiRequest("POST", path, Idempotency.READ_ONLY, file=book, spec=spec)
        evaluation: Evaluation = self._transport.request_json(
            replace(request, is_bulk=True, progress=progress)
        )
        return evaluation

    def activate(
        self,
        model: str,
        version: int | None = None,
        *,
        policy: int | None = None,
        accept_new_inputs: bool = False,
        note: str | None = None,
    ) -> Release:
        """Activate `version`, `policy` or both.

        The request is not retried once sent, because a late retry could undo a rollback.
        """
        release_keys = {"version": version, "policy": policy, "note": note}
        body = serialize_parameters({**release_keys, "accept_new_inputs": accept_new_inputs})
        path = _build_model_path(model, "activate")
        request = ApiRequest("POST", path, Idempotency.NON_IDEMPOTENT, body=body)
        release: Release = self._transport.request_json(request)
        return release

    def replace_policy(
        self,
        model: str,
        terms: JsonObject,
        *,
        based_on: int | None = None,
        accept_new_inputs: bool = False,
    ) -> Release:
        """Set the policy of `model` to `terms`. Omitted keys, including `rules`, are dropped.

        Raise `Conflict` unless policy `based_on` is in force; by default, the one now in force.
        """
        if based_on is None:
            based_on = policy["policy"] if (policy := self.policy(model)) else 0
        query = {"replace": True, "accept_new_inputs": accept_new_inputs}
        return self._put_policy(model, {"based_on": based_on, **terms}, query)

    def _put_policy(self, model: str, body: JsonObject, query: Mapping[str, bool]) -> Release:
        path = _build_model_path(model, "policy")
        request = ApiRequest("PUT", path, Idempotency.NON_IDEMPOTENT, query, body)
        release: Release = self._transport.request_json(request)
        return release

    def policy(self, model: str) -> PolicyVersion | None:
        """Return the policy in force, or None if `model` has none."""
        return next((policy for policy in self.policies(model) if policy["in_force"]), None)

    def amend_policy(
        self,
        model: str,
        changes: JsonObject,
        *,
        based_on: int | None = None,
        accept_new_inputs: bool = False,
    ) -> Release:
        """Merge `changes` into the policy in force, or into the latest if none is in force.

        `based_on` is as in `replace_policy`.
        """
        policy = self.policy(model)
        if not policy and (latest := next(self.policies(model), None)):
            terms = latest["terms"].items()
            changes = {**{k: v for k, v in terms if f"{k}_points" not in changes}, **changes}
        if based_on is None:
            based_on = policy["policy"] if policy else 0
        query = {"accept_new_inputs": accept_new_inputs}
        return self._put_policy(model, {"based_on": based_on, **changes}, query)

    def preview_policy(
        self,
        model: str,
        changes: JsonObject | None = None,
        *,
        version: int | None = None,
        margin: float | None = None,
        loss_given_default: float | None = None,
    ) -> PolicyPreview:
        """Return the cut-offs and rule counts of the policy in force with `changes`."""
        economics = {"margin": margin, "loss_given_default": loss_given_default}
        body = serialize_parameters({"version": version, "policy": changes or None, **economics})
        path = _build_model_path(model, "policy", "preview")
        request = ApiRequest("POST", path, Idempotency.READ_ONLY, body=body, is_bulk=True)
        preview: PolicyPreview = self._transport.request_json(request)
        return preview

    def monitoring(
        self, model: str, *, version: int | None = None, **period: Unpack[Period]
    ) -> MonitoringReport:
        """Return the monitoring report for `period`. `version` defaults to the live version."""
        path = _build_model_path(model, "monitoring")
        query = {"version": version, **_rename_period_keys(period)}
        request = ApiRequest("GET", path, Idempotency.READ_ONLY, query, is_bulk=True)
        report: MonitoringReport = self._transport.request_json(request)
        return report

    def compare(
        self,
        model: str,
        *,
        version: int | None = None,
        policy: int | JsonObject | None = None,
        limit: int | None = None,
        **period: Unpack[Period],
    ) -> Comparison:
        """Replay recorded applicants through the champion and a challenger. Record nothing."""
        body = serialize_parameters(
            {"version": version, "policy": policy, "limit": limit, **_rename_period_keys(period)}
        )
        path = _build_model_path(model, "compare")
        request = ApiRequest("POST", path, Idempotency.READ_ONLY, body=body, is_bulk=True)
        comparison: Comparison = self._transport.request_json(request)
        return comparison

    def list_events(
        self, *, kind: EventKind | None = None, model: str | None = None, **period: Unpack[Period]
    ) -> Iterator[Event]:
        """Yield the audit events that match every filter, newest first."""
        query = {"kind": kind, "model": model, **_rename_period_keys(period)}
        return self._transport.iterate_items("admin/events", query)

    def get_live_state(self, model: str, *, at: date | str | None = None) -> LiveState:
        """Return the version and policy of `model` in force at the time `at`, by default now."""
        state: LiveState = self._transport.get_json(_build_model_path(model, "live"), {"at": at})
        return state

    def check_liveness(self) -> Health:
        """Raise `Unavailable` unless the server's process responds. `key` may be None."""
        health: Health = self._transport.get_json("health/live")
        return health

    def check_readiness(self) -> Health:
        """Raise `Unavailable` unless the server could store a decision. `key` may be None."""
        health: Health = self._transport.get_json("health/ready")
        return health

    def get_metrics(self) -> str:
        """Return the server's metrics in the Prometheus text format."""
        return self._transport.get_text("metrics")

    def preview_erasure(self, **filters: Unpack[ErasureFilters]) -> ErasurePreview:
        """Return what `erase_applicant` would match, by caller, model and book. Erase nothing."""
        query = {"dry_run": True}
        request = ApiRequest("POST", "admin/erasures", Idempotency.READ_ONLY, query, filters)
        preview: ErasurePreview = self._transport.request_json(request)
        return preview

    def erase_applicant(
        self, *, all_matches: bool = False, **filters: Unpack[ErasureFilters]
    ) -> ErasureSummary:
        """Permanently erase the applicant with `reference`, or the application of decision `id`.

        Raise `NotFound` if nothing matches, and `Conflict` if the matches may be different people.
        """
        body = {**filters, "all_matches": all_matches}
        request = ApiRequest(
            "POST", "admin/erasures", Idempotency.NON_IDEMPOTENT, body=body, is_bulk=True
        )
        summary: ErasureSummary = self._transport.request_json(request)
        return summary

    def holds(self) -> Iterator[Hold]:
        """Yield the active legal holds, newest first."""
        return self._transport.iterate_items("admin/holds")

    def create_hold(
        self, *, note: str | None = None, **applicant: Unpack[ApplicantIdentifier]
    ) -> Hold:
        """Exempt an applicant from erasure and retention. The hold counts what it matches."""
        body = {**applicant, "note": note}
        request = ApiRequest("POST", "admin/holds", Idempotency.NON_IDEMPOTENT, body=body)
        hold: Hold = self._transport.request_json(request)
        return hold

    def release_hold(self, id: str) -> None:
        path = build_path("admin", "holds", id)
        self._transport.request_no_content(ApiRequest("DELETE", path, Idempotency.NON_IDEMPOTENT))

    def books(self) -> Iterator[StoredBook]:
        """Yield the loan books that are stored for retraining, newest first."""
        return self._transport.iterate_items("admin/books")

    def delete_book(self, id: str) -> None:
        """Permanently delete the stored book `id`. Its versions can still score."""
        path = build_path("admin", "books", id)
        request = ApiRequest("DELETE", path, Idempotency.NON_IDEMPOTENT, is_bulk=True)
        self._transport.request_no_content(request)

    def changes(self, cursor: str | None = None, *, limit: int = 100) -> ChangeFeed:
        """Return the reviews after `cursor` in commit order, and the `next` cursor to poll with."""
        feed: ChangeFeed = self._transport.get_json("changes", {"cursor": cursor, "limit": limit})
        return feed

    def webhooks(self) -> Iterator[Webhook]:
        """Yield the webhooks, oldest first, without secrets."""
        return self._transport.iterate_items("admin/webhooks")

    def create_webhook(
        self, url: str, events: list[WebhookEvent], *, models: list[str] | None = None
    ) -> CreatedWebhook:
        """Send `events` to `url` from now on, and return the webhook with its secret."""
        body = {"url": url, "events": events, "models": models}
        request = ApiRequest("POST", "admin/webhooks", Idempotency.NON_IDEMPOTENT, body=body)
        webhook: CreatedWebhook = self._transport.request_json(request)
        return webhook

    def delete_webhook(self, id: str) -> None:
        """Delete the webhook `id` and its deliveries, including the pending ones."""
        path = build_path("admin", "webhooks", id)
        self._transport.request_no_content(ApiRequest("DELETE", path, Idempotency.NON_IDEMPOTENT))

    def deliveries(
        self, webhook_id: str, *, state: DeliveryState | None = None
    ) -> Iterator[Delivery]:
        """Yield the deliveries to `webhook_id`, newest first."""
        path = build_path("admin", "webhooks", webhook_id, "deliveries")
        return self._transport.iterate_items(path, {"state": state})

    def resend_delivery(self, webhook_id: str, id: str) -> Delivery:
        """Queue the delivery `id` again, and return it."""
        path = build_path("admin", "webhooks", webhook_id, "deliveries", id, "resend")
        request = ApiRequest("POST", path, Idempotency.IDEMPOTENT)
        delivery: Delivery = self._transport.request_json(request)
        return delivery

    def keys(self) -> Iterator[ApiKey]:
        """Yield every API key, including revoked keys, without secrets."""
        return self._transport.iterate_items("admin/keys")

    def create_key(
        self,
        name: str,
        role: Role,
        *,
        replaces: str | None = None,
        models: list[str] | None = None,
        expires_at: datetime | None = None,
        rate_limit: float | None = None,
        inherit_limits: bool = True,
        idempotency_key: str | None = None,
    ) -> CreatedApiKey:
        """Create an API key and return it with its secret.

        `models`, `expires_at` and `rate_limit` (requests a second) are unlimited by default, or
        follow the key in `replaces` unless `inherit_limits` is False.
        Raise Conflict, with the key's id, if the response that held the secret was lost.
        """
        request = ApiRequest(
            "POST",
            "admin/keys",
            Idempotency.IDEMPOTENT,
            body={
                "name": name,
                "role": role,
                "replaces": replaces,
                "models": models,
                "expires_at": expires_at,
                "rate_limit": rate_limit,
                "inherit_limits": inherit_limits,
            },
            idempotency_key=ensure_idempotency_key(idempotency_key),
        )
        created_key: CreatedApiKey = self._transport.request_json(request)
        return created_key

    def revoke_key(self, id: str) -> ApiKey:
        """Revoke the API key `id` and return it."""
        request = ApiRequest("DELETE", build_path("admin", "keys", id), Idempotency.IDEMPOTENT)
        revoked_key: ApiKey = self._transport.request_json(request)
        return revoked_key

    def end_sessions(self, id: str) -> EndedSessions:
        """End every console session of the API key or single sign-on user `id`."""
        path = build_path("admin", "keys", id, "sessions")
        request = ApiRequest("DELETE", path, Idempotency.IDEMPOTENT)
        ended_sessions: EndedSessions = self._transport.request_json(request)
        return ended_sessions


def ensure_idempotency_key(key: str | None) -> str:
    """Return `key`, or a random key if it is None."""
    return uuid4().hex if key is None else key


def _build_model_path(model: str, *segments: str | int) -> str:
    return build_path("admin", "models", model, *segments)


def _build_results_request(job: str, progress: ProgressCallback | None) -> ApiRequest:
    path = build_path("jobs", job, "results")
    return ApiRequest("GET", path, Idempotency.READ_ONLY, is_bulk=True, progress=progress)


def _build_scoring_request(
    path: str, options: JsonObject, *, body: object = None, file: FilePath | None = None
) -> ApiRequest:
    """Return a POST to `path`, with an idempotency key unless `options` disables recording."""
    query = dict(options)
    spec = query.pop("file_options", None)
    progress = query.pop("progress", None)
    idempotency_key = query.pop("idempotency_key", None)
    is_recorded = query.get("record", True)
    return ApiRequest(
        "POST",
        path,
        Idempotency.IDEMPOTENT if is_recorded else Idempotency.READ_ONLY,
        query=query,
        body=body,
        file=file,
        spec=spec,
        idempotency_key=ensure_idempotency_key(idempotency_key) if is_recorded else None,
        is_bulk=path != "score",
        progress=progress,
    )


def _build_decision_query(filters: DecisionFilters) -> dict[str, Any]:
    items = [f"{key}:{value}" for key, value in (filters.get("metadata") or {}).items()]
    return {**_rename_period_keys(filters), "metadata": items or None}


def _rename_period_keys(options: JsonObject) -> dict[str, Any]:
    """Return `options` with `since` and `until` renamed to the API's `from` and `to`."""
    return {_PERIOD_PARAMETER_NAMES.get(name, name): value for name, value in options.items()}
