from typing import get_args

from loandesk.scoring.kinds import SCORER_CLASSES, FittedModel


def test_every_model_kind_has_a_scorer():
    model_union, _ = get_args(FittedModel.__value__)
    assert set(SCORER_CLASSES) == set(get_args(model_union))
