import json
import os

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.learning.metrics import compute_calibration_slope
from loandesk.learning.training import fit_model
from loandesk.scoring.kinds import create_scorer
from tests.learning.books import SPECS, get_published_folds, select_rows

UNCONSTRAINED = {"column_defaults": {"monotonic": "none", "blank": "learned", "special": []}}


def cross_validate(directory, book, spec_fields):
    """Return the mean AUC over the published folds, and the calibration slope."""
    spec = SPECS.validate_python(book["spec"] | {"algorithm": "logistic"} | spec_fields)
    _, dataset = load_dataset(directory / book["file"], spec, Limits())
    folds = get_published_folds(len(dataset.good))
    probabilities, aucs = np.empty(len(folds)), []
    for is_held_out in (folds == fold for fold in range(5)):
        resolved, model, _ = fit_model(select_rows(dataset, ~is_held_out), spec, lambda _: None)
        scorer = create_scorer(model, resolved.features)
        probabilities[is_held_out] = scorer.predict_probabilities(dataset.values[is_held_out])
        aucs.append(roc_auc_score(dataset.good[is_held_out], probabilities[is_held_out]))
    slope = compute_calibration_slope(probabilities, dataset.good, np.ones(len(folds)))
    return np.mean(aucs), slope


def read_books(directory, file_name):
    return json.loads((directory / file_name).read_bytes())


def test_default_fit_is_calibrated_and_near_the_best_reference_auc(public_books_directory):
    for name, book in read_books(public_books_directory, "books.json").items():
        auc, slope = cross_validate(public_books_directory, book, {})
        assert auc >= max(book["auc"].values()) - 0.012, name
        assert name != "taiwan" or 0.9 <= slope <= 1.1


@pytest.mark.skipif(
    not os.environ.get("LOANDESK_TEST_FULL_FAULTS"), reason="Fits 30 models per parameter."
)
@pytest.mark.parametrize(("spec_fields", "min_auc"), [({}, 0.839), (UNCONSTRAINED, 0.844)])
def test_mean_auc_on_six_books_meets_the_target(public_books_directory, spec_fields, min_auc):
    aucs = [
        cross_validate(public_books_directory, book, spec_fields)[0]
        for file_name in ("books.json", "bureau-books.json")
        for book in read_books(public_books_directory, file_name).values()
    ]
    assert np.mean(aucs) >= min_auc
