import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from loandesk.inputs.columns import UNSEEN_CATEGORY, Column
from loandesk.monitoring import drift
from loandesk.monitoring.bins import Bins
from loandesk.monitoring.calibration import measure_performance
from loandesk.monitoring.groups import compute_group_rates
from loandesk.scoring.metrics import ScoredLoans

AMOUNT = Column(name="amount", role="feature", type="number", special=(-9,))
SEX = Column(name="sex", role="monitor", type="category", categories=("f", "m", "x"))


def test_psi_matches_worked_example():
    psi = drift.compute_psi(np.array([25, 25, 25, 25, 0]), np.array([30, 50, 50, 70, 0]))
    assert psi == pytest.approx(0.084730, abs=5e-7)


def test_psi_is_finite_where_a_bin_is_empty_on_one_side():
    psi = drift.compute_psi(np.array([0, 100]), np.array([50, 50]))
    assert psi == pytest.approx(0.495 * np.log(100) + 0.5 * np.log(2))


def test_sparse_bins_are_merged_before_chi_squared_test():
    expected, actual = np.array([0, 400, 10, 290, 295, 5]), np.array([0, 30, 2, 40, 27, 1])
    merged_table = [[400, 300, 300], [30, 42, 28]]
    tests = (
        stats.chi2_contingency(merged_table, lambda_=statistic)
        for statistic in ("pearson", "log-likelihood")
    )
    assert drift.compute_p_value(expected, actual) == pytest.approx(
        max(test.pvalue for test in tests)
    )


def test_auc_and_jeffreys_agree_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(8, 2, 120_000).round(2)
    good = rng.random(120_000) < probabilities - 0.001
    performance = measure_performance(ScoredLoans.from_outcomes(probabilities, good))
    assert performance["auc"] == pytest.approx(roc_auc_score(good, probabilities), abs=1e-12)
    posterior = stats.beta((~good).sum() + 0.5, good.sum() + 0.5)
    assert performance["p_value"] == pytest.approx(posterior.cdf(1 - probabilities.mean()))


@pytest.mark.parametrize("separation", [0, 0.3])
def test_auc_interval_matches_delong(separation):
    good = np.arange(200) < 170
    scores = (np.random.default_rng(0).random(200).round(1) + separation * good) / 3
    concordance = (np.sign(scores[good, None] - scores[~good]) + 1) / 2
    auc = concordance.mean()
    standard_error = np.hypot(
        stats.sem(concordance.mean(axis=0)), stats.sem(concordance.mean(axis=1))
    )
    interval = stats.norm.interval(0.95, special.logit(auc), standard_error / (auc * (1 - auc)))
    performance = measure_performance(ScoredLoans.from_outcomes(scores, good))
    assert performance["auc_interval"] == pytest.approx(special.expit(interval))


def test_group_intervals_agree_with_scipy():
    bins = Bins.from_column(SEX, np.array([0.0, 1, 2]), 5)
    # Bins: missing, f, m, x, other. Neither missing values nor a small group can be the reference.
    counts = np.array([[0, 100], [150, 250], [120, 380], [0, 4], [3, 0]])
    rates = compute_group_rates(SEX, bins, counts)
    assert rates["reference"] == "m"
    for group, (unapproved, approved) in zip(rates["groups"], counts, strict=True):
        wilson = stats.binomtest(approved, unapproved + approved).proportion_ci(method="wilson")
        assert group["approval_interval"] == pytest.approx(wilson, abs=1e-12)
        lower, upper = group["impact_interval"]
        assert lower - 1e-12 <= group["impact_ratio"] <= upper
    ratio = stats.contingency.relative_risk(250, 400, 380, 500)
    assert rates["groups"][1]["impact_ratio"] == pytest.approx(ratio.relative_risk)
    assert rates["groups"][1]["impact_interval"] == pytest.approx(ratio.confidence_interval())


def test_missing_values_and_special_codes_get_separate_bins():
    bins = Bins.from_column(AMOUNT, np.r_[np.arange(1000.0), [np.nan] * 7, [-9] * 3], 4)
    assert bins.counts == (7, 3, 250, 250, 250, 250)
    assert bins.format_labels(AMOUNT) == [
        "(blank)",
        "-9",
        "< 250",
        "250 – < 500",
        "500 – < 750",
        "≥ 750",
    ]


def test_dominant_value_gets_dedicated_bin():
    bins = Bins.from_column(AMOUNT, np.r_[np.zeros(970), np.arange(1.0, 31)], 10)
    assert bins.counts[2:] == (970, 30)


def test_edge_is_rounded_between_adjacent_values():
    assert Bins.from_column(AMOUNT, np.array([1234.567, 3210.987]), 10).edges == (3000,)


def test_rare_and_unseen_categories_share_a_bin():
    column = Column(name="code", role="feature", type="category", categories=map(str, range(500)))
    bins = Bins.from_column(column, np.r_[np.arange(500.0), [7] * 100], 10)
    assert bins.format_labels(column) == ["(blank)", "7", "(other)"]
    assert bins.assign_bins(np.array([np.nan, 7, 8, UNSEEN_CATEGORY])).tolist() == [0, 1, 2, 2]


@given(st.lists(st.floats(allow_infinity=False), min_size=1))
def test_every_interval_is_nonempty_and_bins_round_trip(numbers):
    bins = Bins.from_column(AMOUNT, np.array(numbers), 10)
    assert sum(bins.counts) == len(numbers)
    assert not bins.edges or all(bins.counts[2:])
    assert Bins.model_validate_json(bins.model_dump_json()) == bins
