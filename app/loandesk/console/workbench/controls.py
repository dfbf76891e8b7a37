"""The workbench's controls, and the part of a training spec that each one sets."""

from enum import Enum, auto
from typing import Any

type SpecPath = tuple[str, ...]


class ValueKind(Enum):
    TEXT = auto()
    NUMBER = auto()
    # A list of numbers.
    CODES = auto()
    # A checkbox that sets an empty list of special codes.
    NO_CODES = auto()
    FLAG = auto()
    # A list of numbers in any order.
    EDGES = auto()
    # A JSON array of arrays of categories, which the bin editor writes.
    GROUPS = auto()


type Controls = dict[str, tuple[SpecPath, ValueKind]]

SPECS_BY_METHOD: dict[str, dict[str, Any]] = {
    "curves": {"algorithm": "logistic"},
    "linear": {"algorithm": "logistic", "options": {"shape": "linear"}},
    "scorecard": {"algorithm": "logistic", "options": {"shape": "scorecard"}},
    "credit": {"algorithm": "c45"},
    "classic": {"algorithm": "c45", "options": {"preset": "classic"}},
}
SINGLE_COLUMN_KEYS = ("target", "id", "date", "weight")
# The values of a column's `role` field that are also keys of a spec.
COLUMN_LIST_KEYS = ("monitor", "exclude")


def _name_by_path(kind: ValueKind, *names: str) -> Controls:
    """Return controls that are named by their dotted paths, as the errors about them are."""
    return {name: (tuple(name.split(".")), kind) for name in names}


def list_book_controls(method: str) -> Controls:
    """Return the controls, by field name, that apply to the whole book under `method`."""
    controls: Controls = {
        **_name_by_path(
            ValueKind.TEXT, "date_order", "column_defaults.monotonic", "column_defaults.blank"
        ),
        **_name_by_path(ValueKind.NUMBER, "population_bad_rate"),
        **_name_by_path(ValueKind.CODES, "column_defaults.special"),
        "column_defaults.no_special": (("column_defaults", "special"), ValueKind.NO_CODES),
    }
    if method == "scorecard":
        options = "max_features", "max_bins", "points.base", "points.odds", "points.double"
        controls |= _name_by_path(ValueKind.NUMBER, *(f"options.{name}" for name in options))
    return controls


def list_column_controls(method: str) -> Controls:
    """Return a column's controls under `method`. Each field is named `{key}:{column name}`."""
    controls: Controls = {
        **_name_by_path(ValueKind.TEXT, "type", "monotonic", "blank", "label.en", "label.vi"),
        **_name_by_path(ValueKind.CODES, "special"),
        **_name_by_path(ValueKind.FLAG, "known_at_application"),
        "no_special": (("special",), ValueKind.NO_CODES),
    }
    if method == "scorecard":
        controls |= {"edges": (("bins",), ValueKind.EDGES), "groups": (("bins",), ValueKind.GROUPS)}
    return controls
