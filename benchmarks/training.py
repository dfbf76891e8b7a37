"""Time trainings through the API, and the latency of /score during one."""

import argparse
import time
from functools import partial

from benchmarks import harness
from benchmarks.routes import generate_stress_dataset
from benchmarks.table import Measurement, print_header, print_row
from loandesk.sample_data import SAMPLE_SPEC
from tests.harness import assert_status

SMALL_ROWS = 1000
LARGE_ROWS = 200_000
ROUNDS = 3


def time_training(server, book, spec):
    start_time = time.perf_counter()
    assert_status(server.train("m", book, spec), 201)
    return time.perf_counter() - start_time


def benchmark_small_book(server):
    """After a restart no worker process exists, so the first training must start one."""
    book, samples = harness.generate_sample_csv(SMALL_ROWS), []
    for _ in range(ROUNDS):
        server.stop()
        restart_seconds = harness.measure_milliseconds(server.start, 1) / 1000
        samples.append([restart_seconds, *(time_training(server, book, SAMPLE_SPEC) for _ in "12")])
    titles = "Restart", f"{SMALL_ROWS:,} rows, first after a restart", "The same, repeated"
    for title, seconds in zip(titles, zip(*samples, strict=True), strict=True):
        print_row(title, f"{Measurement.from_samples(seconds):.2f} s")


def benchmark_wide_book(server):
    seconds = time_training(server, *generate_stress_dataset(10_000, 300, 10, 0.3))
    print_row("10,000 rows of 301 inputs, with validation", f"{seconds:.1f} s")


def benchmark_latency(server):
    harness.train_sample_model(server, "logistic", rows=5000)
    target = harness.build_score_target(server, "logistic", harness.generate_applicants(2000))
    training = partial(time_training, server, harness.generate_sample_csv(LARGE_ROWS), SAMPLE_SPEC)
    p99_ms = harness.measure_max_p99(training, target, seconds=2)
    print_row(f"Worst p99 of /score beside a training of {LARGE_ROWS:,} rows", f"{p99_ms:.0f} ms")


CASES = {"small": benchmark_small_book, "wide": benchmark_wide_book, "latency": benchmark_latency}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    names = parser.parse_args().only
    print_header("Training through the API", "Result")
    with harness.start_loandesk() as server:
        for name in names:
            CASES[name](server)


if __name__ == "__main__":
    main()
