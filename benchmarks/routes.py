"""Time routes, pages and commands on a small installation and on worst-case ones."""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.calls import OperationCatalog
from benchmarks.table import print_header, print_row
from loandesk import sample_data
from tests.harness import assert_status

BASE_SPEC = {"algorithm": "logistic", "target": "outcome", "good": "good"}


def generate_stress_dataset(rows, numeric_count, category_count, missing_fraction):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((rows, numeric_count)).round(3)
    region = rng.zipf(1.2, rows) % category_count
    risk = inputs[:, :8].sum(axis=1) / 2 + rng.standard_normal(category_count)[region]
    inputs[rng.random(inputs.shape) < missing_fraction] = np.nan
    frame = pl.from_numpy(inputs).fill_nan(None)
    frame = frame.with_columns(
        region=pl.Series([f"region {code}" for code in region]),
        outcome=np.where(rng.logistic(size=rows) + 2 > risk, "good", "bad"),
    )
    return frame.write_csv(), {**BASE_SPEC, "features": frame.columns[:-1]}


def populate_server(server, book, spec, decision_count, version_count):
    """Train the model `m` on `book`, add decisions and versions, and return `book` as a frame."""
    assert_status(server.train("m", book, spec, activate=True), 201)
    frame = pl.read_csv(io.StringIO(book), infer_schema_length=None)
    for _ in range(-(-decision_count // len(frame))):
        batch = frame.head(decision_count).write_csv()
        assert server.admin.post("/score/batch?model=m", files={"data": batch}).is_success
    for number in range(2, version_count + 1):
        server.execute_sql(
            "INSERT INTO versions SELECT model, :number, created_at, author_key, book, report, "
            "fitted, summary FROM versions WHERE model = 'm' AND version = 1",
            number=number,
        )
    return frame


def benchmark_resources(rows):
    print_header("The server", "Result")
    start_time = time.perf_counter()
    with harness.start_loandesk() as server:
        print_row("First start to ready", f"{time.perf_counter() - start_time:.1f} s")
        book = harness.generate_sample_csv(rows)
        start_time = time.perf_counter()
        job_id = assert_status(
            server.train("m", book, sample_data.SAMPLE_SPEC, wait=False, activate=True), 202
        )["id"]
        peak_mb = 0
        while not assert_status(server.admin.get(f"/admin/jobs/{job_id}"))["finished_at"]:
            peak_mb = max([peak_mb, *read_child_peaks_mb(server.process.pid)])
            time.sleep(0.1)
        seconds = time.perf_counter() - start_time
        print_row(
            f"Upload to finished version, {rows:,} rows", f"{seconds:.1f} s, {peak_mb:,.0f} MB"
        )
        server.stop()
        print_row(
            "Restart to ready", f"{harness.measure_milliseconds(server.start, 1) / 1000:.1f} s"
        )
        harness.run_load(
            harness.build_score_target(server, "m", harness.generate_applicants(5000)), 5
        )
        print_row(
            "Memory under load", f"{harness.read_memory_mb(server.process.pid, 'VmHWM'):.0f} MB"
        )
        assert_status(
            server.admin.post("/score/batch", files={"data": harness.generate_sample_csv(100_000)})
        )
        print_row(
            "Memory after a file of 100,000", f"{harness.read_memory_mb(server.process.pid):.0f} MB"
        )


def read_child_peaks_mb(pid):
    for children_path in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            yield from [
                harness.read_memory_mb(child, "VmHWM")
                for child in children_path.read_text().split()
            ]
        except OSError, IndexError:
            continue  # The child process has exited.


def main():
    classic = {**sample_data.SAMPLE_SPEC, "algorithm": "c45", "options": {"preset": "classic"}}
    # Each function returns the arguments of `populate_server`.
    installations = {
        "Small": lambda: (harness.generate_sample_csv(1000), sample_data.SAMPLE_SPEC, 100, 2),
        "Large": lambda: (
            harness.generate_sample_csv(50_000),
            sample_data.SAMPLE_SPEC,
            200_000,
            1000,
        ),
        "Wide": lambda: (*generate_stress_dataset(10_000, 300, 10, 0.3), 10_000, 50),
        "Categories": lambda: (*generate_stress_dataset(50_000, 10, 5000, 0.6), 50_000, 50),
        "Deep tree": lambda: (harness.generate_sample_csv(50_000), classic, 50_000, 50),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[*installations, "Footprint"])
    selected_names = parser.parse_args().only
    columns = {}
    for name in filter(installations.get, selected_names):
        with harness.start_loandesk() as server:
            applicants = populate_server(server, *installations[name]())
            timings = assert_status(server.admin.get("/admin/models/m/versions/1"))["timings"]
            columns[name] = {"Training": timings["total_seconds"] * 1000}
            for title, operation in OperationCatalog(server, applicants).build_operations().items():
                columns[name][title] = harness.measure_milliseconds(operation)
    if columns:
        print_header("Milliseconds", *columns)
        for title in next(iter(columns.values())):
            print_row(f"`{title}`", *(f"{column[title]:,.0f}" for column in columns.values()))
    if "Footprint" in selected_names:
        benchmark_resources(1_000_000)


if __name__ == "__main__":
    main()
