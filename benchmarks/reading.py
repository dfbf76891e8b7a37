"""Time and peak memory of reading a loan book and a batch, at two sizes.

    python -m benchmarks.reading --rows 1000000 --style plain

Each measurement runs in a separate process, which isolates its peak memory.
"""

import argparse
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from loandesk.ingest.archive import pack_chunks
from loandesk.ingest.batch_reader import read_applicants
from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.columns import Column
from loandesk.inputs.encoding import FeatureEncoder
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import DatasetSpec, FileOptions

SPEC = DatasetSpec(target="repaid", good="yes")
STYLES = ("plain", "quoted", "european", "currency", "jsonl", "xlsx")


def write_dataset(path: Path, rows: int, style: str) -> None:
    """Write `rows` rows in `style`: an id, 15 numeric and 5 categorical features, and a target."""
    random = np.random.default_rng(0)
    amounts = {f"amount_{n}": random.lognormal(n % 8 + 1, 1, rows).round(2) for n in range(15)}
    categories = pl.Series([f"kind {n}" for n in range(12)])
    frame = pl.DataFrame(
        {
            "loan_id": np.arange(rows),
            **amounts,
            **{f"class_{n}": categories.gather(random.integers(0, 12, rows)) for n in range(5)},
            "repaid": pl.Series(["no", "yes"]).gather((random.random(rows) < 0.8).astype(int)),
        }
    )
    if style == "currency":
        frame = frame.with_columns(pl.format("${}", name).alias(name) for name in amounts)
    if style == "jsonl":
        frame.write_ndjson(path)
    elif style == "xlsx":
        with path.open("wb") as file:
            frame.write_excel(file)
    else:
        frame.write_csv(
            path,
            separator=";" if style == "european" else ",",
            decimal_comma=style == "european",
            quote_style="non_numeric" if style == "quoted" else "necessary",
        )


def get_peak_memory_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure_training_read(path: Path) -> tuple[str, tuple[Column, ...]]:
    start_time = time.perf_counter()
    table, dataset = load_dataset(path, SPEC, Limits())
    loaded_time = time.perf_counter()
    stored_bytes = sum(
        len(chunk.cells) for chunk in pack_chunks(table, dataset, SPEC, b"benchmark")
    )
    pack_seconds = time.perf_counter() - loaded_time
    return (
        f"read and prepare {loaded_time - start_time:.2f} s, pack {pack_seconds:.2f} s "
        f"({stored_bytes / 1e6:.0f} MB), peak {get_peak_memory_mb():.0f} MB",
        dataset.features,
    )


def measure_batch_read(path: Path, features: tuple[Column, ...]) -> str:
    validator = ApplicantValidator(features, [], [], "loan_id")
    start_time = time.perf_counter()
    sum(1 for _ in read_applicants(path, FileOptions(), Limits(), validator).rows)
    return f"batch {time.perf_counter() - start_time:.2f} s, peak {get_peak_memory_mb():.0f} MB"


def measure_single_applicant(features: tuple[Column, ...]) -> str:
    validator, encoder = ApplicantValidator(features, [], [], None), FeatureEncoder(features)
    body = {column.name: column.categories[0] if column.categories else 7.5 for column in features}
    values = [validator.validate(body).values]
    validate_ms = min(timeit.repeat(lambda: validator.validate(body), number=1000))
    encode_ms = min(timeit.repeat(lambda: encoder.encode(values), number=1000))
    return f"one applicant: read {validate_ms * 1000:.1f} µs, encode {encode_ms * 1000:.1f} µs"


def run_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the reading of loan books.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--style", choices=STYLES, default="plain")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "book"
        for rows in (arguments.rows // 10, arguments.rows):
            run_in_subprocess(write_dataset, path, rows, arguments.style)
            training, features = run_in_subprocess(measure_training_read, path)
            batch = run_in_subprocess(measure_batch_read, path, features)
            print(f"{rows:,} rows: {training}; {batch}")
    print(measure_single_applicant(features))


if __name__ == "__main__":
    main()
