"""Start-up, restart, log output and imports of the `loandesk serve` process."""

import json
import socket
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from loandesk.store.schema import metadata
from tests.api.calls import SALARY_APPLICANT, create_records, get_json, post_erasure, train_version
from tests.api.messages import assert_command_error
from tests.books import APPLICANT, FAST_SPEC, generate_book
from tests.harness import Server, assert_problem, assert_status, build_environment, skip_or_fail


def test_first_start_stores_the_admin_key_privately(tmp_path):
    with closing(Server(tmp_path, starter_models=False)) as server:
        server.start()
    assert server.admin_key not in server.log
    for file_name in ("admin.key", "loandesk.db"):
        assert stat.S_IMODE((tmp_path / "data" / file_name).stat().st_mode) == 0o600
    assert server.admin_key.encode() not in (tmp_path / "data/loandesk.db").read_bytes()


@pytest.mark.both_databases
def test_printed_curl_command_returns_a_decision(server):
    command = server.log.partition("To get a decision:")[2].partition("}'")[0] + "}'"
    result = subprocess.run(
        ["sh", "-c", command],
        cwd=server.directory,
        env=build_environment(**server.settings),
        capture_output=True,
        text=True,
    )
    assert '"decision":"approve"' in result.stdout


@pytest.mark.both_databases
def test_start_up_error_is_one_line(server, database, empty_settings):
    def run_serve(*arguments, **settings):
        return server.run_command("serve", *arguments, **settings)

    result = run_serve(retention_days="soon")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "LOANDESK_RETENTION_DAYS" in result.stderr
    if database == "sqlite":
        assert_command_error(run_serve(database_url="mysql://loandesk"), "database_url_invalid")
        database_path = str(server.directory / "data/loandesk.db")
        assert_command_error(run_serve("--port", "0"), "database_in_use", path=database_path)
        result = run_serve("--workers", "2", database_url="sqlite:///workers.db")
        assert_command_error(result, "sqlite_requires_one_worker", workers=2)
    else:
        with pytest.raises(OSError, match="in use") as bind_error:
            socket.create_server(("127.0.0.1", server.port))
        parameters = {"host": "127.0.0.1", "port": server.port, "cause": bind_error.value.strerror}
        assert_command_error(run_serve("--port", str(server.port)), "listen_failed", **parameters)
        settings = empty_settings(database) | {"admin_key": "", "starter_models": False}
        assert_command_error(run_serve("--port", "0", **settings), "admin_key_missing")


@pytest.mark.both_databases
def test_database_from_a_later_release_is_rejected_unmodified(start_app):
    app = start_app()
    app.stop()

    def read_tables():
        return {table: app.execute_sql(f"SELECT * FROM {table}") for table in metadata.tables}

    [[revision]] = app.execute_sql("SELECT version_num FROM alembic_version")
    app.execute_sql("UPDATE alembic_version SET version_num = '9999'")
    expected_tables = read_tables()
    result = Server(app.directory, **app.settings).run_command("serve", "--port", "0")
    assert_command_error(result, "schema_too_recent", actual="9999", expected=revision)
    assert read_tables() == expected_tables


@pytest.mark.both_databases
def test_state_persists_across_a_kill_and_a_graceful_restart(start_server):
    server = start_server()
    key = server.create_key("client")["key"]
    train_version(server, "loans", generate_book(), FAST_SPEC, activate=True)
    paths = [
        "/models",
        "/admin/keys",
        "/admin/models/loans/versions",
        "/decisions",
        "/admin/events",
    ]

    def score_applicant():
        client = server.create_http_client(key)
        decision = assert_status(client.post("/score?model=loans", json=APPLICANT))
        return decision | {"id": None, "created_at": None}

    def get_listings():
        listings = {path: get_json(server, path) for path in paths}
        # A key's last use is saved periodically, and this request is one.
        for listed_key in listings["/admin/keys"]["items"]:
            del listed_key["last_used_at"]
        return listings

    for kill, threshold in ((True, 0.95), (False, 0.9)):
        assert_status(server.admin.put("/admin/models/loans/policy", json={"threshold": threshold}))
        expected_decision = score_applicant()
        expected_listings = get_listings()
        server.restart(kill)
        assert get_listings() == expected_listings
        assert score_applicant() == expected_decision


@pytest.mark.both_databases
def test_logs_are_json_with_request_ids_and_without_applicant_data(start_server):
    server = start_server(log_every_request=True)
    applicant = {**SALARY_APPLICANT, "reference": "SECRET"}
    traced = server.admin.post("/score", json=applicant, headers={"X-Request-Id": "trace-1"})
    rejected = server.admin.post("/score", json={**SALARY_APPLICANT, "salary": "SECRET"})
    server.admin.get("/decisions?reference=SECRET")
    server.admin.get("/SECRET")
    server.execute_sql("ALTER TABLE holds RENAME COLUMN note TO renamed")
    failed = server.admin.post("/admin/holds", json={"reference": "SECRET"})
    assert failed.status_code in (500, 503)
    assert_problem(failed, failed.status_code)
    server.stop()

    assert traced.headers["x-request-id"] == "trace-1"
    assert "SECRET" not in server.log
    assert server.admin_key not in server.log
    records = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    statuses = {record["request_id"]: record["status"] for record in records if "status" in record}
    assert statuses.items() >= {("trace-1", 200), (rejected.headers["x-request-id"], 422)}
    [error_record] = [record for record in records if record["level"] == "error"]
    assert error_record["request_id"] == failed.headers["x-request-id"]


def test_server_process_does_not_load_polars_or_scipy_linalg(server):
    create_records(server)
    for path in ("/admin/inspect", "/score/batch"):
        assert_status(server.admin.post(path, files={"data": generate_book()}))
    assert assert_status(post_erasure(server, reference="L00001"))["book_rows"] == 1
    maps_path = Path(f"/proc/{server.process.pid}/maps")
    mappings = maps_path.read_text() if maps_path.exists() else skip_or_fail("Linux's /proc")
    assert [name for name in ("numpy", "polars", "scipy/linalg") if name in mappings] == ["numpy"]
