"""Synthetic datasets generated from known log-odds, for the tests of logistic models."""

from dataclasses import dataclass, replace

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.learning.logistic.fit import fit_logistic
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.scoring.additive.scorer import LogisticScorer


def build_numeric_column(name, **column_fields):
    return Column(name=name, role="feature", type="number", **column_fields)


def build_categorical_column(name, levels, **column_fields):
    names = tuple(f"{name}{level:05}" for level in range(levels))
    return Column(name=name, role="feature", type="category", categories=names, **column_fields)


def compute_sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


@dataclass(frozen=True)
class SyntheticDataset:
    features: tuple
    values: np.ndarray
    good: np.ndarray
    log_odds: np.ndarray | None = None
    weights: np.ndarray | None = None

    def fit_model(self, **options):
        """Return the logistic model fitted with `options`, and its summary."""
        logistic_options = LogisticOptions(**options)
        return fit_logistic(
            self.features, self.values, self.good, logistic_options, lambda _: None, self.weights
        )

    def fit_scorer(self, **options):
        return LogisticScorer(self.fit_model(**options)[0], self.features)

    def add_monotonic_constraints(self, **directions):
        features = [
            feature.model_copy(update={"monotonic": directions.get(feature.name)})
            for feature in self.features
        ]
        return replace(self, features=tuple(features))


def sample_outcomes(rng, log_odds, *columns):
    """Return a dataset with outcomes sampled from `log_odds`. A column is (feature, values)."""
    features, values = zip(*columns, strict=True)
    good = rng.random(len(log_odds)) < compute_sigmoid(log_odds)
    return SyntheticDataset(features, np.column_stack(values).astype(float), good, log_odds)


def generate_bureau_dataset(row_count, seed=0):
    """Return a dataset with the properties of credit bureau data.

    It has informative missing values, declared and undeclared special codes, a heavy tail, a non-
    monotonic effect and two interactions.
    """
    rng = np.random.default_rng(seed)
    wealth, debt, swing = rng.normal(size=(3, row_count))
    age = rng.integers(18, 80, row_count)
    late = rng.poisson(0.7, row_count)
    months = rng.integers(0, 120, row_count)
    home = rng.integers(0, 4, row_count)
    is_debt_missing, has_no_bureau_record, is_late_unknown, was_never_late = rng.random(
        (4, row_count)
    ) < [[0.1], [0.05], [0.03], [0.1]]
    log_odds = (
        1.5
        + 0.8 * wealth
        - ((age - 50) / 25) ** 2
        + np.where(is_debt_missing, -1.5, -0.6 * debt + 0.8 * np.sign(swing) * np.tanh(debt))
        + np.where(is_late_unknown, 1.0, -0.6 * late)
        + np.where(has_no_bureau_record, 1.5, np.where(was_never_late, -1.0, months / 100 - 0.6))
        + np.array([0.4, 0, -0.5, 0.1])[home]
        + 0.8 * (home == 2) * wealth
    )
    months = np.where(has_no_bureau_record, -9, np.where(was_never_late, 999, months))
    return sample_outcomes(
        rng,
        log_odds,
        (build_numeric_column("income"), np.exp(3 + 2 * wealth)),
        (build_numeric_column("age"), age),
        (build_numeric_column("debt", blanks=1), np.where(is_debt_missing, np.nan, debt)),
        (build_numeric_column("late"), np.where(is_late_unknown, 98, late)),
        (build_numeric_column("months", special=(999.0,)), months),
        (build_categorical_column("home", 4), home),
        (build_numeric_column("swing"), swing),
        (build_numeric_column("noise"), rng.random(row_count)),
    )
