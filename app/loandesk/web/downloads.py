"""CSV exports and buffered responses, shared by the API and the console."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression.zstd import ZstdFile
from contextlib import ExitStack, nullcontext
from datetime import datetime
from functools import partial
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from loandesk.columnar import ConstantColumn, extract_column, map_column
from loandesk.csv_export import CsvCell, CsvRows, encode_csv_header
from loandesk.messages import Interface, Language
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import WARNINGS_HEADER, DecisionResponse, Reason
from loandesk.services.decisions.exports import ExportPage
from loandesk.services.decisions.slice_results import SliceResults
from loandesk.web.negotiation import prefers_media_type
from loandesk.web.responses import JSON_MEDIA_TYPE, serialize_json

type _CellColumns = Mapping[str, Sequence[CsvCell]]

CSV_MEDIA_TYPE = "text/csv"

_RESPONSE_COLUMNS = (
    *("reference", "decision", "probability", "threshold", "points"),
    *("reason_codes", "reasons", "warnings", "id", "created_at", "model", "version", "policy"),
)
_OFFER_KEYS = ("amount", "rate", "expected_loss")
_COUNTER_OFFER_KEYS = ("amount", "probability", "grade", "rate", "expected_loss")
_PRICING_COLUMNS = (
    "grade",
    *(f"offer_{key}" for key in _OFFER_KEYS),
    *(f"counter_offer_{key}" for key in _COUNTER_OFFER_KEYS),
)
_CLASS_COLUMNS = ("predicted_class", "class_probabilities")
_BATCH_COLUMNS = (
    "row",
    *_RESPONSE_COLUMNS,
    "error",
    *_PRICING_COLUMNS,
    *_CLASS_COLUMNS,
    "metadata",
)
_DETAIL_COLUMNS = (
    *_RESPONSE_COLUMNS,
    *("caller", "final_decision", "reviewer", "review_reasons", "review_note", "outcome"),
    *("erased", "applicant", *_PRICING_COLUMNS, "review_amount", *_CLASS_COLUMNS, "metadata"),
)
# The fields whose values are cells as they are.
_PLAIN_FIELDS = (
    *("reference", "decision", "probability", "threshold", "points", "id", "model", "version"),
    *("policy", "grade", "predicted_class"),
)
_ROWS_PER_CHUNK = 2048
_BLOCK_BYTES = 2**19
_MAX_IN_MEMORY_BYTES = 2**26
_get_code, _get_text = itemgetter("code"), itemgetter("text")


def prefers_csv(request: Request) -> bool:
    accept = ",".join(request.headers.getlist("accept"))
    return prefers_media_type(accept, CSV_MEDIA_TYPE, JSON_MEDIA_TYPE)


def build_csv_response(
    name: str, chunks: Iterable[bytes], warnings: Sequence[ApiWarning] = ()
) -> Response:
    """Return a response that streams `chunks` as an attachment with the file name `name`."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    if warnings:
        headers[WARNINGS_HEADER] = json.dumps(warnings, separators=(",", ":"))
    return StreamingResponse(chunks, 200, headers, CSV_MEDIA_TYPE)


def build_file_response(name: str, media_type: str, content: bytes) -> Response:
    """Return `content` as an attachment with the file name `name`."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, 200, headers, media_type)


def buffer_response(chunks: Iterable[bytes], *, is_repeatable: bool = False) -> Iterator[bytes]:
    """Write all `chunks` to a temporary file now, and return an iterator over its content.

    Every row of a batch is thus committed before status 200 is sent. Compressed, a million rows fit
    in memory, so that a full disk cannot fail a committed batch. A request that `is_repeatable`
    has changed nothing, and saves that time.
    """
    max_size = _BLOCK_BYTES if is_repeatable else _MAX_IN_MEMORY_BYTES
    with ExitStack() as cleanup_on_error:
        file = cleanup_on_error.enter_context(SpooledTemporaryFile(max_size))
        with nullcontext(file) if is_repeatable else ZstdFile(file, "wb", level=1) as writer:
            for chunk in chunks:
                writer.write(chunk)
        cleanup_on_error.pop_all()
    return _read_blocks(file, is_compressed=not is_repeatable)


def write_batch_csv(
    slices: Iterable[SliceResults], language: Language, interface: Interface = "api"
) -> Iterator[bytes]:
    """Yield CSV chunks with one row per result in `slices`, and errors in `language`."""
    yield encode_csv_header(_BATCH_COLUMNS)
    for row_numbers, responses, failures in slices:
        cells = {"row": row_numbers, **_build_response_cells(responses)}
        response_rows = _build_csv_rows(_BATCH_COLUMNS, cells)
        if not failures:
            # The allocator reuses small buffers, and would retain large ones.
            for start in range(0, len(row_numbers), _ROWS_PER_CHUNK):
                yield response_rows.encode(start, start + _ROWS_PER_CHUNK)
            continue
        failure_rows = _build_csv_rows(
            _BATCH_COLUMNS,
            {
                "row": [each.row for each in failures],
                "reference": [each.reference for each in failures],
                "error": [each.problem.message.render(language, interface) for each in failures],
            },
        )
        lines, start = list[bytes](), 0
        for index, failure in enumerate(failures):
            stop = bisect_left(row_numbers, failure.row)
            lines += response_rows.encode(start, stop), failure_rows.encode(index, index + 1)
            start = stop
        yield b"".join([*lines, response_rows.encode(start)])


def write_decisions_csv(pages: Iterable[ExportPage]) -> Iterator[bytes]:
    """Yield CSV chunks with one row per decision in `pages`."""
    prefix = encode_csv_header(_DETAIL_COLUMNS)
    for page in pages:
        yield prefix + _build_csv_rows(_DETAIL_COLUMNS, _build_detail_cells(page)).encode()
        prefix = b""
    if prefix:
        yield prefix


def _read_blocks(file: IO[bytes], *, is_compressed: bool) -> Iterator[bytes]:
    """Yield the decompressed content of `file` from its start, and then close it."""
    file.seek(0)
    with file, ZstdFile(file) if is_compressed else nullcontext(file) as reader:
        while block := reader.read(_BLOCK_BYTES):
            yield block


def _build_csv_rows(names: Sequence[str], cells: _CellColumns) -> CsvRows:
    """Return the rows of the columns `names`. A column that is not in `cells` is empty."""
    empty_column = ConstantColumn(None, len(cells["reference"]))
    return CsvRows([cells.get(name, empty_column) for name in names])


def _build_detail_cells(page: ExportPage) -> _CellColumns:
    return {
        **_build_response_cells(page.responses),
        "caller": page.callers,
        "final_decision": page.final_decisions,
        "outcome": page.outcomes,
        "erased": [str(applicant is None) for applicant in page.applicants],
        "applicant": page.applicants,
        "reviewer": page.reviewers,
        "review_reasons": [" ".join(each.reasons) if each else None for each in page.reviews],
        "review_note": [each.note if each else None for each in page.reviews],
        "review_amount": [each.amount if each else None for each in page.reviews],
    }


def _build_response_cells(responses: Sequence[DecisionResponse]) -> _CellColumns:
    """Return the cells that batches and the decisions export have in common."""
    get_column = partial(extract_column, responses)
    reasons = get_column("reasons")
    cells = {
        **{name: get_column(name) for name in _PLAIN_FIELDS},
        "reason_codes": map_column(lambda items: "; ".join(map(_get_code, items)), reasons),
        "reasons": map_column(_join_texts, reasons),
        "warnings": map_column(_join_texts, get_column("warnings")),
        "created_at": map_column(_format_timestamp, get_column("created_at")),
        "class_probabilities": map_column(_serialize_cell, get_column("class_probabilities")),
        "metadata": map_column(_serialize_cell, get_column("metadata")),
    }
    for name, keys in ("offer", _OFFER_KEYS), ("counter_offer", _COUNTER_OFFER_KEYS):
        offers = get_column(name)
        cells |= {f"{name}_{key}": extract_column(offers, key) for key in keys}
    return cells


def _join_texts(items: Iterable[Reason | ApiWarning]) -> str:
    return " ".join(map(_get_text, items))


def _format_timestamp(timestamp: datetime) -> str:
    return serialize_json(timestamp)[1:-1].decode()


def _serialize_cell(value: object) -> str | None:
    return None if value is None else serialize_json(value).decode()
