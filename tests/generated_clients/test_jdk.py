"""The JDK's HttpClient with its default settings, against a real server."""

import hashlib
import json
import os

import httpx
import pytest

from tests.books import SPEC, generate_book
from tests.generated_clients.programs import TEST_DIRECTORY, find_program, run_program
from tests.harness import assert_status


@pytest.fixture
def post_with_jdk(shared_server, tmp_path):
    # A JRE has `java` too, but cannot run a source file.
    find_program("javac", "a JDK")

    def post_request(path, **body_options):
        """Encode the body as httpx does, send it from Java, and return (status, JSON body)."""
        request = httpx.Request("POST", shared_server.url + path, **body_options)
        body_path = tmp_path / "body"
        body_path.write_bytes(request.read())
        output = run_program(
            *("java", TEST_DIRECTORY / "PostRequest.java"),
            *(str(request.url), request.headers["content-type"], body_path),
            env=os.environ | {"API_KEY": shared_server.admin_key},
        )
        status, body = output.split("\n", 1)
        return int(status), json.loads(body)

    return post_request


def test_score_returns_the_recorded_decision(shared_server, post_with_jdk):
    applicant = {"salary": 7, "experience": 1}
    status, decision = post_with_jdk("/score?model=salary-experience", json=applicant)
    assert status == 200, decision
    assert decision["decision"] == "approve"
    assert (
        assert_status(shared_server.admin.get(f"/decisions/{decision['id']}"))["applicant"]
        == applicant
    )


def test_training_uses_the_uploaded_file_instead_of_the_stored_book(shared_server, post_with_jdk):
    assert_status(shared_server.train("jdk", generate_book(row_count=200), SPEC), 201)
    upload = generate_book(row_count=300, seed=1).encode()
    status, version = post_with_jdk(
        "/admin/models/jdk/train?wait=true&activate=true", files={"data": ("new.csv", upload)}
    )
    assert status == 201, version
    assert (version["version"], version["rows"]) == (2, 300)
    assert version["data_hash"] == hashlib.sha256(upload).hexdigest()
