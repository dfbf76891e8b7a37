"""What the workbench shows of a training preview."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from loandesk.inputs.columns import Column
from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import localize_items
from loandesk.workers.preview_types import BinPreview, InputPreview, TrainingPreview

# In SVG units. The width is in percent, so that marks keep their size at any width.
_CHART_HEIGHT = 44
_CHART_TOP_MARGIN = 4
# The gap before the bins that are outside the order of the intervals, in bar widths.
_GAP_WIDTH = 0.5
_BAR_FILL = 0.86
_MIN_CHART_SLOTS = 4


@dataclass(frozen=True)
class ChartMark:
    """The bar of one bin's share, and the point of its bad rate. `x` and `width` are in percent."""

    bin: BinPreview
    x: float
    width: float
    bar_top: float
    # None if the bad rate is not disclosed.
    rate_y: float | None
    is_ordinary: bool

    @property
    def center(self) -> float:
        return round(self.x + self.width / 2, 2)


@dataclass(frozen=True)
class BinChart:
    marks: list[ChartMark]
    average_y: float
    height: int = _CHART_HEIGHT


@dataclass(frozen=True)
class ColumnView:
    column: Column
    # Both are None unless the column is a candidate input.
    input: InputPreview | None
    chart: BinChart | None
    # Localized, by the key of the setting.
    setting_reasons: dict[str, str]
    warnings: list[ApiWarning]


@dataclass(frozen=True)
class PreviewView:
    columns: list[ColumnView]
    # Those that are about no single column.
    warnings: list[ApiWarning]


def build_element_id(column_name: str) -> str:
    """Return the prefix of the HTML ids of a column, whose name may contain any character."""
    return "c" + hashlib.sha256(column_name.encode(errors="replace")).hexdigest()[:12]


def build_preview_view(preview: TrainingPreview, language: Language) -> PreviewView:
    warnings = localize_items(preview.warnings, language, "console")
    columns = []
    for column in preview.columns:
        item = preview.inputs.get(column.name)
        reasons = localize_items(column.setting_reasons, language, "console")
        columns.append(
            ColumnView(
                column,
                item,
                _build_chart(item.bins, preview.bad_rate) if item else None,
                {reason["key"]: reason["text"] for reason in reasons},
                [warning for warning in warnings if warning["field"] == column.name],
            )
        )
    names = {column.name for column in preview.columns}
    return PreviewView(columns, [warning for warning in warnings if warning["field"] not in names])


def _build_chart(bins: Sequence[BinPreview], average_rate: float) -> BinChart:
    """Return the geometry of `bins`. Both vertical scales start at 0."""
    ordinary_flags = [item.definition["kind"] in ("interval", "categories") for item in bins]
    gap = 0 if all(ordinary_flags) else _GAP_WIDTH
    slot_width = 100 / max(len(bins) + gap, _MIN_CHART_SLOTS)
    max_share = max(item.share for item in bins)
    # At least twice the average, so that the noise of a weak input looks flat.
    max_rate = max(min(2 * average_rate, 1), *(item.bad_rate or 0 for item in bins))

    def scale_height(fraction: float) -> float:
        return round(_CHART_HEIGHT - fraction * (_CHART_HEIGHT - _CHART_TOP_MARGIN), 1)

    marks = [
        ChartMark(
            item,
            x=round((index + (0 if is_ordinary else gap)) * slot_width, 2),
            width=round(_BAR_FILL * slot_width, 2),
            bar_top=scale_height(item.share / max_share),
            rate_y=None if item.bad_rate is None else scale_height(item.bad_rate / max_rate),
            is_ordinary=is_ordinary,
        )
        for index, (item, is_ordinary) in enumerate(zip(bins, ordinary_flags, strict=True))
    ]
    return BinChart(marks, scale_height(average_rate / max_rate))
