"""Parsing of large request bodies: JSON arrays, and multipart forms with a file."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from loandesk.inputs.json_parsing import check_storable, parse_json
from loandesk.inputs.spec import FileOptions
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER, TrainingSpec
from loandesk.messages import Message, suggest_name
from loandesk.problems import InvalidInput, TooLarge
from loandesk.web.errors import convert_validation_errors
from loandesk.web.forms import MAX_FIELD_BYTES, is_multipart, parse_form
from loandesk.web.requests import get_services, limit_request_body

FILE_OPTION_FIELDS = ("spec", *FileOptions.model_fields)

_MAX_ECHOED_NAME_LENGTH = 100
_MAX_SMALL_UPLOAD_BYTES = 2**16
_SMALL_UPLOAD_LIMITER = CapacityLimiter(4)
_LARGE_UPLOAD_LIMITER = CapacityLimiter(4)


async def run_in_upload_thread[T](
    function: Callable[..., T], upload: BinaryIO, *arguments: object
) -> T:
    """Return `function(upload, *arguments)`, run in a limited pool to bound memory use.

    Small uploads have their own pool, so that they never wait behind large ones.
    """
    is_small = upload.seek(0, os.SEEK_END) <= _MAX_SMALL_UPLOAD_BYTES
    upload.seek(0)
    limiter = _SMALL_UPLOAD_LIMITER if is_small else _LARGE_UPLOAD_LIMITER
    return await to_thread.run_sync(function, upload, *arguments, limiter=limiter)


@dataclass(frozen=True)
class Upload:
    """A form's file `data`, and its other non-empty `fields`."""

    data: BinaryIO | None
    fields: Mapping[str, bytes]

    def get_file(self) -> BinaryIO:
        """Return `data`, or raise `InvalidInput` if the form has no file."""
        if self.data is None:
            raise InvalidInput.for_field("data", Message("upload_file_required"))
        return self.data

    def parse_spec[T: FileOptions](self, spec_class: type[T]) -> T:
        """Return the optional field `spec` as a `spec_class`."""
        document = check_storable(parse_json(self.fields.get("spec", b"{}"), "spec"))
        try:
            return spec_class.model_validate(document)
        except ValidationError as error:
            raise convert_validation_errors(error.errors(), "spec") from None

    def parse_file_options(self, query: Mapping[str, str]) -> FileOptions:
        """Return the file options from form fields, else `query`, else the field `spec`."""
        options = self._merge_options(query)
        try:
            return FileOptions.model_validate(options)
        except ValidationError as error:
            raise convert_validation_errors(error.errors(), "spec") from None

    def parse_inspection_spec(self, query: Mapping[str, str]) -> FileOptions:
        """Return a training spec if the field `spec` names a target, and else the file options."""
        spec = self._merge_options(query)
        if "target" not in spec:
            return self.parse_file_options(query)
        if "algorithm" not in spec:
            spec = {"algorithm": "logistic", "options": {"shape": "scorecard"}} | spec
        return _validate_training_spec(spec)

    def _merge_options(self, query: Mapping[str, str]) -> dict[str, object]:
        options = parse_json(self.fields["spec"], "spec") if "spec" in self.fields else {}
        if not isinstance(options, dict):
            raise InvalidInput.for_field("spec", Message("value_not_object"))
        for name in FileOptions.model_fields:
            if text := self.fields.get(name, b"").decode(errors="replace") or query.get(name):
                options[name] = _parse_header_option(text) if name == "header" else text
        return options


@asynccontextmanager
async def open_upload(request: Request, field_names: Collection[str]) -> AsyncIterator[Upload]:
    """Yield the form of `request`, which may have only the file `data` and `field_names`."""
    async with parse_form(request) as form:
        data, fields = None, {}
        for name, value in form.multi_items():
            if name != "data" and name not in field_names:
                suggestion = suggest_name(name, ["data", *field_names])
                message = Message("unknown_form_field", suggestion=suggestion)
                raise InvalidInput.for_field(name[:_MAX_ECHOED_NAME_LENGTH], message)
            if len(form.getlist(name)) > 1:
                raise InvalidInput.for_field(name, Message("duplicate_form_field"))
            if name != "data":
                fields[name] = await _read_field(name, value)
            elif isinstance(value, UploadFile):
                data = value.file
            elif value:
                raise InvalidInput.for_field(name, Message("form_field_not_file"))
        # Browsers send unfilled fields as empty values.
        yield Upload(data, {name: content for name, content in fields.items() if content})


@asynccontextmanager
async def open_file_or_json(request: Request) -> AsyncIterator[tuple[BinaryIO, FileOptions | None]]:
    """Yield a form's file and its options, or a JSON body and None. Large content is on disk."""
    if is_multipart(request):
        async with open_upload(request, FILE_OPTION_FIELDS) as upload:
            yield upload.get_file(), upload.parse_file_options(request.query_params)
        return
    limit = get_services(request).settings.max_json_bytes
    with SpooledTemporaryFile(MAX_FIELD_BYTES) as file:
        body = UploadFile(cast(BinaryIO, file))
        async for chunk in limit_request_body(request, limit).stream():
            await body.write(chunk)
        await body.seek(0)
        yield body.file, None


def parse_training_spec(text: bytes) -> TrainingSpec:
    """Return the spec in the JSON `text`, or raise a problem that names the invalid fields."""
    return _validate_training_spec(parse_json(text, "spec"))


def _validate_training_spec(document: object) -> TrainingSpec:
    try:
        return TRAINING_SPEC_ADAPTER.validate_python(check_storable(document))
    except ValidationError as error:
        if error.errors()[0]["type"].startswith("union_tag"):
            algorithms = list(TRAINING_SPEC_ADAPTER.json_schema()["discriminator"]["mapping"])
            message = Message("value_not_in_choices", choices=algorithms)
            raise InvalidInput.for_field("algorithm", message) from None
        # Each path starts with the union's tag.
        raise convert_validation_errors(error.errors(), "spec", skip=1) from None


def _parse_header_option(text: str) -> object:
    """Return the column names in `text`: a JSON array, or a comma-separated list."""
    return parse_json(text.encode(), "header") if text.startswith("[") else text.split(",")


async def _read_field(name: str, value: UploadFile | str) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if (value.size or 0) > MAX_FIELD_BYTES:
        raise TooLarge(Message("form_field_too_large", field=name, max_bytes=MAX_FIELD_BYTES))
    return await value.read()
