"""The scorer of a card, here with fractional points as an import can have."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from loandesk.inputs.columns import Column
from loandesk.scoring.additive.scorer import LogisticScorer
from loandesk.scoring.scorecard.additive_form import convert_to_additive
from loandesk.scoring.scorecard.model import NumericTerm, ScorecardModel
from loandesk.scoring.scorecard.scorer import ScorecardScorer

FEATURES = [
    Column(name="income", role="feature", type="number", special=(-9,)),
    Column(name="sector", role="feature", type="category", categories=("farm", "shop", "tech")),
]
CARD = ScorecardModel(
    scale={"base": 500, "odds": 4, "double": 10},
    base_points=490,
    terms=[
        {
            "type": "number",
            "edges": [0, 5],
            "interval_points": [-3, 1.25, 9],
            "special_bins": [{"codes": [-9], "points": 30}],
            "blank_points": -1,
        },
        {
            "type": "category",
            "bins": [{"categories": ["farm", "tech"], "points": 7.25}],
            "other_points": 2,
            "blank_points": 20,
        },
    ],
)
SCORER = ScorecardScorer(CARD, FEATURES)
VALUES = np.array([[0, 0], [-1e-300, 1], [5, -1], [4.999, 2], [-9, np.nan], [np.nan, 1], [-10, 0]])
TOTALS = [498.5, 489, 501, 498.5, 540, 491, 494.25]


def test_points_are_the_rounded_sum_and_probability_follows_the_exact_sum():
    assert SCORER.compute_points(VALUES).tolist() == [499, 489, 501, 499, 540, 491, 494]
    odds = [4 * 2 ** ((total - 500) / 10) for total in TOTALS]
    expected = pytest.approx([each / (1 + each) for each in odds], abs=1e-12)
    assert SCORER.predict_probabilities(VALUES) == expected
    additive_scorer = LogisticScorer(convert_to_additive(CARD, FEATURES), FEATURES)
    assert additive_scorer.predict_probabilities(VALUES) == expected


def test_path_leads_from_the_baseline_to_the_prediction():
    for row, probability in zip(VALUES, SCORER.predict_probabilities(VALUES), strict=True):
        steps = SCORER.trace_path(row)
        assert steps[-1].probability == probability
        odds = SCORER.baseline / (1 - SCORER.baseline) * math.exp(sum(s.log_odds for s in steps))
        assert odds / (1 + odds) == pytest.approx(probability)


def test_reasons_never_lead_to_a_special_code_or_a_blank():
    adverse = SCORER.find_adverse_features(np.array([[-1.0, 1], [7, 1], [7, 0]]), 0.999)
    assert adverse.features[:, :2].tolist() == [[0, 1], [1, -1], [-1, -1]]
    assert adverse.directions[0, :2].tolist() == [1, 0]


@pytest.mark.parametrize(("edges", "points"), [([1, 1], [0, 0, 0]), ([1], [0])])
def test_inconsistent_intervals_are_rejected(edges, points):
    with pytest.raises(ValidationError):
        NumericTerm(edges=edges, interval_points=points, blank_points=0)
