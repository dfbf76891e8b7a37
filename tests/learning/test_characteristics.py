"""Characteristic analysis against direct calculation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.characteristics import analyze_characteristics
from tests.scorecards import find_bin

SPEC = DatasetSpec(target="status", good="paid")


def generate_dataset(row_count=1200):
    """Return a book in which `drifting` rises in the last quarter of the year."""
    rng = np.random.default_rng(0)
    dates = np.datetime64("2025-01-01") + rng.integers(0, 365, row_count).astype("timedelta64[D]")
    income = rng.lognormal(3, 0.5, row_count)
    drifting = rng.normal(size=row_count) + 2 * (dates >= np.datetime64("2025-10-01"))
    sector = rng.integers(0, 2, row_count).astype(float)
    sector[:2] = 2
    features = (
        *(Column(name=name, role="feature", type="number") for name in ("income", "rent", "drift")),
        Column(name="sector", role="feature", type="category", categories=("a", "b", "Ms Lan")),
    )
    values = np.column_stack([income, income * rng.uniform(1, 2, row_count), drifting, sector])
    good = rng.logistic(size=row_count) < np.log(income) - 2.5
    return TrainingDataset(features, features, values, good, dates)


def analyze_dataset(dataset):
    return {item["feature"]: item for item in analyze_characteristics(dataset, SPEC)}


@pytest.mark.parametrize("is_weighted", [False, True])
def test_figures_equal_a_direct_calculation(is_weighted):
    dataset = generate_dataset()
    dataset.values[:100, 0] = np.nan
    weights = np.random.default_rng(1).uniform(1, 9, 1200) if is_weighted else np.ones(1200)
    income = analyze_dataset(replace(dataset, weights=weights if is_weighted else None))["income"]
    values = [None if math.isnan(value) else value for value in dataset.values[:, 0]]
    row_bins, information_value = [find_bin(income["bins"], value) for value in values], 0
    for item in income["bins"]:
        is_member = np.array([row_bin is item for row_bin in row_bins])
        good, bad = (
            weights[is_member & mask].sum() / weights[mask].sum()
            for mask in (dataset.good, ~dataset.good)
        )
        bad_rate = np.average(~dataset.good[is_member], weights=weights[is_member])
        actual = item["count"], item["bad_rate"], item["weight_of_evidence"]
        assert actual == pytest.approx((is_member.sum(), bad_rate, math.log(good / bad)), abs=1e-6)
        information_value += (good - bad) * math.log(good / bad)
    assert len(income["bins"]) == 11
    assert income["information_value"] == pytest.approx(information_value, abs=1e-6)


def test_correlations_and_stability():
    dataset = generate_dataset()
    analysis = analyze_dataset(dataset)
    expected = pytest.approx(spearmanr(*dataset.values.T[:2]).statistic, abs=1e-3)
    assert analysis["income"]["correlations"][0] == {"feature": "rent", "correlation": expected}
    unstable = {
        name: [period["period"] for period in analysis[name]["stability"] if period["psi"] > 0.8]
        for name in ("income", "drift")
    }
    assert unstable == {"income": [], "drift": ["2025-10", "2025-11", "2025-12"]}
    assert analyze_dataset(replace(dataset, dates=None))["drift"]["stability"] is None


def test_few_borrowers_are_not_disclosed():
    dataset = generate_dataset()
    # One borrower has thirty loans, with an extreme income and a category of her own.
    dataset.values[:30, 0], dataset.values[:30, 3] = 98765.4, 2
    analysis = analyze_dataset(replace(dataset, groups=np.maximum(np.arange(1200), 29)))
    assert "Ms Lan" not in str(analysis)
    other = analysis["sector"]["bins"][-1]
    assert (other["kind"], other["count"], other["bad_rate"]) == ("other", 30, None)
    assert analysis["income"]["bins"][-1]["low"] < 100
