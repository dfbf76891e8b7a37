"""Datasets with known log-odds, and their training with the default constraints."""

import numpy as np
from scipy.special import expit

from loandesk.ingest.column_types import compute_number_statistics
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.learning import training
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.scoring.kinds import create_scorer

ROW_COUNT = 3000


def build_spec(**keys):
    spec = {"algorithm": "logistic", "target": "y", "good": 1, "validation": "none"}
    return TRAINING_SPEC_ADAPTER.validate_python(spec | keys)


def draw_normal_columns(count, row_count=ROW_COUNT):
    return np.random.default_rng(1).normal(size=(count, row_count))


def build_dataset(log_odds, **columns):
    """Return a dataset of `columns`, shifted to be positive, with outcomes from `log_odds`."""
    values = np.column_stack(list(columns.values())) + 20
    features = tuple(
        Column(
            name=name,
            role="feature",
            type="number",
            **compute_number_statistics(column[~np.isnan(column)]),
        )
        for name, column in zip(columns, values.T, strict=True)
    )
    good = np.random.default_rng(2).random(len(values)) < expit(log_odds)
    return TrainingDataset(features, features, values, good)


def train_dataset(dataset, **keys):
    result = training.train_model(dataset, build_spec(**keys), lambda *_: None)
    return result, create_scorer(result.model, result.dataset.features)
