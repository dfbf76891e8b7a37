"""Compare /score with other model servers in interleaved rounds. Each server has one core."""

import argparse
import os
import random
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import harness
from benchmarks.peers.servers import PEERS, start_peer
from benchmarks.table import Measurement, print_header, print_row
from tests.postgresql import Cluster

TWO_INPUT_TITLE = "Loandesk, 2 inputs"
TWENTY_INPUT_TITLE = "Loandesk, 20 inputs, logistic"


def measure_interleaved(targets, rounds, seconds, connections):
    """Return the results of each of `targets` in `rounds` rounds, after one warm-up round."""
    rates = {title: [] for title in targets}
    for round_index in range(rounds + 1):
        for title, target in targets.items():
            rates[title].append(
                harness.run_load(target, seconds if round_index else 1, connections)
            )
            # Loandesk's background rollup must finish before a peer's measurement starts.
            time.sleep(2.5 if target.key else 0.2)
    return {title: results[1:] for title, results in rates.items()}


def measure_sync_milliseconds(directory):
    """Return the median time to overwrite and sync one page of a file in `directory`."""
    with tempfile.TemporaryFile(buffering=0, dir=directory) as file:

        def sync_page():
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fsync(file.fileno())

        return harness.measure_milliseconds(sync_page, 1000)


def summarize_throughput(rates):
    return Measurement.from_samples([rate.per_second for rate in rates], select_best=max)


def print_results(title, results_by_title):
    print_header(title, "Requests/s", "Median, ms", "p99, ms", f"{TWO_INPUT_TITLE} ÷ this")
    for name, rates in results_by_title.items():
        median_latency = Measurement.from_samples([rate.median_ms for rate in rates])
        p99_latency = Measurement.from_samples([rate.p99_ms for rate in rates])
        ratio = summarize_throughput(results_by_title[TWO_INPUT_TITLE]) / summarize_throughput(
            rates
        )
        print_row(
            name,
            f"{summarize_throughput(rates):,.0f}",
            f"{median_latency:.2f}",
            f"{p99_latency:.1f}",
            f"{ratio:.2f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    arguments = parser.parse_args()

    draw_uniform = random.Random(0).uniform
    two_input_applicants = [
        {"salary": round(draw_uniform(4, 10), 1), "experience": round(draw_uniform(0.1, 3), 1)}
        for _ in range(1000)
    ]
    twenty_input_applicants = harness.generate_applicants(20_000)
    with ExitStack() as resources:
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        url = resources.enter_context(closing(Cluster())).create_database()
        replica = resources.enter_context(
            harness.start_loandesk(database_url=url, admin_key="benchmark-admin-key")
        )
        server = resources.enter_context(harness.start_loandesk())
        for installation, algorithm in (server, "logistic"), (server, "c45"), (replica, "logistic"):
            harness.train_sample_model(installation, algorithm)
            harness.set_cpu_affinity(installation.process.pid)
        compared_targets = {
            TWO_INPUT_TITLE: harness.build_score_target(
                server,
                "salary-experience",
                [
                    {**applicant, "reference": harness.UNIQUE_PLACEHOLDER}
                    for applicant in two_input_applicants
                ],
            )
        }
        for title in arguments.peers:
            compared_targets[title] = resources.enter_context(
                start_peer(title, two_input_applicants, directory)
            )
        loandesk_targets = {
            TWENTY_INPUT_TITLE: harness.build_score_target(
                server, "logistic", twenty_input_applicants
            ),
            "Loandesk, 20 inputs, C4.5": harness.build_score_target(
                server, "c45", twenty_input_applicants
            ),
            f"{TWENTY_INPUT_TITLE}, idempotency keys": harness.build_score_target(
                server, "logistic", twenty_input_applicants, idempotent=True
            ),
            f"{TWENTY_INPUT_TITLE}, PostgreSQL": harness.build_score_target(
                replica, "logistic", twenty_input_applicants
            ),
        }
        print_results(
            "1 connection",
            measure_interleaved(compared_targets, arguments.rounds, arguments.seconds // 2 or 1, 1),
        )
        print(f"\nOne disk sync: {measure_sync_milliseconds(server.directory):.2f} ms")
        rates = measure_interleaved(
            compared_targets | loandesk_targets, arguments.rounds, arguments.seconds, 64
        )
        print_results("64 connections", rates)


if __name__ == "__main__":
    main()
