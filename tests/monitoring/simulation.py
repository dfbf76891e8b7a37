"""Monitoring reports on synthetic applicants, computed without a server."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.columns import TrainingDataset
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.learning.training import train_model
from loandesk.monitoring.aggregation import BAD, GOOD, NO_LABEL, Rollup
from loandesk.monitoring.binned_decisions import SUMMARY_DTYPE, BinnedDecisions
from loandesk.monitoring.report import compute_statistics
from loandesk.sample_data import SAMPLE_SPEC, write_sample
from loandesk.scoring.kinds import create_scorer
from loandesk.scoring.policy import APPROVE, DECLINE
from loandesk.workers.training import build_baseline


@cache
def generate_population(row_count=60_000, drift=0.0):
    """Return a synthetic TrainingDataset of `row_count` loans."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "book.csv")
        with path.open("w") as file:
            write_sample(file, row_count, 0, drift)
        return load_dataset(path, TRAINING_SPEC_ADAPTER.validate_python(SAMPLE_SPEC), Limits())[1]


class MonitoringSimulation:
    """A model trained on `row_count` rows of `dataset` from `start`; the rest are applicants."""

    def __init__(self, dataset, row_count, start=0, **spec):
        training_rows = slice(start, start + row_count)
        sample = TrainingDataset(
            dataset.columns,
            dataset.features,
            dataset.values[training_rows],
            dataset.good[training_rows],
        )
        trained = train_model(
            sample, TRAINING_SPEC_ADAPTER.validate_python(SAMPLE_SPEC | spec), lambda *_: None
        )
        self.baseline = build_baseline(sample, trained, [])
        self.scorer = create_scorer(trained.model, sample.features)
        self.columns = {column.name: column for column in sample.features}
        self.threshold = sample.good.mean()
        self.values, self.good = (
            np.delete(array, training_rows, 0) for array in (dataset.values, dataset.good)
        )

    def sample_applicants(self, rng, count):
        indices = rng.choice(len(self.good), count, replace=False)
        return self.values[indices], self.good[indices]

    def compute_report(self, values, good, approved_only=True):
        summaries = np.zeros(len(good), SUMMARY_DTYPE)
        summaries["probability"] = self.scorer.predict_probabilities(values)
        approved = summaries["probability"] >= self.threshold
        summaries["decision"] = np.where(approved, APPROVE, DECLINE)
        bin_indices = [
            bins.assign_bins(column)
            for bins, column in zip(self.baseline.inputs, values.T, strict=True)
        ]
        outcomes = np.where(approved | (not approved_only), np.where(good, GOOD, BAD), NO_LABEL)
        rollup = Rollup(self.baseline)
        binned = BinnedDecisions(summaries, np.array(bin_indices, np.uint8).T, [])
        rollup.add(binned, np.full(len(good), NO_LABEL), outcomes)
        return compute_statistics(rollup, self.columns)
