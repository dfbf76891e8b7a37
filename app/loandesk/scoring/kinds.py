"""The table of model kinds: each stored model class and its scorer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from loandesk.inputs.columns import Column
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.additive.scorer import LogisticScorer
from loandesk.scoring.scorecard.model import ScorecardModel
from loandesk.scoring.scorecard.scorer import ScorecardScorer
from loandesk.scoring.scorer import Scorer
from loandesk.scoring.tree.model import TreeModel
from loandesk.scoring.tree.scorer import TreeScorer

type FittedModel = Annotated[
    TreeModel | LogisticModel | ScorecardModel, Field(discriminator="kind")
]

# One entry per member of FittedModel.
SCORER_CLASSES: Mapping[type, Callable[[Any, Sequence[Column]], Scorer]] = {
    TreeModel: TreeScorer,
    LogisticModel: LogisticScorer,
    ScorecardModel: ScorecardScorer,
}


def create_scorer(model: FittedModel, features: Sequence[Column]) -> Scorer:
    return SCORER_CLASSES[type(model)](model, features)
