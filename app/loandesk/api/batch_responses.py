"""A batch's response as JSON or CSV, which is the same whether or not it ran in the background."""

from collections.abc import Iterable, Iterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse

from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import WARNINGS_HEADER, RowError
from loandesk.schemas.errors import localize_items, serialize_problem
from loandesk.services.decisions.slice_results import FailedRow, SliceResults
from loandesk.web.downloads import CSV_MEDIA_TYPE, build_csv_response, write_batch_csv
from loandesk.web.responses import JSON_MEDIA_TYPE, serialize_json

CSV_RESPONSE_DOCUMENTATION: dict[str, Any] = {
    "content": {CSV_MEDIA_TYPE: {}},
    "headers": {
        WARNINGS_HEADER: {
            "description": "With CSV: the file's `warnings` as JSON, if it has any.",
            "schema": {"type": "string"},
        }
    },
}


def write_batch_body(
    slices: Iterable[SliceResults], warnings: list[ApiWarning], language: Language, *, is_csv: bool
) -> Iterator[bytes]:
    """Return the chunks of the body for `slices`, whose iteration may still fill `warnings`."""
    if is_csv:
        return write_batch_csv(slices, language)
    return _write_batch_json(slices, warnings, language)


def build_batch_response(
    chunks: Iterable[bytes], warnings: list[ApiWarning], language: Language, *, is_csv: bool
) -> Response:
    if is_csv:
        return build_csv_response("answers.csv", chunks, localize_items(warnings, language))
    return StreamingResponse(chunks, media_type=JSON_MEDIA_TYPE)


def _write_batch_json(
    slices: Iterable[SliceResults], warnings: list[ApiWarning], language: Language
) -> Iterator[bytes]:
    """Yield the chunks of a `BatchResponse`, one per item of `slices`, which fill `warnings`."""
    yield b'{"results":['
    for index, results in enumerate(slices):
        rows = [
            _serialize_failed_row(result, language) if isinstance(result, FailedRow) else result
            for result in results.to_rows().values()
        ]
        yield (b"," if index else b"") + serialize_json(rows)[1:-1]
    yield b'],"warnings":' + serialize_json(localize_items(warnings, language)) + b"}"


def _serialize_failed_row(failed_row: FailedRow, language: Language) -> RowError:
    return {
        "row": failed_row.row,
        "reference": failed_row.reference,
        "error": serialize_problem(failed_row.problem, language),
    }
