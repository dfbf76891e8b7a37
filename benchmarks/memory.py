"""Measure the server's memory over a million decisions, and fail if it keeps growing."""

import argparse
import sys

from benchmarks import harness
from benchmarks.table import print_header, print_row

# Allows for allocator noise. A leak of 12 bytes per decision would exceed it.
TOLERANCE_MB = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    decision_target = parser.parse_args().decisions
    with harness.start_loandesk() as server:
        harness.train_sample_model(server, "logistic")
        target = harness.build_score_target(
            server, "logistic", harness.generate_applicants(5000), idempotent=True
        )
        print_header("Decisions", "Memory, MB")
        decision_count, samples_mb = 0, []
        for step in range(1, 6):
            while decision_count < decision_target * step / 5:
                decision_count += harness.run_load(target, 3).requests
            samples_mb.append(harness.read_memory_mb(server.process.pid))
            print_row(f"{decision_count:,}", f"{samples_mb[-1]:.1f}")
    if (growth := samples_mb[-1] - samples_mb[0]) > TOLERANCE_MB:
        sys.exit(f"Memory grew by {growth:.0f} MB.")


if __name__ == "__main__":
    main()
