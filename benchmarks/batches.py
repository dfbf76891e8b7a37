"""Compare batches over HTTP with a script of pandas and LightGBM, in interleaved rounds.

The batch is the Taiwan book drawn with replacement: 20 inputs, and a distinct reference per row.
Loandesk's time is curl's, from the upload of the file to the stored CSV response. The script's
time excludes its imports and the loading of its model, and it writes no reasons.
"""

import argparse
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks import harness
from benchmarks.table import Measurement, print_header, print_row
from tests.harness import assert_status

TARGET = "default.payment.next.month"
FEATURES = [
    *("LIMIT_BAL", "EDUCATION", "PAY_0", *(f"PAY_{month}" for month in range(2, 7))),
    *(f"{name}_AMT{month}" for name in ("BILL", "PAY") for month in range(1, 7)),
]
SPEC = {
    "algorithm": "logistic",
    "target": TARGET,
    "good": "0",
    "features": FEATURES,
    "columns": {name: {"type": "number"} for name in FEATURES},
    "validation": "none",
}
# A recorded batch leaves work for the hash chain and for monitoring, which would slow the script.
_MAX_IDLE_CPU_SHARE = 0.1


class BatchFiles:
    """An input file, whose references are new after each `write_input`, and an output file."""

    def __init__(self, directory, book, row_count):
        self.input, self.output = directory / "input.csv", directory / "output.csv"
        self.row_count = row_count
        lines = book[FEATURES].sample(row_count, replace=True, random_state=0).to_csv(index=False)
        self._header, *self._lines = lines.splitlines()
        self._reference_count = 0

    def write_input(self):
        numbered_lines = enumerate(self._lines, self._reference_count)
        rows = (f"APP-{number:08d},{line}\n" for number, line in numbered_lines)
        self.input.write_text(f"reference,{self._header}\n" + "".join(rows))
        self._reference_count += self.row_count


def time_script(files, model):
    files.output.unlink(missing_ok=True)
    start_time = time.perf_counter()
    frame = pd.read_csv(files.input)
    frame["probability"] = model.predict_proba(frame[FEATURES])[:, 0]
    frame[["reference", "probability"]].to_csv(files.output, index=False)
    return time.perf_counter() - start_time


def time_batch(files, server, record):
    files.output.unlink(missing_ok=True)
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--output", files.output]
    command += ["--header", f"Authorization: Bearer {server.admin_key}"]
    command += ["--header", "Accept: text/csv", "--form", f"data=@{files.input}"]
    command += [f"{server.url}/score/batch?model=taiwan&record={record}"]
    start_time = time.perf_counter()
    subprocess.run(command, check=True)
    seconds = time.perf_counter() - start_time
    assert files.output.read_bytes().count(b",taiwan,1,1,") == files.row_count
    return seconds


def wait_until_idle(server):
    def read_cpu_seconds():
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    while True:
        start_seconds = read_cpu_seconds()
        time.sleep(0.3)
        if read_cpu_seconds() - start_seconds < 0.3 * _MAX_IDLE_CPU_SHARE:
            return


def compare_with_script(title, files, model, server, record, rounds):
    samples = []
    for _ in range(rounds):
        files.write_input()
        wait_until_idle(server)
        samples.append((time_script(files, model), time_batch(files, server, record)))
    script_seconds, seconds = map(Measurement.from_samples, zip(*samples, strict=True))
    print_row(title, f"{seconds:.2f}", f"{script_seconds:.2f}", f"{script_seconds / seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--dry-rounds", type=int, default=7)
    parser.add_argument("--recorded-rounds", type=int, default=2)
    parser.add_argument("--no-latency", action="store_true", help="Omit the p99 of /score.")
    arguments = parser.parse_args()

    path = Path(os.environ["LOANDESK_TEST_DATA"], "UCI_Credit_Card.csv")
    book = pd.read_csv(path)
    model = LGBMClassifier(verbose=-1).fit(book[FEATURES], book[TARGET])
    with tempfile.TemporaryDirectory() as directory, harness.start_loandesk() as server:
        assert_status(server.train("taiwan", path, SPEC, activate=True), 201)
        texts = pd.read_csv(path, dtype=str)
        files = BatchFiles(Path(directory), texts, arguments.rows)
        files.write_input()
        first_seconds = time_batch(files, server, record=False)

        print_header(f"{arguments.rows:,} rows", "Loandesk, s", "The script, s", "Speed ratio")
        compare_with_script("Dry", files, model, server, False, arguments.dry_rounds)
        compare_with_script("Recorded", files, model, server, True, arguments.recorded_rounds)

        print_header("Other figures", "Result")
        print_row("The first dry batch", f"{first_seconds:.2f} s")
        applicants = book[FEATURES].head(1000).assign(reference=harness.UNIQUE_PLACEHOLDER)
        target = harness.build_score_target(server, "taiwan", applicants.to_dict("records"))
        for title, record in () if arguments.no_latency else (("dry", False), ("recorded", True)):
            files.write_input()
            p99 = harness.measure_max_p99(partial(time_batch, files, server, record), target, 1)
            print_row(f"p99 of /score at 8 connections during a {title} batch", f"{p99:.0f} ms")
        pid = server.process.pid
        memory = f"{harness.read_memory_mb(pid):.0f}; {harness.read_memory_mb(pid, 'VmHWM'):.0f} MB"
        print_row("The server's memory afterwards; at its peak", memory)


if __name__ == "__main__":
    main()
