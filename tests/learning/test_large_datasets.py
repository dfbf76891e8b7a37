"""The sampling and the threads that only large datasets use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loandesk.learning import parallel, training
from loandesk.learning.scorecard import selection
from loandesk.scoring.metrics import ScoredLoans, compute_auc
from tests.learning.synthetic import build_dataset, draw_normal_columns, train_dataset


def build_interacting_dataset(row_count):
    first, second, third = draw_normal_columns(3, row_count)
    log_odds = first + second + third / 2 + 2 * ((first > 0) & (second > 0))
    return build_dataset(log_odds, x1=first, x2=second, x3=third)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"options": {"shape": "linear"}},
        {"options": {"shape": "scorecard"}},
        {"algorithm": "c45"},
    ],
)
def test_model_is_independent_of_thread_count(monkeypatch, fields):
    dataset, models = build_interacting_dataset(70_000), []
    for thread_count in (1, 3):
        with ThreadPoolExecutor(thread_count) as executor:
            monkeypatch.setattr(parallel, "_executor", executor)
            models.append(train_dataset(dataset, **fields)[0].model)
    assert models[0] == models[1]


def test_concurrent_folds_give_the_sequential_result(monkeypatch):
    dataset = build_interacting_dataset(1000)
    expected, _ = train_dataset(dataset, validation="auto")
    monkeypatch.setattr(parallel, "_MIN_ELEMENT_COUNT", 1)
    monkeypatch.setattr(training, "_CONCURRENT_CELL_COUNTS", range(10_000))
    actual, _ = train_dataset(dataset, validation="auto")
    assert (actual.model, actual.validation) == (expected.model, expected.validation)


def test_sampled_hessian_includes_constrained_interactions():
    """With a correct Hessian, the two Newton fits take few steps in all."""
    result, _ = train_dataset(build_interacting_dataset(150_000))
    assert result.model.pairs
    assert len(result.summary["loss"]) <= 11


def test_scorecard_selected_on_a_sample_is_calibrated_and_as_accurate(monkeypatch):
    first, second, third = draw_normal_columns(3, 70_000)
    dataset = build_dataset(3 + first + second / 2 + third / 8, x1=first, x2=second, x3=third)
    options, aucs = {"shape": "scorecard", "max_features": 2}, []
    for max_rows in (60_000, 70_000):
        monkeypatch.setattr(selection, "_MAX_UNSAMPLED_ROWS", max_rows)
        result, scorer = train_dataset(dataset, options=options)
        assert [column.name for column in result.dataset.features] == ["x1", "x2"]
        probabilities = scorer.predict_probabilities(result.dataset.values)
        assert np.mean(probabilities) == pytest.approx(dataset.good.mean(), abs=0.002)
        aucs.append(compute_auc(ScoredLoans.from_outcomes(probabilities, dataset.good)))
    assert aucs[0] == pytest.approx(aucs[1], abs=0.002)
