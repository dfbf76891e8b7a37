import json

import numpy as np
import pytest

from loandesk.ingest import archive
from loandesk.ingest.archive import pack_chunks, remove_reference, unpack_chunks
from loandesk.ingest.dataset import build_dataset
from loandesk.inputs.references import hash_reference, parse_reference
from loandesk.problems import Conflict
from tests.ingest.support import (
    build_csv,
    build_spec,
    decode_values,
    get_cell_texts,
    get_column,
    load_content,
    serialize_xlsx,
)
from tests.inputs.assertions import assert_message, raises_field_error

SECRET = b"secret"
CONTENT = build_csv(
    {
        "repaid": ["yes", "no", "late", "yes", "no", "yes"],
        "key": ["007", "008", "009", "010", "008", "012"],
        "name": [f"Person {number}" for number in range(6)],
        "amount": ["1.500", "2.000", "3.000", "4.000", "5.000", ""],
        "rate": ["2,5"] * 6,
        "grade": [1, 2, 1, 2, 3, 3],
        "sex": [*"fmfmff"],
        "day": ["31/01/2024", *["01/02/2024"] * 5],
    },
    ";",
)
SPEC_KEYS = {"bad": "no", "id": "key", "date": "day", "exclude": ["name"]}


@pytest.fixture
def chunks(monkeypatch):
    monkeypatch.setattr(archive, "_BYTES_PER_CHUNK", 100)
    return list(pack_chunks(*load_content(CONTENT, **SPEC_KEYS), build_spec(**SPEC_KEYS), SECRET))


def test_round_trip_preserves_the_dataset(chunks):
    dataset, restored = (
        load_content(CONTENT, **SPEC_KEYS)[1],
        build_dataset(unpack_chunks(chunks), build_spec(**SPEC_KEYS)),
    )
    assert len(chunks) > 1
    assert restored.features == dataset.features
    assert [(column.name, column.role) for column in restored.columns] == [
        (column.name, column.role) for column in dataset.columns
    ]
    # Only `rate`, which is not stored, shows that the point is the thousands separator.
    assert decode_values(restored)["amount"] == [1500, 2000, 4000, 5000, None]
    for attribute in ("values", "good", "dates", "rows_left_out"):
        np.testing.assert_array_equal(getattr(restored, attribute), getattr(dataset, attribute))


def test_only_used_columns_and_hashed_ids_are_stored(chunks):
    assert unpack_chunks(chunks).names == ("repaid", "amount", "grade", "sex", "day")
    assert chunks[0].references[:16] == hash_reference(SECRET, "007")
    assert [len(chunk.references) for chunk in chunks] == [16 * chunk.rows for chunk in chunks]


def test_different_spec_can_use_the_stored_columns(chunks):
    keys = {
        "bad": ["no", "late"],
        "features": ["grade"],
        "columns": {"grade": {"type": "category"}},
    }
    dataset = build_dataset(unpack_chunks(chunks), build_spec(**keys))
    assert decode_values(dataset) == {"grade": [*"121233"]}
    assert get_column(dataset, "key").role == "id"


@pytest.mark.parametrize(
    ("change", "field"),
    [({"exclude": []}, "name"), ({"features": ["rate"]}, "rate"), ({"monitor": ["rate"]}, "rate")],
)
def test_spec_requiring_an_unstored_column_is_rejected(chunks, change, field):
    with raises_field_error(field, "stored_column_unavailable"):
        build_dataset(unpack_chunks(chunks), build_spec(**SPEC_KEYS | change))


def test_released_header_without_reason_codes_distinguishes_excluded_columns(chunks):
    def convert_to_released_format(chunk):
        header, _, parquet = chunk.cells.partition(b"\n")
        metadata = json.loads(header)
        for column in metadata["columns"]:
            del column["reason_code"], column["reason_parameters"]
            if column["name"] == "name":
                column["reason"] = "The spec excludes it."
        return chunk._replace(cells=json.dumps(metadata).encode() + b"\n" + parquet)

    table = unpack_chunks(map(convert_to_released_format, chunks))
    assert get_column(build_dataset(table, build_spec(**SPEC_KEYS)), "rate").role == "left_out"
    with raises_field_error("name", "stored_column_unavailable"):
        build_dataset(table, build_spec(**SPEC_KEYS | {"exclude": []}))


def test_erasure_removes_exactly_the_rows_of_a_reference(chunks):
    digest = hash_reference(SECRET, "008")
    remaining = [remove_reference(chunk, digest) for chunk in chunks]
    assert get_cell_texts(unpack_chunks(remaining))["amount"] == ["1.500", "3.000", "4.000", ""]
    assert sum(chunk.rows for chunk in remaining) == 4
    assert digest not in b"".join(chunk.references for chunk in remaining)
    assert remove_reference(chunks[0], hash_reference(SECRET, "8")) is chunks[0]


def test_dataset_without_id_has_no_references():
    [chunk] = pack_chunks(*load_content(build_csv({"x": [1, 2]})), build_spec(), SECRET)
    assert chunk.references == b""
    assert remove_reference(chunk, hash_reference(SECRET, "1")) is chunk


def test_reference_hash_is_equal_for_json_csv_and_workbook():
    rows = [["id", "x", "repaid"], [1042, 1, "yes"], [7, 2, "no"]]
    for content in (serialize_xlsx(rows), "id,x,repaid\n 1042.0,1,yes\n7,2,no"):
        [chunk] = pack_chunks(*load_content(content), build_spec(), SECRET)
        assert chunk.references[:16] == hash_reference(SECRET, parse_reference(1042))
    assert hash_reference(b"id_name", "1042") != hash_reference(SECRET, "1042")


def test_format_1_is_grouped_by_its_hashes(chunks):
    def convert_to_format_1(chunk):
        header, frame = archive._decode_cells(chunk)
        header = header.replace(b'"format":2', b'"format":1')
        return chunk._replace(cells=archive._encode_cells(header, frame.drop("group")))

    for stored_chunks in (chunks, map(convert_to_format_1, chunks)):
        groups = build_dataset(unpack_chunks(stored_chunks), build_spec(**SPEC_KEYS)).groups
        assert (groups[1] == groups[3], len(set(groups))) == (True, 4)


def test_every_personal_id_column_is_hashed():
    columns = {
        "row": range(120),
        "loan_id": [f"L{index}" for index in range(120)],
        "customer_id": [f"C{index // 3}" for index in range(120)],
        "branch_id": [f"B{index % 30}" for index in range(120)],
        "x": [index * 7 % 50 for index in range(120)],
    }
    [chunk] = pack_chunks(*load_content(build_csv(columns)), build_spec(), SECRET)
    for reference, row_count in (("L7", 119), ("C7", 117), ("B7", 120), ("7", 120)):
        assert remove_reference(chunk, hash_reference(SECRET, reference)).rows == row_count
    remaining = remove_reference(chunk, hash_reference(SECRET, "C7"))
    assert remove_reference(remaining, hash_reference(SECRET, "C9")).rows == 114


def test_stored_feature_that_is_now_an_id_is_left_out():
    content = build_csv({"loanid": [index * 7 % 50 for index in range(50)], "x": [1, 2] * 25})
    keys = {"features": ["loanid", "x"]}
    chunks = pack_chunks(*load_content(content, **keys), build_spec(**keys), SECRET)
    dataset = build_dataset(unpack_chunks(chunks), build_spec())
    assert get_column(dataset, "loanid").role == "left_out"


def test_newer_format_is_rejected(chunks):
    newer_chunk = chunks[0]._replace(cells=chunks[0].cells.replace(b'"format":2', b'"format":3'))
    with pytest.raises(Conflict) as raised:
        unpack_chunks([newer_chunk])
    assert_message(raised.value.message, "stored_dataset_format_unsupported")


@pytest.mark.parametrize("id_name", ["name", "grade"])
def test_different_id_column_is_rejected(chunks, id_name):
    spec = build_spec(
        **SPEC_KEYS | {"id": id_name, "exclude": ["key", "name"] if id_name != "name" else []}
    )
    with raises_field_error("id", "stored_id_mismatch", name=id_name):
        build_dataset(unpack_chunks(chunks), spec)
