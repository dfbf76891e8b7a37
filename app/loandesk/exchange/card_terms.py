"""One variable's rows of a points table as a column and a scorecard term."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from loandesk.exchange.bin_text import (
    BLANK_KEYS,
    MEMBER_SEPARATOR,
    OTHER_KEYS,
    SPECIAL_KEY,
    Interval,
    parse_array,
    parse_bound,
    parse_interval,
)
from loandesk.exchange.specs import CardColumnSpec
from loandesk.inputs.column_names import is_location_name
from loandesk.inputs.columns import Column, NumberRange
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    DecimalConvention,
    clean_text,
    normalize_key,
)
from loandesk.messages import Message, truncate
from loandesk.scoring.scorecard.model import (
    CardTerm,
    CategoricalTerm,
    CategoryBin,
    NumericTerm,
    SpecialBin,
)

_MAX_BOUND = 1e100


class CardRow(NamedTuple):
    number: int
    bin: str
    points: float
    # True if the table's `Count` column shows that loans fell in this bin.
    has_loans: bool


class TermParser:
    """Parses the `rows` of the variable `name`. Unless `errors` stays empty, its result is void."""

    def __init__(
        self, name: str, spec: CardColumnSpec, convention: DecimalConvention, *, splits_lists: bool
    ) -> None:
        """If `splits_lists`, a comma or semicolon separates the categories of a bin."""
        self._name, self._spec, self._convention = name, spec, convention
        self._splits_lists = splits_lists
        self.errors: list[Message] = []
        self.has_integer_steps = self.has_unused_special_row = False
        # By category key, special code or keyword: the row that lists it.
        self._rows_by_key: dict[object, CardRow] = {}

    def parse_rows(self, rows: Sequence[CardRow]) -> tuple[Column, CardTerm] | None:
        members = []
        for row in rows:
            for text in map(str.strip, row.bin.split(MEMBER_SEPARATOR)):
                if not self._register_keyword(text, row):
                    members.append((text, row))
        if not members:
            self._reject_row(rows[0], Message("card_variable_without_bins"))
            return None
        blank_row = self._rows_by_key.get(("keyword", "blank"))
        # Without a row, the applicant is referred, and the score is only a lower bound.
        min_points = min(row.points for _, row in members)
        blank_points = blank_row.points if blank_row else min_points
        is_numeric = any(
            parse_interval(text, self._convention)
            or parse_interval(text, DecimalConvention("."))
            or re.match(r"[\[(]-inf\b", text)
            for text, _ in members
        )
        column = Column(
            name=self._name,
            role="feature",
            type=self._spec.type or ("number" if is_numeric else "category"),
            label=self._spec.label,
            changeable=self._spec.changeable and not is_location_name(self._name),
            blank="learned" if blank_row else "refer",
            has_statistics=False,
        )
        if column.type == "number":
            return self._parse_numeric(column, members, blank_points)
        return self._parse_categorical(column, members, blank_points, min_points)

    def _register_keyword(self, text: str, row: CardRow) -> bool:
        key = normalize_key(text)
        keywords = {"blank": BLANK_KEYS, "other": OTHER_KEYS, SPECIAL_KEY: {SPECIAL_KEY}}
        keyword = next((name for name, keys in keywords.items() if key in keys), None)
        if not text:
            self._reject_row(row, Message("card_bin_unreadable"))
        elif keyword:
            self._register_key(("keyword", keyword), row)
        return keyword is not None

    def _register_key(self, key: object, row: CardRow) -> bool:
        """Return True if `key` is new. If another row has it, reject `row`."""
        is_new = key not in self._rows_by_key
        if (previous := self._rows_by_key.setdefault(key, row)) is not row:
            self._reject_row(row, Message("card_bins_overlap", row=previous.number))
        return is_new

    def _reject_row(self, row: CardRow, cause: Message) -> None:
        name, text = truncate(self._name), truncate(row.bin)
        self.errors.append(
            Message("card_row_invalid", row=row.number, name=name, bin=text, cause=cause)
        )

    def _list_declared_codes(self) -> list[tuple[float, CardRow]]:
        """Return the codes of the `Special` row, which the table itself does not list."""
        if (row := self._rows_by_key.get(("keyword", SPECIAL_KEY))) is None:
            return []
        if self._spec.special is None and row.has_loans:
            self._reject_row(row, Message("card_special_codes_required"))
        self.has_unused_special_row = self._spec.special is None
        return [(code, row) for code in self._spec.special or ()]

    def _parse_categorical(
        self,
        column: Column,
        members: Sequence[tuple[str, CardRow]],
        blank_points: float,
        min_points: float,
    ) -> tuple[Column, CardTerm]:
        categories_by_row: dict[CardRow, list[str]] = {}
        codes = [(f"{code:.15g}", row) for code, row in self._list_declared_codes()]
        for text, row in (*members, *codes):
            items = parse_array(text)
            if items is None and not text.startswith(("[", "<StringArray")):
                items = re.split("[,;]", text) if self._splits_lists else [text]
            if not items or any(normalize_key(item) in MISSING_VALUE_KEYS for item in items):
                self._reject_row(row, Message("card_bin_unreadable"))
                continue
            categories_by_row.setdefault(row, []).extend(
                clean_text(item) for item in items if self._register_key(normalize_key(item), row)
            )
        bins = tuple(
            CategoryBin(categories=tuple(items), points=row.points)
            for row, items in categories_by_row.items()
        )
        categories = sorted((text for item in bins for text in item.categories), key=normalize_key)
        other_row = self._rows_by_key.get(("keyword", "other"))
        other_points = other_row.points if other_row else min_points
        update = {"categories": tuple(categories), "open_ended": other_row is not None}
        term = CategoricalTerm(bins=bins, other_points=other_points, blank_points=blank_points)
        return column.model_copy(update=update), term

    def _parse_numeric(
        self, column: Column, members: Sequence[tuple[str, CardRow]], blank_points: float
    ) -> tuple[Column, CardTerm] | None:
        intervals, numbers = self._parse_numeric_members(members)
        codes = self._list_declared_codes()
        bounds = {bound for interval, _ in intervals for bound in interval[:2]}
        bounds.update(number for number, _ in numbers)
        for number, row in numbers:
            # As 0 and 1 in "0", "1", "2+".
            if (
                number >= 0
                and number not in (self._spec.special or ())
                and not any(each.start <= number < each.stop for each, _ in intervals)
                and (
                    bounds & {number - 1, number + 1}
                    or any(number in each[:2] for each, _ in intervals)
                )
            ):
                intervals.append((Interval(number, number), row))
            else:
                codes.append((number, row))
        if not intervals and not self.errors:
            self._reject_row(members[0][1], Message("card_variable_without_bins"))
        if self.errors:
            return None
        intervals.sort(key=lambda item: item[0].start)
        self._check_adjacency(intervals)
        points_by_code = {code: row.points for code, row in codes if self._register_key(code, row)}
        if self.errors:
            return None
        term = NumericTerm(
            edges=tuple(interval.start for interval, _ in intervals[1:]),
            interval_points=tuple(row.points for _, row in intervals),
            special_bins=tuple(
                SpecialBin(codes=(code,), points=points) for code, points in points_by_code.items()
            ),
            blank_points=blank_points,
        )
        lower, upper = intervals[0][0].start, math.nextafter(intervals[-1][0].stop, -math.inf)
        update = {
            "special": tuple(sorted(points_by_code)),
            "min": lower if math.isfinite(lower) else None,
            "max": upper if math.isfinite(intervals[-1][0].high) else None,
            "search_range": _build_search_range([each for each, _ in intervals]),
        }
        return column.model_copy(update=update), term

    def _parse_numeric_members(
        self, members: Sequence[tuple[str, CardRow]]
    ) -> tuple[list[tuple[Interval, CardRow]], list[tuple[float, CardRow]]]:
        intervals, numbers = [], []
        if other_row := self._rows_by_key.get(("keyword", "other")):
            self._reject_row(other_row, Message("card_bin_unreadable"))
        for text, row in members:
            interval, number = (f(text, self._convention) for f in (parse_interval, parse_bound))
            if isinstance(number, float) and abs(number) < _MAX_BOUND:
                numbers.append((number, row))
            elif (
                isinstance(interval, Interval)
                and interval.start < interval.stop
                and not any(_MAX_BOUND < abs(bound) < math.inf for bound in interval[:2])
            ):
                intervals.append((interval, row))
            else:
                self._reject_row(row, Message("card_bin_unreadable"))
        return intervals, numbers

    def _check_adjacency(self, intervals: Sequence[tuple[Interval, CardRow]]) -> None:
        for (previous, previous_row), (interval, row) in pairwise(intervals):
            if interval.start < previous.stop:
                self._reject_row(row, Message("card_bins_overlap", row=previous_row.number))
            elif (
                previous.includes_high
                and interval.includes_low
                and previous.high.is_integer()
                and interval.low == previous.high + 1
            ):
                self.has_integer_steps = True
            elif interval.start > previous.stop:
                self._reject_row(row, Message("card_bins_gap", row=previous_row.number))


def _build_search_range(intervals: Sequence[Interval]) -> NumberRange:
    """Return a range that reaches into the first and the last of the ascending `intervals`."""
    bounds = sorted({b for each in intervals for b in each[:2] if math.isfinite(b)}) or [0.0]
    margin = bounds[-1] - bounds[0] or abs(bounds[0]) or 1.0
    lowest, highest = intervals[0].low, intervals[-1].high
    if math.isinf(lowest):
        lowest = max(bounds[0] - margin, 0.0 if bounds[0] > 0 else -math.inf)
    if math.isinf(highest):
        highest = bounds[-1] + margin
    return NumberRange(
        lowest=lowest,
        median=bounds[(len(bounds) - 1) // 2],
        highest=highest,
        small=0,
        large=max(-lowest, highest),
        whole=highest - lowest > 1 and all(bound.is_integer() for bound in bounds),
    )
