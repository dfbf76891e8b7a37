"""The table of exporters: for each stored model class, its formula and its points table."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from loandesk.csv_export import CsvCell
from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.export.additive import build_additive_formula, iterate_additive_rows
from loandesk.scoring.export.features import FeatureValue
from loandesk.scoring.export.formula import OUTPUT_NAMES, Formula
from loandesk.scoring.export.scorecard import build_scorecard_formula, iterate_scorecard_rows
from loandesk.scoring.export.tree import build_tree_formula
from loandesk.scoring.kinds import FittedModel
from loandesk.scoring.policy import PointsScale
from loandesk.scoring.scorecard.model import ScorecardModel
from loandesk.scoring.tree.model import TreeModel


class Exporter(NamedTuple):
    build_formula: Callable[[Any, Sequence[FeatureValue]], Formula]
    # Yields the header and then the rows. None if the score is not a sum of points.
    iterate_rows: Callable[[Any, Sequence[Column], PointsScale], Iterator[Sequence[CsvCell]]] | None


# One entry per member of FittedModel.
EXPORTERS: Mapping[type, Exporter] = {
    TreeModel: Exporter(build_tree_formula, None),
    LogisticModel: Exporter(build_additive_formula, iterate_additive_rows),
    ScorecardModel: Exporter(build_scorecard_formula, iterate_scorecard_rows),
}


@dataclass(frozen=True)
class ExportedModel:
    # The model's name and version number.
    title: str
    model: FittedModel
    columns: Sequence[Column]
    features: Sequence[Column]
    policy_scale: PointsScale

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def scale(self) -> PointsScale:
        return self.model.scale if isinstance(self.model, ScorecardModel) else self.policy_scale

    @property
    def even_odds_points(self) -> float:
        return self.scale.base - self.scale.per_log_odds * math.log(self.scale.odds)

    def build_formula(self, features: Sequence[FeatureValue]) -> Formula:
        """Return the model over `features`. No input may have the name of an output."""
        for name in (name for each in self.features for name in each.sources or [each.name]):
            if name.lower() in OUTPUT_NAMES:
                raise InvalidInput(Message("export_name_reserved", name=name))
        return EXPORTERS[type(self.model)].build_formula(self.model, features)


def check_size(items: Iterable[object], max_count: int) -> None:
    """Raise `InvalidInput` if there are more than `max_count` of `items`, which may be lazy."""
    if any(True for _ in islice(items, max_count, None)):
        raise InvalidInput(Message("export_too_large"))
