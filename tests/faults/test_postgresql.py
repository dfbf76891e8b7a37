"""PostgreSQL as operators deploy it: behind PgBouncer, with several hosts, or misconfigured."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from loandesk.bootstrap import open_services
from loandesk.problems import Problem
from loandesk.settings import Settings
from loandesk.store.backends import PostgresqlBackend
from tests.faults.load import IS_FULL_RUN, LoadGenerator
from tests.harness import (
    Server,
    assert_problem,
    assert_status,
    find_free_port,
    skip_or_fail,
    wait_until,
)

pytestmark = pytest.mark.server


def execute_statements(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def run_pgbouncer(url, directory):
    """Yield the URL of a PgBouncer in transaction mode in front of the database at `url`."""
    search_path = f"{os.environ['PATH']}:/usr/sbin"
    command = [shutil.which("pgbouncer", path=search_path) or skip_or_fail("pgbouncer")]
    # PgBouncer does not run as root.
    command += ["--user=nobody"] if os.geteuid() == 0 else []
    target, port = conninfo_to_dict(url), find_free_port()
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={target['port']} user={target['user']}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([*command, "--quiet", directory / "pgbouncer.ini"]) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield url.replace(f":{target['port']}/", f":{port}/")
        finally:
            process.kill()


def test_replicas_start_and_serve_behind_pgbouncer(empty_settings, tmp_path_factory, tmp_path):
    settings = empty_settings("postgresql")
    with ExitStack() as resources, ThreadPoolExecutor(2) as executor:
        url = resources.enter_context(run_pgbouncer(settings["database_url"], tmp_path))
        replicas = [
            Server(tmp_path_factory.mktemp("replica"), **settings | {"database_url": url})
            for _ in range(2)
        ]
        for replica in replicas:
            resources.enter_context(closing(replica))
        first, second = executor.map(Server.start, replicas)
        with LoadGenerator(first.url, first.admin_key) as load:
            for index in range(50 if IS_FULL_RUN else 8):
                policy = {"threshold": 0.5 + index / 200}
                assert_status(
                    second.admin.put("/admin/models/salary-experience/policy", json=policy)
                )
                assert_status(second.admin.get("/decisions"))
                load.wait_for_responses(20)
        assert set(load.statuses) == {200}
        load.assert_all_recorded(second)


def test_url_may_list_several_hosts(create_in_process_app, empty_settings, tmp_path):
    settings = empty_settings("postgresql") | {"starter_models": False}
    settings["database_url"] = settings["database_url"].replace(
        "@", f"@127.0.0.1:{find_free_port()},"
    )
    with closing(create_in_process_app(tmp_path, **settings)) as app:
        assert_status(app.start().admin.get("/health/ready"))


def test_read_only_database_is_not_ready(create_in_process_app, empty_settings, tmp_path):
    settings = empty_settings("postgresql") | {"starter_models": False}
    url = settings["database_url"]
    with closing(create_in_process_app(tmp_path, **settings)) as app:
        assert_status(app.start().admin.get("/health/ready"))
        name = conninfo_to_dict(url)["dbname"]
        execute_statements(
            url,
            f"ALTER DATABASE {name} SET default_transaction_read_only = on",
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            f"WHERE datname = '{name}' AND pid <> pg_backend_pid()",
        )
        # Reads work again once the pool has reconnected.
        wait_until(lambda: app.admin.get("/decisions").is_success)
        for _ in range(3):
            assert_problem(app.admin.get("/health/ready"), 503)


@pytest.mark.parametrize(
    ("statement", "user", "expected_code"),
    [
        ("ENCODING 'SQL_ASCII' LOCALE 'C'", "loandesk", "database_encoding_invalid"),
        ("ENCODING 'LATIN1' LOCALE 'C'", "loandesk", "database_encoding_invalid"),
        ("", "restricted", "database_permission_denied"),
    ],
)
def test_misconfigured_database_is_reported_by_its_cause(cluster, statement, user, expected_code):
    url = cluster.create_database()
    name = f"{conninfo_to_dict(url)['dbname']}_misconfigured"
    execute_statements(url, f"CREATE DATABASE {name} TEMPLATE template0 {statement}")
    if user != "loandesk":
        execute_statements(url, f"CREATE ROLE {user} LOGIN")
    settings = Settings(database_url=f"{url}_misconfigured".replace("//loandesk", f"//{user}"))
    with pytest.raises(Problem) as raised, open_services(settings):
        pass
    assert raised.value.code == expected_code


def test_decisions_are_listed_in_time_order_under_any_collation(
    create_in_process_app, empty_settings, tmp_path
):
    settings = empty_settings("postgresql")
    name = f"{conninfo_to_dict(settings['database_url'])['dbname']}_numeric"
    # This collation compares runs of digits as numbers, so "10a" sorts after "9ab".
    options = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-u-kn-true'"
    execute_statements(settings["database_url"], f"CREATE DATABASE {name} {options}")
    settings["database_url"] += "_numeric"
    with closing(create_in_process_app(tmp_path, **settings)) as app:
        app.start()
        applicant = {"salary": 7, "experience": 1}
        ids = [app.score("salary-experience", applicant)["id"] for _ in range(30)]
        decisions = assert_status(app.admin.get("/decisions"))["items"]
    assert [decision["id"] for decision in decisions] == ids[::-1]


def test_replica_frozen_inside_copy_does_not_block_another(
    create_in_process_app, empty_settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("loandesk.bootstrap.STALL_CHECK_INTERVAL_SECONDS", 0.05)
    settings = empty_settings("postgresql") | {"starter_models": False}
    url, waiting_query = settings["database_url"], "SELECT 1 FROM pg_locks WHERE NOT granted"

    def freeze_inside_copy(connection, lock_id):
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_id])
        connection.pgconn.exec_(b"COPY decisions FROM STDIN")

    def count_copies():
        query = "SELECT count(*) FROM pg_stat_progress_copy WHERE datname = current_database()"
        return app.execute_sql(query)[0][0]

    with (
        closing(create_in_process_app(tmp_path, **settings)) as app,
        ThreadPoolExecutor(1) as executor,
        closing(psycopg.connect(url, application_name="loandesk")) as replica,
        closing(psycopg.connect(url, application_name="psql")) as other_program,
    ):
        app.start()
        freeze_inside_copy(other_program, 1)
        freeze_inside_copy(replica, PostgresqlBackend._WRITE_LOCK_ID)
        creation = executor.submit(app.create_key, "client", "blocked")
        wait_until(lambda: app.execute_sql(waiting_query))
        monkeypatch.setattr("loandesk.store.database._STALLED_WRITE_SECONDS", 0.5)
        assert creation.result(120)["name"] == "blocked"
        wait_until(lambda: count_copies() == 1)
        query = "SELECT state FROM pg_stat_activity WHERE pid = :pid"
        assert app.execute_sql(query, pid=other_program.info.backend_pid) == [("active",)]
