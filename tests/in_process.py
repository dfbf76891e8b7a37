"""A Loandesk installation that runs in the test process, under Starlette's TestClient."""

import io
import logging
import os
import subprocess
from contextlib import ExitStack, chdir, closing, redirect_stderr, redirect_stdout
from unittest.mock import patch

from anyio.from_thread import start_blocking_portal
from starlette.testclient import TestClient

from loandesk.bootstrap import open_services, run_background_tasks
from loandesk.cli.main import main
from loandesk.server.app import create_app
from loandesk.settings import Settings
from loandesk.telemetry.logs import JsonFormatter
from tests.harness import Installation, build_environment

# Passed explicitly, so that the developer's LOANDESK_* variables have no effect.
_DEFAULT_SETTINGS = {name: field.default for name, field in Settings.model_fields.items()}


class InProcessApp(Installation):
    """Has the interface of `Server`, without a socket. An unhandled exception fails the test.

    Loggers and Prometheus counters are global, so apps that run at the same time share them.
    """

    url = "http://testserver"

    def __init__(self, directory, worker_pool, **settings):
        super().__init__(directory, settings)
        self._worker_pool = worker_pool
        self._resources = ExitStack()

    def start(self):
        """Run the start-up sequence of `loandesk serve`."""
        overrides = self.settings | {"database_url": self.database_url}
        settings = Settings(**_DEFAULT_SETTINGS | overrides)
        # The timeout belongs to the pool, so an app that sets it needs a separate pool.
        worker_pool = None if "max_training_seconds" in overrides else self._worker_pool
        with ExitStack() as resources:
            self._capture_log(resources)
            self.services = resources.enter_context(open_services(settings, worker_pool))
            if settings.starter_models:
                self.services.starters.install_starters()
            self.services.access.ensure_admin_key(self.services.admin_key_file)
            resources.enter_context(run_background_tasks(self.services))
            self.asgi_app = create_app(self.services)
            self._portal = resources.enter_context(start_blocking_portal())
            self._resources = resources.pop_all()
        # Clients outlive a restart, as those of a server do.
        for client in self._clients:
            client.portal = self._portal
        self._connect_admin()
        return self

    def stop(self):
        self._resources.close()

    def run_command(self, *arguments, **settings):
        """Call the `loandesk` entry point in this process, and return a `CompletedProcess`."""
        argv, exit_code = ["loandesk", *map(str, arguments)], 0
        with (
            chdir(self.directory),
            patch.dict(os.environ, build_environment(**self.settings | settings), clear=True),
            patch("sys.argv", argv),
            redirect_stdout(io.StringIO()) as stdout,
            redirect_stderr(io.StringIO()) as stderr,
        ):
            try:
                main()
            except SystemExit as system_exit:
                exit_code = system_exit.code or 0
        return subprocess.CompletedProcess(argv, exit_code, stdout.getvalue(), stderr.getvalue())

    def _build_http_client(self, headers):
        client = TestClient(self._call_app, self.url, headers=headers, follow_redirects=False)
        # All clients share one event loop, as the connections to a server do.
        client.portal = self._portal
        return client

    async def _call_app(self, scope, receive, send):
        await self.asgi_app(scope, receive, send)

    def _capture_log(self, resources):
        """Append the application's log records to the log file until `resources` is closed."""
        handler = resources.enter_context(closing(logging.FileHandler(self._log_path)))
        handler.setFormatter(JsonFormatter())
        logger = logging.getLogger("loandesk")
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        resources.callback(logger.removeHandler, handler)
