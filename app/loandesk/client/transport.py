"""Sends authenticated HTTP requests with retries, and converts failures to problems."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from ipaddress import ip_address
from typing import Any, NoReturn

import httpx
import tenacity

from loandesk.client.serialization import (
    FilePath,
    JsonObject,
    ProgressCallback,
    ProgressStream,
    open_download,
    open_upload,
    parse_timestamps,
    serialize_json,
    serialize_parameters,
)
from loandesk.messages import Message
from loandesk.problems import InvalidInput, Problem, StillRunning, TooLarge, Unavailable
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import WARNINGS_HEADER
from loandesk.schemas.errors import PROBLEM_CLASSES, deserialize_problem

# The Accept header of a request whose response has no body.
_NO_CONTENT = "*/*"
_IDEMPOTENCY_HEADER = "Idempotency-Key"
_CONNECT_TIMEOUT_SECONDS = 5.0
# httpx raises these before it sends the request.
_CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
# A proxy returns the additional statuses if the server is overloaded or down.
_PROBLEM_CLASSES = PROBLEM_CLASSES | dict.fromkeys((429, 502, 504), Unavailable)
# The maximum delay doubles from 0.1 s to 2 s. Half of it is jitter, which desynchronizes clients.
_BACKOFF = tenacity.wait_exponential(0.05, max=1) + tenacity.wait_random_exponential(0.05, max=1)


class Unreachable(Unavailable):
    """No response was received, and the server's state is unchanged."""


class Unconfirmed(Unavailable):
    """A write request was sent, and may or may not have been applied."""

    def __init__(self, message: Message, idempotency_key: str | None = None) -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class ServerFault(Problem):
    """The response has status 500, or did not come from Loandesk."""


class TrainingFailed(Problem):
    """A training job failed or was cancelled."""


class BatchFailed(Problem):
    """A background batch failed or was cancelled."""


class Idempotency(Enum):
    """The effect of repeating a request, which determines whether it is retried."""

    READ_ONLY = auto()
    # By an idempotency key, or because a repeat changes nothing.
    IDEMPOTENT = auto()
    NON_IDEMPOTENT = auto()


@dataclass(frozen=True)
class ApiRequest:
    method: str
    path: str
    idempotency: Idempotency
    query: JsonObject = field(default_factory=dict)
    body: object = None
    file: FilePath | None = None
    spec: JsonObject | None = None
    idempotency_key: str | None = None
    # Selects `bulk_timeout`, because the server processes many rows before it responds.
    is_bulk: bool = False
    progress: ProgressCallback | None = None


class Transport:
    """A connection pool for one server and one API key."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float,
        bulk_timeout: float,
        retry_seconds: float,
        http_transport: httpx.BaseTransport | None,
    ) -> None:
        if api_key is not None and not _is_header_value(api_key):
            raise InvalidInput(Message("api_key_not_ascii"))
        if is_loopback(url) and http_transport is None:
            # An explicit transport ignores HTTP_PROXY, which would send a local key to the proxy.
            http_transport = httpx.HTTPTransport()
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._http = httpx.Client(base_url=url, headers=headers, transport=http_transport)
        self._timeout = timeout
        self._bulk_timeout = bulk_timeout
        self._retry_seconds = retry_seconds

    def close(self) -> None:
        self._http.close()

    def request_json(self, request: ApiRequest) -> Any:
        """Send `request`, and return the JSON response body with timestamps as datetimes."""
        return self._send_request(request, "application/json", _read_json)

    def request_no_content(self, request: ApiRequest) -> None:
        """Send `request`, whose successful response is 204."""
        self._send_request(request, _NO_CONTENT, lambda _: None)

    def get_json(self, path: str, query: JsonObject | None = None) -> Any:
        return self.request_json(ApiRequest("GET", path, Idempotency.READ_ONLY, query or {}))

    def get_text(self, path: str) -> str:
        request = ApiRequest("GET", path, Idempotency.READ_ONLY)
        return self._send_request(request, "text/plain", lambda response: response.read().decode())

    def iterate_items(self, path: str, query: JsonObject | None = None) -> Iterator[Any]:
        """Yield the items of the paginated route `path`, fetching each page lazily."""
        cursor = None
        while True:
            page = self.get_json(path, {**(query or {}), "cursor": cursor})
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def download_file(
        self, request: ApiRequest, output_path: FilePath, media_type: str = "text/csv"
    ) -> list[ApiWarning]:
        """Send `request`, stream the body to `output_path`, and return its warnings."""
        with open_download(output_path) as file:

            def write_body(response: httpx.Response) -> list[ApiWarning]:
                # Discard the partial body of a failed attempt.
                file.seek(0)
                file.truncate()
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if request.progress:
                        request.progress(f"Downloading: {file.tell() / 1e6:.1f} MB", None)
                return list(json.loads(response.headers.get(WARNINGS_HEADER, "[]")))

            return self._send_request(request, media_type, write_body)

    def _send_request[T](
        self, request: ApiRequest, media_type: str, read_body: Callable[[httpx.Response], T]
    ) -> T:
        """Send `request` with retries, and return `read_body` of the successful response."""
        with self._build_request(request, media_type) as http_request:
            policy = _RetryPolicy(http_request, request.idempotency, self._retry_seconds)

            def send_attempt() -> T:
                try:
                    with closing(self._http.send(http_request, stream=True)) as response:
                        if _is_expected_response(response, media_type):
                            return read_body(response)
                        response.read()
                except httpx.RequestError as error:
                    raise policy.record_network_error(error) from error
                raise policy.record_error_response(response)

            return policy.run_attempts(send_attempt)

    @contextmanager
    def _build_request(self, request: ApiRequest, media_type: str) -> Iterator[httpx.Request]:
        """Yield `request` as an httpx request, and keep its file open until the block exits."""
        headers = {"Accept": media_type}
        if request.idempotency_key is not None:
            if not _is_header_value(request.idempotency_key):
                raise InvalidInput(Message("idempotency_key_not_ascii"))
            headers[_IDEMPOTENCY_HEADER] = request.idempotency_key.strip()
        if request.body is not None:
            headers["Content-Type"] = "application/json"
        timeout = self._bulk_timeout if request.is_bulk else self._timeout
        with ExitStack() as stack:
            parts: dict[str, Any] = {}
            if request.file is not None:
                parts["data"] = ("data", stack.enter_context(open_upload(request.file)))
            if request.spec is not None:
                parts["spec"] = (None, serialize_json(request.spec))
            try:
                http_request = self._http.build_request(
                    request.method,
                    request.path,
                    params=serialize_parameters(request.query),
                    headers=headers,
                    content=None if request.body is None else serialize_json(request.body),
                    files=parts,
                    timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT_SECONDS)),
                )
            except httpx.InvalidURL, UnicodeError:
                raise InvalidInput(Message("request_url_not_encodable")) from None
            if request.file is not None and request.progress:
                http_request.stream = ProgressStream(http_request, request.progress)
            yield http_request


class _RetryPolicy:
    """The retry state of one request. The time limit counts from its first failure."""

    def __init__(
        self, request: httpx.Request, idempotency: Idempotency, retry_seconds: float
    ) -> None:
        self._request = request
        self._idempotency = idempotency
        self._retry_seconds = retry_seconds
        self._first_failure_time: float | None = None
        self._may_be_applied = False
        # These describe the latest failure.
        self._retryable_problem: Problem | None = None
        self._remaining_seconds = 0.0
        self._retry_after_seconds = 0.0

    def run_attempts[T](self, send_attempt: Callable[[], T]) -> T:
        """Call `send_attempt` until it returns, or its failure must not be retried."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: error is self._retryable_problem),
            wait=self._compute_delay,
            stop=self._is_exhausted,
            sleep=time.sleep,
            retry_error_callback=self._raise_final_problem,
        )
        return retrying(send_attempt)

    def record_network_error(self, error: httpx.RequestError) -> Problem:
        """Record that an attempt failed with `error`, and return the problem to raise."""
        url = f"{self._request.url.scheme}://{self._request.url.netloc.decode()}"
        cause = (str(error) or type(error).__name__).rstrip(".")
        if isinstance(error, _CONNECT_ERRORS):
            problem = Unreachable(Message("connection_failed", url=url, cause=cause))
        else:
            problem = Unreachable(Message("response_not_received", url=url, cause=cause))
            self._may_be_applied = True
        self._record_failure(problem, self._retry_seconds, retry_after_seconds=0)
        return problem

    def record_error_response(self, response: httpx.Response) -> Problem:
        """Record that an attempt received the error `response`, and return the problem to raise."""
        problem = _parse_problem(response)
        if isinstance(problem, StillRunning | Unavailable):
            # Even a 503 may follow a commit or a partial batch. Only a 429 precedes all work.
            self._may_be_applied |= response.status_code != 429
            time_limit = self._retry_seconds
            if time_limit and isinstance(problem, StillRunning):
                # Wait as long as the original request would have waited for its response.
                time_limit = max(time_limit, self._request.extensions["timeout"]["read"])
            self._record_failure(problem, time_limit, _parse_retry_after(response))
        return problem

    def _record_failure(
        self, problem: Problem, time_limit: float, retry_after_seconds: float
    ) -> None:
        now = time.monotonic()
        if self._first_failure_time is None:
            self._first_failure_time = now
        self._retryable_problem = problem
        self._remaining_seconds = self._first_failure_time + time_limit - now
        self._retry_after_seconds = retry_after_seconds

    def _compute_delay(self, state: tenacity.RetryCallState) -> float:
        return min(self._remaining_seconds, self._retry_after_seconds + _BACKOFF(state))

    def _is_exhausted(self, _state: tenacity.RetryCallState) -> bool:
        may_duplicate = self._may_be_applied and self._idempotency is Idempotency.NON_IDEMPOTENT
        return may_duplicate or self._remaining_seconds <= self._retry_after_seconds

    def _raise_final_problem(self, _state: tenacity.RetryCallState) -> NoReturn:
        """Raise the latest problem, or Unconfirmed if any attempt may have changed state."""
        problem = self._retryable_problem
        assert problem is not None
        if not self._may_be_applied or self._idempotency is Idempotency.READ_ONLY:
            raise problem
        cause = problem.message
        if key := self._request.headers.get(_IDEMPOTENCY_HEADER):
            message = Message("keyed_request_unconfirmed", cause=cause, idempotency_key=key)
        elif self._idempotency is Idempotency.IDEMPOTENT:
            message = Message("idempotent_request_unconfirmed", cause=cause)
        else:
            message = Message("non_idempotent_request_unconfirmed", cause=cause)
        raise Unconfirmed(message, key) from problem


def is_loopback(url: str) -> bool:
    """Return whether `url` names this host. Raise InvalidInput if it is not a valid server URL."""
    host = _parse_url(url).host
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            if url.userinfo or url.query:
                raise InvalidInput(Message("server_url_has_credentials_or_query"))
            return url
    raise InvalidInput(Message("invalid_server_url"))


def _is_header_value(text: str) -> bool:
    """Return whether `text` is a valid header value. httpx's own error would quote the secret."""
    return bool(text.strip()) and text.isascii() and text.strip().isprintable()


def _is_expected_response(response: httpx.Response, media_type: str) -> bool:
    if media_type == _NO_CONTENT:
        return response.status_code == httpx.codes.NO_CONTENT
    return response.is_success and _has_media_type(response, media_type)


def _has_media_type(response: httpx.Response, media_type: str) -> bool:
    content_type: str = response.headers.get("content-type", "")
    return content_type.startswith(media_type)


def _read_json(response: httpx.Response) -> Any:
    response.read()
    try:
        return parse_timestamps(response.json())
    except ValueError:
        raise ServerFault(_describe_unexpected_response(response)) from None


def _parse_problem(response: httpx.Response) -> Problem:
    """Return the problem that the error `response` represents."""
    problem_class = _PROBLEM_CLASSES.get(response.status_code, ServerFault)
    if response.status_code == 409 and "retry-after" in response.headers:
        problem_class = StillRunning
    if _has_media_type(response, "application/problem+json"):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            details = response.json()
            if isinstance(details["detail"], str):
                return deserialize_problem(details, problem_class)
    # A proxy's 413 or 503 means the same as the server's; its 404 does not imply a missing model.
    if problem_class not in (Unavailable, TooLarge):
        problem_class = ServerFault
    return problem_class(_describe_unexpected_response(response))


def _describe_unexpected_response(response: httpx.Response) -> Message:
    return Message(
        "unexpected_response",
        host=response.url.netloc.decode(),
        status=response.status_code,
        reason_phrase=response.reason_phrase,
    )


def _parse_retry_after(response: httpx.Response) -> float:
    """Return the Retry-After header in seconds, or 0 if it is neither seconds nor an HTTP date."""
    header = response.headers.get("retry-after", "")
    if header.isdecimal():
        return float(header)
    try:
        retry_time = parsedate_to_datetime(header)
    except ValueError:
        return 0
    retry_time = retry_time.replace(tzinfo=retry_time.tzinfo or UTC)
    return max(0, (retry_time - datetime.now(UTC)).total_seconds())
