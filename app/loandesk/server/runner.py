"""Start-up of uvicorn with one or several workers, and the start-up banner."""

import os
import shlex
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as AsgiMessage
from uvicorn.supervisors import Multiprocess

from loandesk.allocator import limit_malloc_arenas
from loandesk.bootstrap import Services, open_services, run_background_tasks
from loandesk.messages import LANGUAGES, Message, load_translations
from loandesk.problems import Conflict, InvalidInput
from loandesk.server.app import create_app
from loandesk.server.direct_responses import DirectResponseProtocol
from loandesk.server.process_tuning import tune_interpreter
from loandesk.settings import Settings
from loandesk.telemetry.logs import configure_logging

_EXAMPLE_MODEL = "salary-experience"


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """Serve on `host` and `port` with `workers` processes, until SIGINT or SIGTERM."""
    # uvicorn drains its connections and re-raises the signal. SystemExit then unwinds the stack.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    limit_malloc_arenas()
    with ExitStack() as resources:
        services = resources.enter_context(open_services(settings))
        if workers > 1 and not services.cache_refresher.has_replicas:
            raise InvalidInput(Message("sqlite_requires_one_worker", workers=workers))
        if settings.starter_models:
            services.starters.install_starters()
        listener = resources.enter_context(_create_listener(host, port))
        is_new_key = services.access.ensure_admin_key(services.admin_key_file)
        banner = _format_banner(services, listener, is_new_key=is_new_key)
        if workers == 1:
            config = _build_config(_start_app(services, resources), workers)
            print(banner, flush=True)
            uvicorn.Server(config).run([listener])
        else:
            # prometheus-client reads this variable when each worker imports it.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = resources.enter_context(
                tempfile.TemporaryDirectory(prefix="loandesk-metrics-")
            )
            print(banner, flush=True)
            Multiprocess(_build_config(f"{__name__}:create_worker_app", workers), [listener]).run()


def create_worker_app() -> ASGIApp:
    """Return the application of one worker process. Its services close at lifespan shutdown."""
    configure_logging()
    limit_malloc_arenas()
    resources = ExitStack()
    app = _start_app(resources.enter_context(open_services(Settings())), resources)

    async def handle_scope(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await app(scope, receive, send)
            return

        async def receive_lifespan_event() -> AsgiMessage:
            event = await receive()
            if event["type"] == "lifespan.shutdown":
                resources.close()
            return event

        await app(scope, receive_lifespan_event, send)

    return handle_scope


def _start_app(services: Services, resources: ExitStack) -> ASGIApp:
    """Return the application for `services`, with its background tasks added to `resources`."""
    app = create_app(services)
    resources.enter_context(run_background_tasks(services))
    # Otherwise the first error in each language would block the event loop to compile a catalog.
    for language in LANGUAGES:
        load_translations(language)
    tune_interpreter()
    return app


def _build_config(app: ASGIApp | str, workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=workers > 1,
        workers=workers,
        log_config=None,
        # uvicorn's access log includes the query, which can hold an applicant's reference.
        access_log=False,
        server_header=False,
        # The client's address is unused, and the console reads the forwarded scheme itself.
        proxy_headers=False,
        http=DirectResponseProtocol,
        ws="none",
        # Longer than a proxy's idle timeout, or the two race to close the connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=30,
    )


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = Message("listen_failed", host=host, port=port, cause=error.strerror)
        raise Conflict(message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_banner(services: Services, listener: socket.socket, *, is_new_key: bool) -> str:
    """Return the URLs of `listener`, and a curl command that gets a decision if one would work."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    lines = [f"Loandesk is serving at {url}", f"  Console: {url}/console", f"  API:     {url}/docs"]
    key_file, key_expression = services.admin_key_file, None
    if is_new_key:
        lines.append(f"An admin key has been written to {key_file}. Keep it secret.")
    if services.settings.admin_key:
        key_expression = "$LOANDESK_ADMIN_KEY"
    elif key_file and key_file.exists():
        key_expression = f"$(cat {shlex.quote(str(key_file))})"
    if key_expression and _EXAMPLE_MODEL in services.registry.live_deployments:
        lines += [
            "",
            "To get a decision:",
            f"  curl '{url}/score?model={_EXAMPLE_MODEL}' \\",
            f'    -H "Authorization: Bearer {key_expression}" \\',
            """    -H 'Content-Type: application/json' -d '{"salary": 7, "experience": 1}'""",
        ]
    return "\n".join(lines) + "\n"
