"""Start-up of other model servers: on loopback, one worker, no access log and no telemetry."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx

from benchmarks.harness import LoadTarget, set_cpu_affinity
from tests.harness import PROJECT_ROOT, find_free_port, wait_until

UVICORN_OPTIONS = "--host 127.0.0.1 --port {port} --no-access-log --log-level warning"


def _build_tensor_request(applicant):
    data = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": list(applicant.values())}
    return {"inputs": [data], "outputs": [{"name": "predict_proba"}]}


# By title: the environment, the command, the path, and the function that builds a request body.
PEERS = {
    "FastAPI + scikit-learn": ("plain", f"uvicorn plain_app:app {UVICORN_OPTIONS}", "/score", dict),
    "MLServer": ("mlserver", "mlserver start .", "/v2/models/loans/infer", _build_tensor_request),
}


@contextmanager
def start_peer(title, applicants, directory):
    name, command, path, build_body = PEERS[title]
    bin_directory, port = PROJECT_ROOT / ".venv-peers" / name / "bin", find_free_port()
    shutil.copytree(PROJECT_ROOT / "benchmarks/peers", directory := directory / name)
    environment = os.environ | {"DO_NOT_TRACK": "true"}
    book = PROJECT_ROOT / "models/salary-experience/book.csv"
    fit_command = [bin_directory / "python", "fit.py", book]
    subprocess.run(fit_command, cwd=directory, env=environment, check=True, capture_output=True)
    _configure_mlserver(directory, port)

    program, *arguments = command.format(port=port).split()
    bodies = [build_body(applicant) for applicant in applicants]
    target = LoadTarget(f"http://127.0.0.1:{port}{path}", bodies)
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(
            [bin_directory / program, *arguments],
            cwd=directory,
            env=environment,
            stdout=log,
            stderr=log,
        ) as process,
    ):

        def is_ready():
            assert process.poll() is None, (directory / "log").read_text()
            with suppress(httpx.TransportError):
                return httpx.post(target.url, json=bodies[0], trust_env=False).is_success

        try:
            wait_until(is_ready)
            set_cpu_affinity(process.pid)
            yield target
        finally:
            # SIGTERM lets the server stop its own workers.
            process.terminate()


def _configure_mlserver(directory, port):
    # On one core, inference in the server's own process is faster than in a worker's.
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": find_free_port(),
        "debug": False,
    }
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    model = {"name": "loans", "implementation": "mlserver_sklearn.SKLearnModel"}
    (directory / "settings.json").write_text(json.dumps(settings))
    (directory / "model-settings.json").write_text(
        json.dumps(model | {"parameters": {"uri": "./model.joblib"}})
    )
