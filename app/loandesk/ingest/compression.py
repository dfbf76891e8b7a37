"""Opens an upload that is plain, gzip-compressed, or the only file in a zip archive."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO, cast

from loandesk.inputs.limits import Limits
from loandesk.messages import Message, summarize_values
from loandesk.problems import InvalidInput

ZIP_SIGNATURE = b"PK\x03\x04"

_GZIP_SIGNATURE = b"\x1f\x8b"
# Office and OpenDocument files are zip archives with one of these members.
_DOCUMENT_MEMBERS = frozenset({"[Content_Types].xml", "xl/workbook.xml", "mimetype"})
# zipfile raises RuntimeError for an encrypted member.
_CORRUPTION_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile)


@contextmanager
def open_decompressed(path: Path, limits: Limits) -> Iterator[BinaryIO]:
    """Open the decompressed content of `path`, after checking its size against `limits`."""
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file, ExitStack() as stack:
        is_gzip = file.peek(2).startswith(_GZIP_SIGNATURE)
        stream: IO[bytes] | gzip.GzipFile = file
        try:
            if is_gzip:
                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            elif file.peek(4).startswith(ZIP_SIGNATURE) and zipfile.is_zipfile(file):
                archive = stack.enter_context(zipfile.ZipFile(file))
                if _DOCUMENT_MEMBERS.isdisjoint(archive.namelist()):
                    stream = stack.enter_context(archive.open(_get_only_member(archive)))
            # Discard the first pass, so that a decompression bomb uses no memory.
            while stream is not file and stream.read(2**20):
                limits.check_bytes(stream.tell())
        except _CORRUPTION_ERRORS:
            message = Message("corrupt_gzip") if is_gzip else Message("corrupt_zip")
            raise InvalidInput.for_field("data", message) from None
        stream.seek(0)
        yield cast(BinaryIO, stream)


def _get_only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the only file in `archive`, ignoring hidden files such as macOS metadata."""
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or member.filename.rpartition("/")[2].startswith("."))
    ]
    if len(members) > 1:
        names = summarize_values(member.filename for member in members)
        raise InvalidInput.for_field("data", Message("zip_has_several_files", names=names))
    # zipfile decompresses the other methods without a size bound.
    if not members or members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    return members[0]
