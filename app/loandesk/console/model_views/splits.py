"""The criterion that chose a tree's splits, and each candidate's value of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_METRICS_BY_CRITERION = {
    "gain": "corrected_gain",
    "gain_ratio": "corrected_ratio",
    "gini": "gini_decrease",
}
# The learners treat a smaller difference as a tie.
_TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class SplitRule:
    criterion: str
    is_classic: bool

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        options = spec.get("options", {})
        is_classic = options.get("preset") == "classic"
        return cls(options.get("criterion") or ("gain_ratio" if is_classic else "gain"), is_classic)

    @property
    def metric(self) -> str:
        """The key of a candidate's summary that the criterion compares."""
        if self.is_classic and self.criterion == "gain":
            return "gain"
        return _METRICS_BY_CRITERION[self.criterion]

    def get_value(self, candidate: Mapping[str, Any]) -> float | None:
        """Return the `metric` of `candidate`. The first release did not store a Gini decrease."""
        return candidate.get(self.metric)

    @staticmethod
    def find_chosen(node: Mapping[str, Any]) -> Mapping[str, Any] | None:
        return next((item for item in node["candidates"] if item["chosen"]), None)

    def is_ineligible(self, candidate: Mapping[str, Any], node: Mapping[str, Any]) -> bool:
        """Return whether `candidate` lost at `node` although it has the higher `metric`."""
        value, chosen_value = map(self.get_value, (candidate, self.find_chosen(node) or {}))
        if value is None or chosen_value is None:
            return False
        return value > chosen_value + _TIE_TOLERANCE
