"""Conversion between Python values and HTTP content: JSON, URLs, uploads and downloads."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import quote

import httpx

from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput

type JsonObject = Mapping[str, Any]
type FilePath = str | PathLike[str]
# Called with the name of the stage and its completed fraction, or None if that is unknown.
type ProgressCallback = Callable[[str, float | None], None]

_TIMESTAMP_KEYS = (
    "created_at",
    "finished_at",
    "revoked_at",
    "expires_at",
    "results_expire_at",
    "at",
    "last_used_at",
    "since",
    "until",
    "timestamp",
    "next_attempt_at",
    "last_attempt_at",
)
# An allowlist, because an applicant may have a column named created_at.
_NESTED_KEYS = ("items", "results", "result", "review", "earlier_reviews", "outcome_history")


def serialize_json(content: object, indent: int | None = None) -> str:
    """Return `content` as JSON. NaN is allowed, so that the server's error can name the field."""
    return json.dumps(content, default=_to_json_value, indent=indent)


def _to_json_value(value: object) -> object:
    match value:
        case datetime(tzinfo=None):
            return value.isoformat()
        case datetime():
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date():
            return value.isoformat()
        case Decimal():
            return int(value) if value.is_finite() and value == int(value) else float(value)
        case Mapping():
            return dict(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def serialize_parameters(parameters: JsonObject) -> dict[str, Any]:
    """Return `parameters` without None values, and with dates in ISO 8601 format."""
    return {
        name: _to_json_value(value) if isinstance(value, date) else value
        for name, value in parameters.items()
        if value is not None
    }


def build_path(*segments: str | int) -> str:
    """Return the URL path of `segments`, escaped so that none can select another route."""
    for segment in map(str, segments):
        if segment in ("", ".", "..") or "/" in segment:
            raise InvalidInput(Message("invalid_path_segment", segment=truncate(segment)))
    return "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)


def parse_timestamps(content: Any) -> Any:
    """Convert the timestamps in the response `content` to datetimes in place, and return it."""
    if isinstance(content, list):
        for item in content:
            parse_timestamps(item)
    elif isinstance(content, dict):
        for key in _TIMESTAMP_KEYS:
            if content.get(key):
                content[key] = datetime.fromisoformat(content[key])
        for key in content.keys() & _NESTED_KEYS:
            parse_timestamps(content[key])
    return content


@contextmanager
def open_upload(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield `path` as a seekable file. A pipe is copied to disk, because a retry rereads it."""
    with Path(path).open("rb") as file:
        if file.seekable():
            yield file
            return
        with TemporaryFile() as seekable_copy:
            shutil.copyfileobj(file, seekable_copy)
            seekable_copy.flush()
            yield seekable_copy


@contextmanager
def open_download(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield a temporary file, and copy it to `path` only if the block raises no exception."""
    path = Path(path)
    path_existed = path.exists()
    # Opened before the request, so that an unwritable path fails before a batch is recorded.
    with path.open("ab") as output_file, TemporaryFile() as temporary_file:
        try:
            yield temporary_file
        except BaseException:
            if not path_existed:
                path.unlink()
            raise
        if path.is_file():
            output_file.truncate(0)
        temporary_file.seek(0)
        shutil.copyfileobj(temporary_file, output_file)


class ProgressStream(httpx.SyncByteStream):
    """The body of `request`, which calls `progress` after each uploaded chunk."""

    def __init__(self, request: httpx.Request, progress: ProgressCallback) -> None:
        assert isinstance(request.stream, httpx.SyncByteStream)
        self._stream = request.stream
        self._total_bytes = int(request.headers["content-length"])
        self._progress = progress

    def __iter__(self) -> Iterator[bytes]:
        sent_bytes = 0
        for chunk in self._stream:
            yield chunk
            sent_bytes += len(chunk)
            self._progress("Uploading", sent_bytes / self._total_bytes)
        self._progress("Waiting for the server", None)
