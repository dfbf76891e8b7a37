"""Servers, sample data and load generation for the benchmarks. Requires Linux and wrk."""

import csv
import io
import json
import os
import secrets
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from loandesk import sample_data
from tests.harness import Server, assert_status

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
# load.lua replaces this with a new value in each request.
UNIQUE_PLACEHOLDER = "@" * 16


class LoadTarget(NamedTuple):
    url: str
    bodies: list
    key: str = ""
    idempotent: bool = False


class LoadResult(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float
    requests: int


def set_cpu_affinity(pid, cores=(SERVER_CORE,)):
    """Restrict the process `pid`, its threads and its child processes to `cores`."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)
        for child in (thread / "children").read_text().split():
            set_cpu_affinity(child, cores)


def read_memory_mb(pid, field="VmRSS"):
    """Return the memory `field` of /proc/`pid`/status, in MB."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def measure_milliseconds(function, max_repeats=3):
    """Return the median duration of `function`. Repetition stops after 3 s in total."""
    durations = []
    while len(durations) < max_repeats and sum(durations) < 3:
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
        has_failed = getattr(result, "is_error", False) or getattr(result, "returncode", 0)
        assert not has_failed, getattr(result, "text", result)
    return median(durations) * 1000


def run_load(target, seconds, connections=64):
    """Return the throughput and latency of `target` under wrk for `seconds`."""
    with tempfile.NamedTemporaryFile("w") as bodies:
        print(*map(json.dumps, target.bodies), sep="\n", file=bodies, flush=True)
        command = ["taskset", "-c", str(LOAD_CORE), "wrk", "-t1", f"-c{connections}"]
        command += [f"-d{seconds}s", "--timeout=10s", "-s", Path(__file__).with_name("load.lua")]
        command += [target.url, "--", bodies.name, target.key, UNIQUE_PLACEHOLDER]
        command += [f"L{secrets.token_hex(3)}", "idempotent" if target.idempotent else ""]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, duration, median_ms, p99_ms, failures = map(float, output.splitlines()[-1].split())
    assert not failures, f"{target.url} failed some requests:\n{output}"
    return LoadResult(requests / duration, median_ms, p99_ms, int(requests))


def measure_max_p99(workload, target, seconds):
    """Return the worst p99 of 8 connections to `target`, by `seconds`, while `workload` runs."""
    with ThreadPoolExecutor(1) as pool:
        future, results = pool.submit(workload), []
        while not future.done():
            results.append(run_load(target, seconds, connections=8))
        future.result()
    return max(result.p99_ms for result in results)


@contextmanager
def start_loandesk(**settings):
    """Yield a new server with `settings`. Its directory is on disk, so that fsync has a cost."""
    Path("data").mkdir(mode=0o700, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-", dir="data") as directory,
        closing(Server(Path(directory).absolute(), **settings)) as server,
    ):
        server.start().admin.event_hooks["request"].append(_add_batch_idempotency_key)
        yield server


def _add_batch_idempotency_key(request):
    """Make each batch new. A repeated one would get the stored response."""
    if request.url.path == "/score/batch":
        request.headers["Idempotency-Key"] = secrets.token_hex(16)


def generate_sample_csv(rows, seed=0):
    text = io.StringIO()
    sample_data.write_sample(text, rows, seed)
    return text.getvalue()


def generate_applicants(rows, seed=1):
    """Return `rows` request bodies, each with 20 inputs, two monitored fields and a reference."""

    def parse_cell(text):
        try:
            return float(text) if text else None
        except ValueError:
            return text

    return [
        {
            name: parse_cell(text)
            for name, text in row.items()
            if name not in ("applied_on", "outcome")
        }
        for row in csv.DictReader(io.StringIO(generate_sample_csv(rows, seed)))
    ]


def train_sample_model(server, algorithm, rows=20_000):
    """Train and activate a model named `algorithm` on `rows` rows of sample data."""
    spec = {**sample_data.SAMPLE_SPEC, "algorithm": algorithm}
    return assert_status(
        server.train(algorithm, generate_sample_csv(rows), spec, activate=True), 201
    )


def build_score_target(server, model, applicants, **options):
    """Return a target whose references are unique, so that no request is answered as a repeat."""
    bodies = [
        {**applicant, "loan_id": UNIQUE_PLACEHOLDER} if "loan_id" in applicant else applicant
        for applicant in applicants
    ]
    return LoadTarget(f"{server.url}/score?model={model}", bodies, server.admin_key, **options)
