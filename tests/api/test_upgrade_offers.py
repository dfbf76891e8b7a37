"""Requests that offer `Upgrade: h2c` are served as HTTP/1.1, with their bodies."""

import hashlib
import json
import shutil
import socket
import subprocess
from contextlib import contextmanager
from http.client import parse_headers

import pytest

from tests.books import FAST_SPEC, generate_book
from tests.harness import assert_status, skip_or_fail

BODY = b'{"salary": 7, "experience": 1}'
FRAMINGS = {
    "content-length": (f"Content-Length: {len(BODY)}", BODY),
    "chunked": (
        "Transfer-Encoding: chunked",
        b"5\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (BODY[:5], len(BODY) - 5, BODY[5:]),
    ),
}
parametrize_framing = pytest.mark.parametrize(("framing", "body"), FRAMINGS.values(), ids=FRAMINGS)


def build_head(server, *headers, request_line="POST /score?model=salary-experience HTTP/1.1"):
    lines = [
        request_line,
        "Host: localhost",
        f"Authorization: Bearer {server.admin_key}",
        "Connection: Upgrade, HTTP2-Settings",
        "Upgrade: h2c",
        "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA",
        *headers,
    ]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


@contextmanager
def open_connection(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rb") as reader:
            yield connection, reader


def read_response(reader):
    version, status, _ = reader.readline().split(b" ", 2)
    assert version == b"HTTP/1.1"
    return int(status), reader.read(int(parse_headers(reader).get("content-length", 0)))


def assert_approved(reader):
    status, body = read_response(reader)
    assert (status, json.loads(body).get("decision")) == (200, "approve"), body


def run_curl(server, path, *arguments):
    curl = shutil.which("curl") or skip_or_fail("curl")
    command = [curl, "-q", "--http2", "--silent", "--verbose", "--noproxy", "*", *arguments]
    command += ["-H", f"Authorization: Bearer {server.admin_key}", server.url + path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    assert "> Upgrade: h2c" in result.stderr
    return json.loads(result.stdout)


@parametrize_framing
def test_body_is_read_for_any_packet_split_on_one_connection(server, framing, body):
    head = build_head(server, framing)
    request = head + body
    with open_connection(server) as (connection, reader):
        for index in (0, 10, len(head) - 1, len(head), len(head) + 3, len(request) - 1):
            connection.sendall(request[:index])
            # A round trip on another connection lets the server read the first part separately.
            assert_status(server.admin.get("/health/live"))
            connection.sendall(request[index:])
            assert_approved(reader)
    assert "Unsupported upgrade" not in server.log


@parametrize_framing
def test_pipelined_requests_are_answered_in_order(server, framing, body):
    post = build_head(server, framing) + body
    get = build_head(server, request_line="GET /health/live HTTP/1.1")
    with open_connection(server) as (connection, reader):
        connection.sendall(post + get + post)
        assert_approved(reader)
        assert read_response(reader) == (200, b'{"status":"live"}')
        assert_approved(reader)


@parametrize_framing
def test_expect_100_continue_is_answered_once(server, framing, body):
    with open_connection(server) as (connection, reader):
        connection.sendall(build_head(server, framing, "Expect: 100-continue"))
        assert read_response(reader) == (100, b"")
        connection.sendall(body)
        assert_approved(reader)


@parametrize_framing
def test_connection_close_is_applied_after_the_response(server, framing, body):
    with open_connection(server) as (connection, reader):
        connection.sendall(build_head(server, framing, "Connection: close") + body)
        assert_approved(reader)
        assert reader.read() == b""


def test_body_is_not_parsed_as_a_second_request(server):
    body = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"
    request = build_head(server, f"Content-Length: {len(body)}") + body
    framing, valid_body = FRAMINGS["content-length"]
    with open_connection(server) as (connection, reader):
        connection.sendall(request + build_head(server, framing) + valid_body)
        assert read_response(reader)[0] == 400
        assert_approved(reader)


def test_invalid_chunk_size_is_rejected(server):
    with open_connection(server) as (connection, reader):
        connection.sendall(build_head(server, "Transfer-Encoding: chunked") + b"xyz\r\n")
        assert read_response(reader)[0] == 400


def test_connect_is_rejected_and_closes_the_connection(server):
    with open_connection(server) as (connection, reader):
        connection.sendall(build_head(server, request_line="CONNECT /score HTTP/1.1"))
        assert read_response(reader)[0] == 405
        assert reader.read() == b""


@pytest.mark.parametrize("arguments", [(), ("-H", "Transfer-Encoding: chunked")])
def test_curl_http2_scores(server, arguments):
    response = run_curl(server, "/score?model=salary-experience", "-d", BODY.decode(), *arguments)
    assert response["decision"] == "approve"


def test_curl_http2_retrains_on_the_uploaded_file(server, tmp_path):
    assert_status(server.train("h2c", generate_book(), FAST_SPEC), 201)
    path = tmp_path / "new.csv"
    path.write_text(generate_book(4000, seed=1))
    arguments = ("-F", f"data=@{path}", "-H", "Expect: 100-continue")
    version = run_curl(server, "/admin/models/h2c/train?wait=true", *arguments)
    assert version["rows"] == 4000
    assert version["data_hash"] == hashlib.sha256(path.read_bytes()).hexdigest()
