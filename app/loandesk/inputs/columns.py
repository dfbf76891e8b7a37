"""Column definitions, and the typed dataset that the learners receive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from loandesk.base_models import StoredModel
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Language, Message
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.models import ColumnRole, FieldType, SettingKey, SettingReason

type MonotonicTrend = Literal["increasing", "decreasing"]
type DateOrder = Literal["dmy", "mdy", "ymd"]
type BlankTreatment = Literal["capped", "learned", "worst", "refer"]

# One applicant's values, by column name.
type Row = Mapping[str, Value]

# Shape (applicants, features). A category is encoded as its index in `Column.categories` or as
# UNSEEN_CATEGORY, and a missing value as NaN.
type Matrix = NDArray[np.float64]
UNSEEN_CATEGORY = -1.0

# In a column with more categories, a rare one may be a name or an address, and is never disclosed.
MAX_UNPOOLED_CATEGORIES = 20
POOLED_CATEGORY = "(rare)"

# Large enough to admit real outliers, small enough to detect đồng sent instead of millions.
MAX_SCALE_RATIO = 20

# The first release stored a column's reason as English text only. These two affect retraining.
_RELEASED_REASON_CODES = {
    "The spec excludes it.": "column_excluded",
    "It is not among the spec's `features`.": "column_not_in_features",
}


class NumberRange(StoredModel):
    """Statistics of a numeric column, excluding missing values and special codes."""

    lowest: float
    median: float
    highest: float
    # The 1st and 99th percentiles of the non-zero magnitudes; both 0 if every value was 0.
    small: float
    large: float
    # True if every value is an integer.
    whole: bool

    @property
    def plausible_magnitudes(self) -> tuple[float, float]:
        """The minimum and maximum non-zero magnitudes that do not indicate a wrong unit."""
        return self.small / MAX_SCALE_RATIO, self.large * MAX_SCALE_RATIO


class Column(StoredModel):
    """The role, type and training statistics of one dataset column."""

    name: str
    role: ColumnRole
    # Always set for features, monitor columns, derived columns and their sources.
    type: FieldType | None = None
    # True for a category that a policy's expression reads as yes or no, and no book defines.
    is_boolean: bool = Field(False, exclude=True)
    # Why the column has this role: English text, and the code and parameters that produced it.
    reason: str | None = None
    reason_code: str | None = None
    reason_parameters: dict[str, Any] = Field(default_factory=dict)

    # Declared in the spec.
    min: float | None = None
    max: float | None = None
    missing: tuple[str, ...] = ()
    changeable: bool = True
    label: dict[Language, str] = Field(default_factory=dict)
    # Display names by element of `categories`, then by language.
    category_labels: dict[str, dict[Language, str]] = Field(default_factory=dict)

    # Set for a derived column, which follows in `columns` all that its expression reads.
    expression: str | None = None
    # The raw columns that `expression` reads, directly or through other derived columns.
    sources: tuple[str, ...] = ()
    # For a date: the order of day and month in the book, if it was declared or evident.
    date_order: DateOrder | None = None

    # Declared in the spec, or inferred. Format 1 has the defaults, except where declared.
    special: tuple[float, ...] = ()
    # The direction of the probability of good as the value rises; None if unconstrained.
    monotonic: MonotonicTrend | None = None
    blank: BlankTreatment = "learned"
    setting_reasons: tuple[SettingReason, ...] = ()

    # False for a variable of an imported points table, which accepts whatever its bins cover.
    has_statistics: bool = Field(True, exclude_if=lambda value: value)
    # For such a number: the span of its bins, for examples and counterfactuals.
    search_range: NumberRange | None = Field(None, exclude_if=lambda value: value is None)

    # Computed from the training data.
    blanks: int = 0
    range: NumberRange | None = None
    # For a date, in ISO 8601.
    median_date: str | None = None
    # The sorted ordinary values of a number that has few distinct ones; otherwise empty.
    discrete_values: tuple[float, ...] = ()
    # The unit of the numbers, such as "%" or "month".
    unit: str | None = None
    # In their original spelling, sorted by normalized key.
    categories: tuple[str, ...] = ()
    # True if singleton categories cover at least 1% of rows, so unseen ones are expected.
    open_ended: bool = False
    # True if POOLED_CATEGORY stands for every value that is not among the other categories.
    pooled: bool = False
    # By index, the normalized keys of the `categories` that were replaced by placeholders when
    # the version was loaded. They are for matching only, and are never serialized.
    masked_keys: dict[int, str] = Field(default_factory=dict, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _add_released_reason_code(cls, data: Any) -> Any:
        if isinstance(data, dict) and "reason_code" not in data:
            reason = data.get("reason")
            if isinstance(reason, str) and reason in _RELEASED_REASON_CODES:
                return {**data, "reason_code": _RELEASED_REASON_CODES[reason]}
        return data

    @property
    def refers_blanks(self) -> bool:
        """True if an applicant with a blank in this column is referred, whatever the score."""
        return (self.has_statistics and self.blanks == 0) or self.blank == "refer"

    @property
    def reason_message(self) -> Message | None:
        """The reason as a message. A reason stored without a code renders as its stored text."""
        if self.reason is None:
            return None
        if self.reason_code is None:
            return Message("verbatim", text=self.reason)
        return Message.from_json(
            {"code": self.reason_code, "parameters": self.reason_parameters, "text": self.reason}
        )

    @property
    def category_keys(self) -> list[str]:
        """The normalized key that an applicant's value must have, for each of `categories`."""
        return [
            self.masked_keys.get(code) or normalize_key(text)
            for code, text in enumerate(self.categories)
        ]

    @property
    def named_categories(self) -> list[str]:
        """The `categories` that an applicant can send: neither the pool nor a placeholder."""
        return [
            text
            for code, text in enumerate(self.categories)
            if code not in self.masked_keys and not (self.pooled and text == POOLED_CATEGORY)
        ]

    def assign_role(self, role: ColumnRole, reason: Message) -> Self:
        """Return a copy of this column with `role` and `reason`."""
        return self.model_copy(
            update={
                "role": role,
                "reason": reason.render(),
                "reason_code": reason.code,
                "reason_parameters": reason.serialize_parameters(),
            }
        )

    def add_setting_reason(self, key: SettingKey, reason: Message) -> Self:
        """Return a copy of this column that records `reason` for its value of `key`."""
        item = SettingReason(
            key=key,
            code=reason.code,
            text=reason.render(),
            parameters=reason.serialize_parameters(),
        )
        return self.model_copy(update={"setting_reasons": (*self.setting_reasons, item)})

    def clear_numeric_settings(self) -> Self:
        """Return a copy of this column without the fields that apply only to numbers."""
        update = dict.fromkeys(("min", "max", "monotonic", "range"))
        return self.model_copy(update={**update, "special": (), "discrete_values": ()})

    def find_ordinary(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return a mask of the `values` that are neither missing nor special codes."""
        return ~np.isnan(values) & ~np.isin(values, self.special)

    def get_label(self, language: Language) -> str:
        return self.label.get(language) or self.label.get("en") or self.name


@dataclass(frozen=True)
class TrainingDataset:
    """The rows of a loan book that have an outcome."""

    # Every column of the file, in file order.
    columns: tuple[Column, ...]
    # The columns of `values`: in the order of the spec's `features`, else in file order.
    features: tuple[Column, ...]
    values: Matrix
    good: NDArray[np.bool_]
    dates: NDArray[np.datetime64] | None = None
    rows_left_out: int = 0
    warnings: tuple[ApiWarning, ...] = ()
    # Sampling weights of shape (rows,); None if all are equal.
    weights: NDArray[np.float64] | None = None
    # Shape (rows,): rows of one loan or customer, and copies, have the same non-negative label.
    groups: NDArray[np.intp] | None = None
    # For `multiclass`: by value of the target, a mask of the book's rows that have it.
    class_rows: Mapping[str, NDArray[np.bool_]] | None = None

    def get_groups(self) -> NDArray[np.intp]:
        return np.arange(len(self.good)) if self.groups is None else self.groups

    def locate_features(self, features: Sequence[Column]) -> list[int]:
        """Return the column index in `values` of each of `features`."""
        indices = {column.name: index for index, column in enumerate(self.features)}
        return [indices[column.name] for column in features]

    def exclude_features(self, reasons: Mapping[int, Message]) -> Self:
        """Return a copy in which the features at the keys of `reasons` are left-out columns."""
        left_out = [
            self.features[index].assign_role("left_out", reasons[index]) for index in reasons
        ]
        indices = [index for index in range(len(self.features)) if index not in reasons]
        return replace(
            self.replace_features(left_out),
            features=tuple(self.features[index] for index in indices),
            values=self.values.take(indices, axis=1) if reasons else self.values,
        )

    def replace_features(self, features: Sequence[Column]) -> Self:
        """Return a copy with `features`, which also replace their namesakes in `columns`."""
        features_by_name = {column.name: column for column in features}
        columns = tuple(features_by_name.get(column.name, column) for column in self.columns)
        return replace(self, columns=columns, features=tuple(features))
