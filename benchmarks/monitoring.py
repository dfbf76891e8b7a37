"""Time reports and searches over a million decisions with outcomes, idle and under load."""

import argparse
import csv
import io
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import harness
from benchmarks.table import print_header, print_row
from tests.harness import assert_status

BATCH_ROWS = 50_000


def record_decisions(server, decision_count):
    """Record `decision_count` decisions with outcomes, and return each batch's start time."""
    start_times = []
    for seed, offset in enumerate(range(0, decision_count, BATCH_ROWS), start=1):
        text = harness.generate_sample_csv(min(BATCH_ROWS, decision_count - offset), seed)
        response = server.admin.post("/score/batch?model=logistic", files={"data": text})
        results = assert_status(response)["results"]
        outcomes = [
            {"id": result["id"], "outcome": loan["outcome"]}
            for result, loan in zip(results, csv.DictReader(io.StringIO(text)), strict=True)
        ]
        assert_status(server.admin.post("/outcomes", json=outcomes))
        start_times.append(results[0]["created_at"])
    return start_times


def build_operations(server, midpoint):
    def build_search(**filters):
        return partial(server.admin.get, "/decisions", params=filters)

    return {
        "Report": partial(server.admin.get, "/admin/models/logistic/monitoring"),
        "Search": build_search(),
        "Search from the middle": build_search(model="logistic", to=midpoint),
        "Search by reference": build_search(model="logistic", reference="SAMPLE-1-0000001"),
        "Search for declines": build_search(decision="decline"),
        "The review queue": build_search(model="logistic", awaiting_review=True),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    decision_count = parser.parse_args().decisions
    with harness.start_loandesk() as server, ThreadPoolExecutor(1) as pool:
        harness.train_sample_model(server, "logistic")
        start_times = record_decisions(server, decision_count)
        # After a restart, the peak memory is that of reporting only.
        server.restart()
        time.sleep(5)
        operations = build_operations(server, start_times[len(start_times) // 2])
        idle_ms = {
            title: harness.measure_milliseconds(operation)
            for title, operation in operations.items()
        }
        target = harness.build_score_target(
            server, "logistic", harness.generate_applicants(5000, seed=0)
        )
        load = pool.submit(harness.run_load, target, 12, connections=16)
        print_header(f"{decision_count:,} decisions, ms", "At rest", "Beside /score at full speed")
        for title, operation in operations.items():
            print_row(
                title, f"{idle_ms[title]:,.0f}", f"{harness.measure_milliseconds(operation):,.0f}"
            )
        assert not load.done(), "The load ended before the measurements did"
        rate, peak_mb = load.result(), harness.read_memory_mb(server.process.pid, "VmHWM")
        print(f"\n/score meanwhile: {rate.per_second:,.0f} a second, p99 {rate.p99_ms:.0f} ms.")
        print(f"The server's peak: {peak_mb:.0f} MB.")


if __name__ == "__main__":
    main()
