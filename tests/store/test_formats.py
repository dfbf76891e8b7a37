"""Stored hashes must verify under every later release and library."""

from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from sqlalchemy import text

from loandesk.inputs.references import hash_reference
from loandesk.services.chain.digests import compute_digests, compute_segment_hash
from loandesk.services.decisions.seals import compute_seals, is_seal_valid
from loandesk.store.backends import create_backend
from loandesk.store.chain_segments import ChainSegment
from loandesk.store.chained_tables import CHAINED_TABLES, get_row_contents, list_row_keys
from loandesk.store.database import Database
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.migration import upgrade_schema
from loandesk.store.sealed_values import SealedValues
from tests.released.loading import load_released_database

SECRET = bytes(range(32))
FIELDS = {
    "id": "00663a1b2c3d4e5000001a2b3c4d5e6f",
    "created_at": datetime(2027, 1, 2, 3, 4, 5, 678, UTC),
    "caller_key": "00663a1b2c3d4e4000000f0e0d0c0b0a",
    "model": "consumer",
    "version": 2,
    "policy": 3,
    "language": "vi",
    "decision": "decline",
    "probability": 1.5e-07,
    "threshold": 0.85,
    "points": 34,
    "warnings": [],
    "reference": "APP-1042",
}


STORED_VALUES = SealedValues(
    **{name: str(value) for name, value in FIELDS.items()}
    | {
        "created_at": "2027-01-02 03:04:05.000678",
        "reasons": '[{"code":"income","feature":"income","text":"Thu nhập quá thấp."}]',
        "applicant": '{"income":5e+16,"debt":0.00001,"term":36.0,"home":"thuê \\"A\\"","age":null}',
    }
)


def test_seal_format_1_still_verifies():
    seal = bytes.fromhex("9a53681ac8a8797627161413c0e5181b")
    assert is_seal_valid(STORED_VALUES, seal, SECRET)
    assert not is_seal_valid(STORED_VALUES._replace(points="35"), seal, SECRET)


@pytest.mark.parametrize(
    ("probability", "released_text"),
    [(0.0, "0.0"), (1.0, "1.0"), (1.2e-4, "0.00012"), (1.2e-5, "0.000012"), (1e-12, "1e-12")],
)
def test_seal_format_1_verifies_each_float_notation(probability, released_text):
    values = STORED_VALUES._replace(probability=f"{probability:.17e}", reference=None)
    document = (
        f'["{values.id}","2027-01-02T03:04:05.000678+00:00","{values.caller_key}","consumer",2,3,'
        f'"vi","decline",{released_text},0.85,34,{values.reasons},[],{values.applicant},null]'
    )
    assert is_seal_valid(values, sha256(SECRET + document.encode()).digest()[:16], SECRET)


def test_seal_format_2_is_stable():
    per_row = {name: [value] for name, value in STORED_VALUES._asdict().items()}
    del per_row["created_at"]
    [seal] = compute_seals(DecisionColumns({"created_at": FIELDS["created_at"]}, per_row), SECRET)
    assert seal.hex() == "020314cbdbf0c4a5a32399761e7c14594a"
    assert is_seal_valid(STORED_VALUES, seal, SECRET)


def test_reference_hash_format_is_stable():
    assert hash_reference(SECRET, "APP-1042").hex() == "5ffbae54f07c8046ffb12814ed08e454"


def test_chain_format_is_stable(database, empty_settings, tmp_path):
    url = load_released_database(tmp_path, empty_settings(database).get("database_url"))
    with closing(Database(create_backend(url))) as opened:
        # Migration 0015 salts these at random.
        query = text("SELECT id, payload_hash FROM decisions WHERE request_row > 0")
        with opened.read() as transaction:
            released_hashes = list(map(dict, transaction.execute(query).mappings()))
        opened.write(upgrade_schema)
        statement = text("UPDATE decisions SET payload_hash = :payload_hash WHERE id = :id")
        opened.write(lambda transaction: transaction.execute(statement, released_hashes))
        digests = b""
        with opened.read() as transaction:
            for chained in CHAINED_TABLES.values():
                row_keys = sorted(list_row_keys(transaction, chained, (), 100_000)[0])
                contents = get_row_contents(transaction, chained, row_keys)
                digests += b"".join(compute_digests(row_keys, contents, b"s" * 16 * len(row_keys)))
    segment = ChainSegment(7, "decisions", False, b"", "a\nb", digests, b"salts")
    expected = "4942c77a2a437cf736735bcaaab34c21ba4c40bd87ee78eee1f394c4918ddb17"
    assert compute_segment_hash(SECRET, segment).hex() == expected
