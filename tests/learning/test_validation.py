import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import ks_2samp
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression

from loandesk.learning.validation import HeldOutFold, evaluate_folds
from loandesk.scoring.metrics import ScoredLoans, compute_auc, compute_auc_with_interval
from loandesk.scoring.ranking import Ranking
from tests.learning.books import build_numeric_column

FEATURES = [build_numeric_column("unused"), build_numeric_column("probability")]


class StubScorer:
    """Returns the second column as the probability."""

    def predict_probabilities(self, values):
        return values[:, 1].copy()


def build_fold(probabilities, good):
    return HeldOutFold(StubScorer(), np.column_stack([np.arange(len(good)), probabilities]), good)


def generate_scores(row_count, decimals=12, seed=0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(1, 1.2, row_count)
    return expit(log_odds).round(decimals).clip(0.01, 0.99), rng.random(row_count) < expit(
        0.8 * log_odds
    )


@pytest.mark.parametrize("decimals", [1, 12], ids=["ties", "distinct"])
def test_metrics_match_scikit_learn_and_scipy(decimals):
    scores, good = generate_scores(3000, decimals)
    validation, _ = evaluate_folds("holdout", [build_fold(scores, good)], FEATURES)
    assert validation["rows"] == 3000
    assert validation["auc"] == pytest.approx(sklearn_metrics.roc_auc_score(good, scores))
    assert validation["gini"] == pytest.approx(2 * sklearn_metrics.roc_auc_score(good, scores) - 1)
    assert validation["ks"] == pytest.approx(ks_2samp(scores[good], scores[~good]).statistic)
    assert validation["brier"] == pytest.approx(sklearn_metrics.brier_score_loss(good, scores))
    assert validation["log_loss"] == pytest.approx(sklearn_metrics.log_loss(good, scores))
    regression = LogisticRegression(alpha=0, tol=1e-10).fit(logit(scores)[:, None], good)
    assert validation["calibration_slope"] == pytest.approx(regression.coef_[0, 0], abs=1e-5)

    curve = np.column_stack(sklearn_metrics.roc_curve(good, scores, drop_intermediate=False)[:2])
    points = np.array(
        [[point["bad_approved"], point["good_approved"]] for point in validation["roc"]]
    )
    assert points[[0, -1]].tolist() == [[0, 0], [1, 1]]
    assert np.abs(points[:, None] - curve).sum(axis=2).min(axis=1).max() < 1e-12

    bands = validation["calibration"]
    assert sum(band["rows"] for band in bands) == 3000
    assert sum(band["rows"] * band["observed"] for band in bands) == pytest.approx(good.sum())
    assert sum(band["rows"] * band["predicted"] for band in bands) == pytest.approx(scores.sum())
    assert [(entry["feature"], entry["auc_loss"]) for entry in validation["importance"]] == [
        ("probability", pytest.approx(validation["auc"] - 0.5, abs=0.03)),
        ("unused", 0),
    ]


def test_auc_interval_has_95_percent_coverage():
    true_auc = compute_auc(ScoredLoans.from_outcomes(*generate_scores(400_000)))
    estimates = [
        compute_auc_with_interval([ScoredLoans.from_outcomes(*generate_scores(300, seed=seed))])
        for seed in range(1, 401)
    ]
    assert 0.92 < np.mean([low <= true_auc <= high for _, (low, high) in estimates]) < 0.98


def test_perfect_separation_has_nonzero_interval_width_and_no_slope():
    good = np.arange(60) < 30
    validation, _ = evaluate_folds("holdout", [build_fold(good.astype(float), good)], FEATURES)
    assert (validation["auc"], validation["auc_interval"], validation["calibration_slope"]) == (
        1,
        (0.9, 1),
        None,
    )


def test_different_constant_per_fold_gives_auc_one_half():
    folds = [build_fold(np.full(50, 1 - count / 100), np.arange(50) < count) for count in (20, 30)]
    validation, _ = evaluate_folds("folds", folds, FEATURES)
    assert (validation["auc"], validation["ks"], validation["calibration_slope"]) == (0.5, 0, None)


@pytest.mark.parametrize(("row_count", "tolerance"), [(800, 1e-12), (50_000, 2e-3)])
def test_ranking_returns_rates_for_any_threshold(row_count, tolerance):
    scores, good = generate_scores(row_count)
    ranking = Ranking.model_validate_json(Ranking.from_outcomes(scores, good).model_dump_json())
    assert len(ranking.probabilities) <= 1000
    for threshold in (0, 0.31, 0.5, 0.83, scores[0]):
        cutoff, approved = ranking.get_cutoff(threshold), scores >= threshold
        assert cutoff["approval_rate"] == pytest.approx(approved.mean(), abs=tolerance)
        assert cutoff["bad_rate"] == pytest.approx(1 - good[approved].mean(), abs=tolerance)
    assert ranking.get_cutoff(0.999) == {"threshold": 0.999, "approval_rate": 0, "bad_rate": None}
