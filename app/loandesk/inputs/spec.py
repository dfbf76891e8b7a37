"""File options and the dataset spec."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, model_validator

from loandesk.base_models import StrictModel
from loandesk.inputs.columns import BlankTreatment, DateOrder, MonotonicTrend
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    clean_text,
    format_cell,
    normalize_key,
)
from loandesk.messages import Language, Message, MessageError, truncate
from loandesk.schemas.models import ColumnType

type Cell = bool | int | float | str

MAX_DERIVED_COLUMNS = 100
_MAX_NAME_LENGTH = 200


def format_spec_values(cells: Cell | list[Cell] | None) -> list[str]:
    """Return `cells`, a spec value or list of values, as the text that a file would contain."""
    values = [] if cells is None else cells if isinstance(cells, list) else [cells]
    return [clean_text(format_cell(cell)) for cell in values]


class FileOptions(StrictModel):
    """Parsing options that cannot always be detected from the file."""

    header: list[str] | None = Field(
        default=None, min_length=1, description="Column names, for a file that has none."
    )
    sheet: str | None = Field(default=None, description="The workbook's sheet to read.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal separator, if the file is ambiguous."
    )
    encoding: str | None = Field(
        default=None,
        pattern=r"^cp(125[0-8]|874|932|936|949|950)$",
        description="The Windows code page of a text file that is not Unicode, such as cp1258.",
    )


class ColumnDefaults(StrictModel):
    """The column settings that can apply to several features."""

    type: ColumnType | None = Field(
        default=None, description="By default, inferred from the cells."
    )
    min: float | None = Field(default=None, description="A smaller value is rejected.")
    max: float | None = Field(default=None, description="A greater value is rejected.")
    special: list[float] | None = Field(
        default=None,
        description="Numbers that are codes, such as a bureau's -9. By default they are detected, "
        "except by `linear` and `classic`.",
    )
    missing: list[Cell] = Field(
        default_factory=list, description="Additional missing-value markers."
    )
    monotonic: MonotonicTrend | Literal["auto", "none"] | None = Field(
        default=None,
        description="The direction of the probability of good as the value rises. By default "
        "`auto`, or `none` in `linear` and `classic`.",
    )
    blank: BlankTreatment | None = Field(
        default=None,
        description="How a missing value scores. By default `capped`, which is at most average, "
        "or `learned` in `linear` and `classic`.",
    )
    changeable: bool = Field(default=True, description="False excludes the column from `what_if`.")
    known_at_application: bool = Field(
        default=False, description="Exempts the column from the target leakage check."
    )

    @property
    def implied_type(self) -> ColumnType | None:
        return "number" if self._list_numeric_keys() else self.type

    @property
    def declared_trend(self) -> MonotonicTrend | None:
        return None if self.monotonic in ("auto", "none") else self.monotonic

    def _list_numeric_keys(self) -> list[str]:
        keys = ("min", "max", "special", "monotonic")
        return [key for key in keys if getattr(self, key) not in (None, [], "auto", "none")]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise MessageError(Message("spec_min_above_max", min=self.min, max=self.max))
        if self.type == "category" and (keys := self._list_numeric_keys()):
            raise MessageError(Message("spec_numeric_key_on_category", key=keys[0]))
        return self


class ColumnSpec(ColumnDefaults):
    scored: bool = Field(
        default=False,
        description="True makes the column an input even if it would be left out or monitored.",
    )
    label: dict[Language, str] = Field(
        default_factory=dict, description="The display name in reasons, by language."
    )
    category_labels: dict[str, dict[Language, str]] = Field(
        default_factory=dict, description="Display names by category, then by language."
    )
    bins: list[float | list[Cell]] | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="For a scorecard: the ascending edges of a number's [low, high) bins, or the "
        "categories of each bin.",
    )

    @property
    def bin_edges(self) -> list[float]:
        return [float(item) for item in self.bins or () if not isinstance(item, list)]

    @property
    def bin_categories(self) -> list[list[str]]:
        return [format_spec_values(item) for item in self.bins or () if isinstance(item, list)]

    @property
    def implied_type(self) -> ColumnType | None:
        if self.bins:
            return "number" if self.bin_edges else "category"
        return super().implied_type

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        edges, groups = self.bin_edges, self.bin_categories
        if (edges and groups) or super().implied_type not in (None, self.implied_type):
            raise MessageError(Message("bins_type_mismatch"))
        if any(low >= high for low, high in pairwise(edges)):
            raise MessageError(Message("bins_not_ascending"))
        keys = [normalize_key(text) for group in groups for text in group]
        if not all(groups) or len(set(keys)) < len(keys):
            raise MessageError(Message("bins_groups_invalid"))
        return self


class DatasetSpec(FileOptions):
    target: str = Field(description="The column that holds the outcome of each loan.")
    good: Cell | list[Cell] = Field(description="The target's value, or values, for a good loan.")
    bad: Cell | list[Cell] | None = Field(
        default=None, description="Required if the target has more than two values."
    )
    features: list[str] | None = Field(
        default=None, min_length=1, description="The inputs. By default, every suitable column."
    )
    exclude: list[str] = Field(default_factory=list, description="Columns to exclude.")
    id: str | None = Field(default=None, description="The column that identifies a loan.")
    date: str | None = Field(
        default=None, description="The application date. Validation uses the latest rows."
    )
    date_order: DateOrder | None = Field(
        default=None, description="How to parse 01/02/2024, if the column is ambiguous."
    )
    weight: str | None = Field(default=None, description="The column of sampling weights.")
    population_bad_rate: float | None = Field(
        default=None,
        ge=1e-6,
        lt=1,
        description="The bad rate of the population from which an oversampled book was drawn.",
    )
    monitor: list[str] = Field(
        default_factory=list, description="Columns recorded for group reports and never scored."
    )
    derived: dict[str, str] = Field(
        default_factory=dict,
        max_length=MAX_DERIVED_COLUMNS,
        description="Inputs that are computed from other columns: an expression by name.",
    )
    columns: dict[str, ColumnSpec] = Field(
        default_factory=dict, description="Per-column settings, by column name."
    )
    column_defaults: ColumnDefaults = Field(
        default_factory=ColumnDefaults,
        description="Settings for every feature whose type they fit. `columns` overrides them.",
    )

    @property
    def is_multiclass(self) -> bool:
        """True if each value of the target also gets a model of its own."""
        return False

    @property
    def is_textbook(self) -> bool:
        """True if nothing is detected or constrained unless the spec declares it."""
        return False

    def get_column_spec(self, name: str, *, is_feature: bool = True) -> ColumnSpec:
        """Return the settings of column `name`, with `column_defaults` if `is_feature`.

        The result's `type` includes what the column's own numeric keys imply.
        """
        key = normalize_key(name)
        matches = (spec for other, spec in self.columns.items() if normalize_key(other) == key)
        own = self.columns.get(name) or next(matches, None) or ColumnSpec()
        defaults = self.column_defaults if is_feature else ColumnDefaults()
        inherited_keys = defaults.model_fields_set - own.model_fields_set
        update = {key: getattr(defaults, key) for key in inherited_keys}
        return own.model_copy(update={**update, "type": own.implied_type or defaults.type})

    def skip_leakage_check(self) -> Self:
        """Return a copy in which every feature is by default `known_at_application`."""
        defaults = self.column_defaults.model_copy(update={"known_at_application": True})
        return self.model_copy(update={"column_defaults": defaults})

    def list_column_references(self) -> list[tuple[str, str]]:
        """Return (spec key, column name) for every column that the spec refers to."""
        names_by_key = {
            "target": [self.target],
            "id": format_spec_values(self.id),
            "date": format_spec_values(self.date),
            "weight": format_spec_values(self.weight),
            "features": self.features or [],
            "monitor": self.monitor,
            "exclude": self.exclude,
            "columns": list(self.columns),
        }
        return [(key, name) for key, names in names_by_key.items() for name in names]

    @model_validator(mode="after")
    def _check_target_values(self) -> Self:
        good, bad = format_spec_values(self.good), format_spec_values(self.bad)
        if not good or self.bad == []:
            raise MessageError(Message("spec_target_values_empty"))
        bad_keys = set(map(normalize_key, bad))
        for text in good + bad:
            if normalize_key(text) in MISSING_VALUE_KEYS:
                raise MessageError(Message("spec_target_value_blank", value=truncate(text)))
        for text in good:
            if normalize_key(text) in bad_keys:
                raise MessageError(Message("spec_target_value_conflict", value=truncate(text)))
        return self

    @model_validator(mode="after")
    def _check_derived_columns(self) -> Self:
        reserved_names = self.target, self.id, self.date, self.weight, "reference", "metadata"
        used_keys = {normalize_key(name or "") for name in (*reserved_names, "")}
        for name in self.derived:
            key = normalize_key(name)
            if key in used_keys or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
                raise MessageError(Message("derived_name_unavailable", name=truncate(name)))
            used_keys.add(key)
            settings = self.get_column_spec(name, is_feature=False)
            for setting in ("min", "max", "special", "missing"):
                if getattr(settings, setting) not in (None, []):
                    message = Message("derived_setting_invalid", name=truncate(name), key=setting)
                    raise MessageError(message)
        return self

    @property
    def is_weighted(self) -> bool:
        return bool(self.weight or self.population_bad_rate)

    @model_validator(mode="after")
    def _check_weight_keys(self) -> Self:
        if self.weight and self.population_bad_rate:
            raise MessageError(Message("spec_weight_keys_conflict"))
        return self

    @model_validator(mode="after")
    def _check_unique_roles(self) -> Self:
        # `exclude` is redundant with `id`, `date` and `weight`, and overrides `features`.
        compatible_keys = [{"exclude", key} for key in ("id", "date", "weight", "features")]
        previous_keys: dict[tuple[str, bool], str] = {}
        for key, name in self.list_column_references():
            identity = normalize_key(name), key == "columns"
            previous_key = previous_keys.get(identity)
            if previous_key == key:
                raise MessageError(Message("spec_column_repeated", name=truncate(name), key=key))
            if previous_key and {previous_key, key} not in compatible_keys:
                raise MessageError(
                    Message(
                        "spec_column_role_conflict",
                        name=truncate(name),
                        first_key=previous_key,
                        second_key=key,
                    )
                )
            previous_keys[identity] = key
        return self
