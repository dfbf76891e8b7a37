"""Synthetic and public datasets for the tests of trees and of validation."""

import json
import random
from pathlib import Path

import numpy as np
from scipy.special import expit

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.limits import Limits
from loandesk.learning.c45.fit import fit_tree
from loandesk.learning.c45.options import TreeOptions
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.scoring.tree.scorer import TreeScorer

STARTER = Path(__file__).parents[2] / "models" / "savings-assets-income"
SPECS = TRAINING_SPEC_ADAPTER


def build_numeric_column(name, special=()):
    return Column(name=name, role="feature", type="number", special=special)


def build_categorical_column(name, count):
    categories = tuple(f"{name}{code:04}" for code in range(count))
    return Column(name=name, role="feature", type="category", categories=categories)


def build_dataset(features, columns, good, dates=None):
    values = np.column_stack(columns).astype(float)
    return TrainingDataset(tuple(features), tuple(features), values, np.asarray(good, bool), dates)


def select_rows(dataset, rows):
    dates = None if dataset.dates is None else dataset.dates[rows]
    return TrainingDataset(
        dataset.columns, dataset.features, dataset.values[rows], dataset.good[rows], dates
    )


def fit_tree_model(dataset, **options):
    """Fit a tree to `dataset`, and return the model, its summary and its scorer."""
    model, summary = fit_tree(
        dataset.features,
        dataset.values,
        dataset.good,
        TreeOptions(**options),
        lambda fraction: None,
    )
    return model, summary, TreeScorer(model, dataset.features)


def generate_lender_dataset(rows, seed=0):
    """Return a dataset with missing values, a special code and an interaction, and its true
    probabilities.
    """
    rng = np.random.default_rng(seed)
    wealth, debt, noise = rng.normal(size=(3, rows))
    late = rng.poisson(0.6, rows).astype(float)
    region, purpose = rng.integers(60, size=rows), rng.integers(4, size=rows)
    is_income_missing, has_no_bureau_record = rng.random(rows) < 0.12, rng.random(rows) < 0.08
    true_probabilities = expit(
        2.3
        + np.where(is_income_missing, -1.8, 0.8 * wealth)
        - np.where(has_no_bureau_record, 2.0, 0.8 * late)
        - 2.0 * ((debt > 0.3) & (purpose == 1))
        + 0.4 * np.sin(region)
    )
    features = [
        build_numeric_column("income"),
        build_numeric_column("late", special=(-9.0,)),
        build_numeric_column("debt"),
        build_categorical_column("purpose", 4),
        build_categorical_column("region", 60),
        build_numeric_column("noise"),
    ]
    income = np.where(is_income_missing, np.nan, np.exp(7 + 1.5 * wealth).round())
    columns = [
        income,
        np.where(has_no_bureau_record, -9, late),
        debt.round(3),
        purpose,
        region,
        noise.round(2),
    ]
    return build_dataset(
        features, columns, rng.random(rows) < true_probabilities
    ), true_probabilities


def generate_random_dataset(seed):
    """Return a small random dataset with ties, near ties, missing values and unused categories."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(8, 130))
    features, columns, signal = [], [], np.zeros(rows)
    for index in range(rng.integers(1, 6)):
        if rng.random() < 0.4:
            count = int(rng.choice([2, 3, 5, 12]))
            features.append(build_categorical_column(f"c{index}", count + int(rng.integers(2))))
            column = rng.integers(count, size=rows).astype(float)
            signal += rng.normal(size=count)[column.astype(int)]
        else:
            features.append(build_numeric_column(f"x{index}"))
            column = rng.normal(size=rows).round(rng.integers(3))
            signal += np.sin(2 * column)
            column += rng.choice([0, 0, 3e-6]) * rng.integers(2, size=rows)
        column[rng.random(rows) < rng.choice([0, 0, 0.1, 0.4])] = np.nan
        columns.append(column)
    good = rng.random(rows) < expit(2 * signal)
    good[:2] = True, False
    return build_dataset(features, columns, good)


def load_starter(name):
    spec = SPECS.validate_json((STARTER / f"{name}.json").read_bytes())
    return load_dataset(STARTER / "book.csv", spec, Limits())[1], spec


def load_public_dataset(directory, name, **options):
    entry = json.loads((directory / "books.json").read_bytes())[name]
    spec = SPECS.validate_python(entry["spec"] | {"algorithm": "c45", "options": options})
    return load_dataset(directory / entry["file"], spec, Limits())[1]


def get_published_folds(rows):
    """Return each row's fold index in the five-fold split of the published benchmark."""
    order = list(range(rows))
    random.Random(0).shuffle(order)
    return np.argsort(order) % 5
