"""Pipelined, stalled and chunked requests to a server process."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, train_version
from tests.books import FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status


def test_pipelined_requests_get_complete_responses(server):
    body = json.dumps(SALARY_APPLICANT)
    headers = f"Host: x\r\nAuthorization: Bearer {server.admin_key}\r\nContent-Length: {len(body)}"
    requests = [
        f"POST {path} HTTP/1.1\r\n{headers}\r\nConnection: {connection_option}\r\n\r\n{body}"
        for path, connection_option in (
            ("/score", "keep-alive"),
            ("/score?treshold=1", "keep-alive"),
            ("/score", "close"),
        )
    ]
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall("".join(requests).encode())
        with connection.makefile("rb") as reader:
            responses = reader.read().split(b"HTTP/1.1 ")[1:]
    assert [response[:3] for response in responses] == [b"200", b"422", b"200"]
    assert [b'"approve"' in response for response in responses] == [True, False, True]


def test_direct_response_equals_the_one_sent_through_asgi(server):
    def count_successes():
        pattern = r'seconds_count{method="POST",route="/score",status="200"} (\d+)'
        return sum(map(int, re.findall(pattern, server.admin.get("/metrics").text)))

    count_before = count_successes()
    # The second request repeats the first, and a connection that closes is served through ASGI.
    direct, through_asgi = (
        server.admin.post(
            "/score",
            json={**SALARY_APPLICANT, "reference": "DIRECT-1"},
            headers={"Connection": connection_option, "X-Request-Id": "abc"},
        )
        for connection_option in ("keep-alive", "close")
    )
    assert assert_status(direct) == assert_status(through_asgi)
    assert {*through_asgi.headers} == {*direct.headers, "connection"}
    for name in "content-type", "content-length", "x-request-id":
        assert direct.headers[name] == through_asgi.headers[name]
    assert count_successes() == count_before + 2


def test_stalled_uploads_do_not_block_training(server):
    partial_request = (
        "POST /admin/models/stalled/train HTTP/1.1\r\nHost: loandesk\r\nContent-Length: 100000\r\n"
        f"Authorization: Bearer {server.admin_key}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\n\r\n--x\r\n"
    )
    arguments = (server, "not-stalled", generate_book(), FAST_SPEC)
    with ExitStack() as connections, ThreadPoolExecutor(2) as executor:
        for _ in range(50):
            connection = socket.create_connection(("127.0.0.1", server.port))
            connections.enter_context(connection).sendall(partial_request.encode())
        futures = [executor.submit(train_version, *arguments) for _ in range(2)]
        assert {future.result()["version"] for future in futures} == {1, 2}


def test_chunked_body_is_subject_to_the_size_limit(server):
    chunks = (b" " * 2**16 for _ in range(17))
    assert_problem(server.admin.post("/score", content=chunks), 413)


def test_form_sent_in_single_byte_chunks_is_parsed(server):
    form = b'--x\r\nContent-Disposition: form-data; name="spec"\r\n\r\n\r\n--x--\r\n'
    response = server.admin.post(
        f"/admin/models/{SALARY_MODEL}/train",
        content=(bytes([byte]) for byte in form),
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert_status(response, 202)
