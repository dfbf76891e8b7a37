"""The digests of rows and the hashes of segments. Both are stored formats.

A row has two digests: one of its immutable columns, and one of its personal data with a random
salt. Erasure deletes the salt, after which no guess can be tested against the second digest.
"""

from collections.abc import Sequence
from hashlib import sha256

from loandesk.store.chain_segments import ChainSegment
from loandesk.store.chained_tables import RowContents

DIGEST_BYTES = 16
SALT_BYTES = 16
DELETED_SALT = bytes(SALT_BYTES)


def split_bytes(data: bytes, length: int) -> list[bytes]:
    return [data[start : start + length] for start in range(0, len(data), length)]


def compute_digests(row_keys: Sequence[str], contents: RowContents, salts: bytes) -> list[bytes]:
    """Return the digests of each of `row_keys`, or zeros for a row that `contents` lacks.

    Each item is the immutable digest, followed by the personal one unless `salts` is empty.
    """
    digests = [sha256(content).digest()[:DIGEST_BYTES] for content in contents.immutable]
    if salts:
        salts_by_key = dict(zip(row_keys, split_bytes(salts, SALT_BYTES), strict=False))
        digests = [
            digest + sha256(salts_by_key.get(key, b"") + content).digest()[:DIGEST_BYTES]
            for key, digest, content in zip(
                contents.row_keys, digests, contents.personal, strict=True
            )
        ]
    digests_by_key = dict(zip(contents.row_keys, digests, strict=True))
    missing_digest = bytes(DIGEST_BYTES * (2 if salts else 1))
    return [digests_by_key.get(key, missing_digest) for key in row_keys]


def compute_segment_hash(previous_hash: bytes, segment: ChainSegment) -> bytes:
    """Return the hash of `segment`, which covers neither its own `hash` nor its salts' values."""
    row_keys = segment.row_keys.encode()
    header = (
        f"{previous_hash.hex()} {segment.number} {segment.table_name} {segment.is_erasure:d} "
        f"{len(segment.salts)} {len(row_keys)}\n"
    )
    return sha256(header.encode() + row_keys + segment.digests).digest()
