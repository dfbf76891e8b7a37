import json
from contextlib import closing

import pytest

from tests.harness import Server, assert_status


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One server for this directory. Tests add models and records, and change no existing ones."""
    with closing(Server(tmp_path_factory.mktemp("server"), webhook_hosts="127.0.0.1")) as server:
        yield server.start()


@pytest.fixture(scope="session")
def document_path(shared_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("document") / "openapi.json"
    path.write_text(json.dumps(assert_status(shared_server.admin.get("/openapi.json"))))
    return path
