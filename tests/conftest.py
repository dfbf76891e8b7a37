"""Fixtures that start Loandesk in process or as a server, on SQLite or PostgreSQL."""

import os
import shutil
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.harness", "tests.api.calls", "tests.api.messages")
from tests.harness import Server, skip_or_fail  # noqa: E402
from tests.postgresql import Cluster  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_SERVER_FIXTURES = {"server", "start_server", "start_replica", "cluster"}


def pytest_generate_tests(metafunc):
    """Run the tests in tests/store, and those marked `both_databases`, on PostgreSQL too."""
    if "database" not in metafunc.fixturenames:
        return
    test = metafunc.definition
    if test.get_closest_marker("both_databases") or test.path.parent.name == "store":
        databases = ["sqlite", pytest.param("postgresql", marks=pytest.mark.server)]
    else:
        # With the same parameter, marked and unmarked tests share their module's fixtures.
        databases = [pytest.param("sqlite", id=pytest.HIDDEN_PARAM)]
    metafunc.parametrize("database", databases, indirect=True, scope="module")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Add the `server` marker to tests that use a server fixture, or whose module uses `Server`."""
    for item in items:
        imports_server = getattr(item.module, "Server", None) is Server
        if imports_server or _SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")


@pytest.fixture(scope="module")
def database(request):
    return request.param


@pytest.fixture(scope="session")
def public_books_directory():
    """The directory of the public loan books, which are not part of the project."""
    if directory := os.environ.get("LOANDESK_TEST_DATA"):
        return Path(directory).resolve()
    return skip_or_fail("a directory in LOANDESK_TEST_DATA")


@pytest.fixture(scope="session")
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def empty_settings(request):
    """A function that returns the settings of a new, empty "sqlite" or "postgresql" database."""

    def create_settings(database):
        if database == "sqlite":
            return {}
        url = request.getfixturevalue("cluster").create_database()
        return {"database_url": url, "admin_key": "an-admin-key-for-tests-only"}

    return create_settings


@pytest.fixture(scope="session")
def create_in_process_app():
    """A function that returns an unstarted `InProcessApp` for a directory and settings.

    The apps share one worker pool, because starting a worker takes longer than most trainings.
    """
    # Imported here, so that unit tests do not load the whole application.
    from loandesk.workers.pool import WorkerPool
    from tests.in_process import InProcessApp

    with closing(WorkerPool(timeout_seconds=600)) as worker_pool:
        yield lambda directory, **settings: InProcessApp(directory, worker_pool, **settings)


@pytest.fixture(scope="session")
def first_start(create_in_process_app, empty_settings, tmp_path_factory):
    """A function that returns a stopped installation with the starter models, for copying."""

    @cache
    def get_installation(database):
        directory = tmp_path_factory.mktemp("first-start")
        with closing(create_in_process_app(directory, **empty_settings(database))) as app:
            return app.start()

    return get_installation


@contextmanager
def _manage_installations(request, database, create_installation):
    """Yield a function that starts a copy of `first_start`. Close the copies on exit."""
    template = request.getfixturevalue("first_start")(database)
    cluster = request.getfixturevalue("cluster") if database == "postgresql" else None
    tmp_path_factory = request.getfixturevalue("tmp_path_factory")
    with ExitStack() as installations:

        def start_installation(**settings):
            directory = tmp_path_factory.mktemp("installation")
            if not cluster:
                shutil.copytree(template.directory / "data", directory / "data")
            elif "database_url" not in settings:
                settings["database_url"] = cluster.create_database(template.database_url)
            installation = create_installation(directory, **template.settings | settings)
            return installations.enter_context(closing(installation)).start()

        yield start_installation


@pytest.fixture
def start_app(request, database, create_in_process_app):
    """A function that starts an in-process app with the starter models and keyword settings."""
    with _manage_installations(request, database, create_in_process_app) as start_installation:
        yield start_installation


@pytest.fixture(scope="module")
def app(request, database, create_in_process_app):
    """One in-process app per module. A test must not change state that another depends on."""
    with _manage_installations(request, database, create_in_process_app) as start_installation:
        yield start_installation()


@pytest.fixture
def start_server(request, database):
    """Like `start_app`, but starts a server process."""
    with _manage_installations(request, database, Server) as start_installation:
        yield start_installation


@pytest.fixture(scope="module")
def server(request, database):
    """Like `app`, but a server process."""
    with _manage_installations(request, database, Server) as start_installation:
        yield start_installation()


@pytest.fixture
def start_replica(request):
    """Like `start_server`, on PostgreSQL. Pass another replica's `database_url` to share it."""
    with _manage_installations(request, "postgresql", Server) as start_installation:
        yield start_installation
