"""Compare fit times with LightGBM, optbinning, scikit-learn, glum and J48, without file reading.

    LOANDESK_TEST_DATA=DIRECTORY python -m benchmarks.learning --only logistic tree --rounds 1

Loandesk's time is that of `fit_model`, which includes choosing the directions. Every side may use
all cores. The books are Taiwan drawn with replacement.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from glum import GeneralizedLinearRegressor
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks import accuracy
from benchmarks.table import Measurement, print_header, print_row
from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.learning.training import fit_model
from loandesk.scoring.kinds import create_scorer

# The largest difference in any row's probability between equally converged linear fits.
MAX_PROBABILITY_DIFFERENCE = 1e-6


def measure_seconds(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def build_lightgbm_timers(dataset, _spec):
    classifier = LGBMClassifier(n_jobs=os.process_cpu_count(), verbose=-1)
    timer = partial(measure_seconds, classifier.fit, dataset.values, dataset.good)
    return {"LightGBM, defaults": timer}


def build_optbinning_timers(dataset, spec):
    frame = accuracy.build_frame(dataset, dataset.values)
    binning = BinningProcess(
        list(frame),
        max_n_bins=spec.options.max_bins,
        categorical_variables=accuracy.list_categorical_features(dataset),
        selection_criteria={"iv": {"strategy": "highest", "top": spec.options.max_features}},
        n_jobs=-1,
    )
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    return {"optbinning": partial(measure_seconds, card.fit, frame, dataset.good.astype(int))}


def build_tree_timers(dataset, _spec):
    """The peer has the leaf count and the minimum leaf size of the `credit` preset."""
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=64, min_samples_leaf=round(len(dataset.good) ** 0.5 / 2)
    )
    return {"scikit-learn": partial(measure_seconds, tree.fit, dataset.values, dataset.good)}


def build_linear_timers(dataset, spec):
    """Each peer minimizes Loandesk's objective, at the loosest tolerance that reaches its fit."""
    resolved, model, _ = fit_model(dataset, spec, lambda _: None)
    expected = create_scorer(model, resolved.features).predict_probabilities(dataset.values)

    def fit_glum(tolerance):
        return GeneralizedLinearRegressor(
            family="binomial",
            alpha=1 / len(dataset.good),
            l1_ratio=0,
            scale_predictors=True,
            gradient_tol=tolerance,
        ).fit(dataset.values, dataset.good).predict  # fmt: skip

    def fit_scikit_learn(tolerance):
        classifier = LogisticRegression(solver="newton-cholesky", tol=tolerance)
        pipeline = make_pipeline(StandardScaler(), classifier).fit(dataset.values, dataset.good)
        return lambda values: pipeline.predict_proba(values)[:, 1]

    def find_tolerance(fit):
        for tolerance in 10.0 ** -np.arange(4, 11):
            if np.abs(fit(tolerance)(dataset.values) - expected).max() < MAX_PROBABILITY_DIFFERENCE:
                return tolerance
        raise AssertionError(f"{fit.__name__} does not reach Loandesk's probabilities")

    return {
        name: partial(measure_seconds, fit, find_tolerance(fit))
        for name, fit in {"glum": fit_glum, "scikit-learn": fit_scikit_learn}.items()
    }


def time_j48(dataset):
    """Return the build time that Weka reports, which excludes JVM start-up and file reading."""
    [jar] = Path(".venv-peers/weka").rglob("weka.jar")
    header = [f"@attribute a{index} numeric" for index in range(len(dataset.features))]
    header = ["@relation loans", *header, "@attribute outcome {0,1}", "@data"]
    table = np.column_stack([dataset.values, dataset.good])
    command = ["java", "-cp", f"{jar.parent}/*", "weka.classifiers.trees.J48", "-no-cv", "-v"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "book.arff")
        np.savetxt(path, table, "%.10g", ",", header="\n".join(header), comments="")
        output = subprocess.check_output(
            [*command, "-t", path],
            env=os.environ | {"WEKA_HOME": directory},
            stderr=subprocess.DEVNULL,
            text=True,
        )
    return float(re.search(r"build model: ([\d.]+)", output)[1])


@dataclass(frozen=True)
class Case:
    title: str
    # The keys added to the book's spec.
    spec_fields: dict
    row_count: int
    # (dataset, spec) -> by peer name, a function that fits once and returns the seconds taken.
    build_peer_timers: Callable


CASES = {
    "logistic": Case("Default logistic", {}, 500_000, build_lightgbm_timers),
    "scorecard": Case(
        "Scorecard", {"options": {"shape": "scorecard"}}, 500_000, build_optbinning_timers
    ),
    "tree": Case("`credit` tree", {"algorithm": "c45"}, 500_000, build_tree_timers),
    "linear": Case("Linear logistic", accuracy.TEXTBOOK, 1_000_000, build_linear_timers),
    "classic": Case(
        "`classic` tree",
        {"algorithm": "c45", "options": {"preset": "classic"}},
        30_000,
        lambda dataset, _spec: {"J48": partial(time_j48, dataset)},
    ),
}


def resample_dataset(dataset, row_count):
    """Return rows drawn with replacement, with 5% noise on amounts to make them unique."""
    if row_count == len(dataset.good):
        return dataset
    rng = np.random.default_rng(0)
    indices = rng.integers(len(dataset.good), size=row_count)
    is_amount = np.array([bool(item.range and item.range.large > 100) for item in dataset.features])
    noise = 1 + 0.05 * is_amount * rng.standard_normal((row_count, len(is_amount)))
    # In the memory layout that reading a file gives.
    values = np.empty_like(dataset.values, shape=noise.shape)
    np.round(dataset.values[indices] * noise, out=values)
    return replace(dataset, values=values, good=dataset.good[indices], groups=None)


def run_case(case, row_count, rounds):
    directory, books = accuracy.read_catalog()
    book = books["taiwan"]
    spec = TRAINING_SPEC_ADAPTER.validate_python(
        book["spec"] | {"algorithm": "logistic"} | case.spec_fields
    )
    dataset = resample_dataset(load_dataset(directory / book["file"], spec, Limits())[1], row_count)
    peer_timers = case.build_peer_timers(dataset, spec)
    timers = (
        partial(measure_seconds, fit_model, dataset, spec, lambda _: None),
        *peer_timers.values(),
    )
    samples = [[timer() for timer in timers] for _ in range(rounds)]
    own_seconds, *peer_seconds = map(Measurement.from_samples, zip(*samples, strict=True))
    for name, seconds in zip(peer_timers, peer_seconds, strict=True):
        title, ratio = f"{case.title}, {row_count:,} rows", seconds / own_seconds
        print_row(title, f"{own_seconds:.2f}", name, f"{seconds:.2f}", f"{ratio:.1f}")


def main():
    parser = argparse.ArgumentParser(description="Print a table of fit times against the peers.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="Replaces the row count of every case.")
    arguments = parser.parse_args()
    print_header("Fit", "Loandesk, s", "Peer", "Peer, s", "Peer ÷ Loandesk")
    for case in map(CASES.get, arguments.only):
        run_case(case, arguments.rows or case.row_count, arguments.rounds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
