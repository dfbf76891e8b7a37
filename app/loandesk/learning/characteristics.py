"""Characteristic analysis: each candidate input's bins and weights of evidence, taken alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix, TrainingDataset
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.bin_edges import find_candidate_edges
from loandesk.learning.binning import Binning, get_declared_binning, list_named_codes
from loandesk.learning.correlations import compute_pairwise_correlations
from loandesk.learning.logistic.knots import cap_counts
from loandesk.learning.metrics import compute_weighted_placements
from loandesk.schemas.scorecards import (
    Characteristic,
    CharacteristicBin,
    Correlation,
    PeriodStability,
)
from loandesk.scoring.additive.lookup import IndexArray
from loandesk.scoring.scorer import Vector

_MAX_INTERVALS = 10
_MAX_LISTED_CATEGORIES = 20
# Figures about fewer borrowers could disclose one of them.
_MIN_BORROWERS = 5
_MIN_INTERVAL_FRACTION = 0.005
_MAX_CORRELATIONS = 3
_MAX_PERIODS = 12
_MIN_PERIOD_ROWS = 30
# Edges and correlations are estimated from a sample of this size.
_MAX_SAMPLE_ROWS = 50_000
_MAX_SAMPLE_CELLS = 3_000_000
_DECIMALS = 6


@dataclass(frozen=True)
class _Periods:
    labels: list[str]
    # Each row's index into `labels`; len(labels) if it has no date.
    indices: IndexArray


def analyze_characteristics(
    dataset: TrainingDataset, spec: DatasetSpec, binnings: Sequence[Binning] | None = None
) -> list[Characteristic]:
    """Return the analysis of each feature of `dataset`, by descending information value.

    `binnings` has one item per feature, and defaults to the result of `choose_binnings`.
    """
    weights = np.ones(len(dataset.good)) if dataset.weights is None else dataset.weights
    weights = weights / weights.mean()
    binnings, sample = binnings or choose_binnings(dataset, spec), _sample_rows(dataset)
    periods = None if dataset.dates is None else _assign_periods(dataset.dates)
    characteristics, scores = [], np.full((len(dataset.features), len(sample)), np.nan)
    for index, (column, binning) in enumerate(zip(dataset.features, binnings, strict=True)):
        values = np.ascontiguousarray(dataset.values[:, index])
        bins = binning.assign_bins(values)
        characteristic, evidence = _describe_feature(binning, bins, dataset, weights, periods)
        characteristics.append(characteristic)
        if column.type == "number":
            is_ordinary = column.find_ordinary(values[sample])
            numbers, number_weights = values[sample][is_ordinary], weights[sample][is_ordinary]
            if number_weights.any():
                ranks = compute_weighted_placements(numbers, numbers, number_weights)
                scores[index, is_ordinary] = ranks
        else:
            scores[index] = evidence[bins[sample]]
    correlations = compute_pairwise_correlations(scores, weights[sample])
    np.fill_diagonal(correlations, 0)
    for characteristic, row in zip(characteristics, correlations.round(3), strict=True):
        characteristic["correlations"] = [
            Correlation(feature=dataset.features[other].name, correlation=float(row[other]))
            for other in np.argsort(-np.abs(row), kind="stable")[:_MAX_CORRELATIONS]
            if row[other]
        ]
    return sorted(characteristics, key=lambda item: -item["information_value"])


def choose_binnings(dataset: TrainingDataset, spec: DatasetSpec) -> list[Binning]:
    """Return the bins of each feature: those that `spec` declares, or else by frequency."""
    sample, groups = _sample_rows(dataset), dataset.get_groups()
    return [
        get_declared_binning(column, spec)
        or (
            _bin_numbers(column, values[sample], groups[sample])
            if column.type == "number"
            else _bin_categories(column, np.ascontiguousarray(values), groups)
        )
        for column, values in zip(dataset.features, dataset.values.T, strict=True)
    ]


def _sample_rows(dataset: TrainingDataset) -> IndexArray:
    sample_size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(dataset.features))
    return np.sort(np.random.default_rng(0).permutation(len(dataset.good))[:sample_size])


def _count_borrowers(bins: IndexArray, groups: IndexArray, bin_count: int) -> IndexArray:
    """Return the number of distinct `groups` in each bin, counting up to `_MIN_BORROWERS`."""
    counts = np.zeros(bin_count, np.intp)
    # Each pass picks one group per bin and discards its rows, which is faster than sorting.
    for _ in range(_MIN_BORROWERS):
        picked = np.full(bin_count, -1)
        picked[bins] = groups
        counts += picked >= 0
        is_remaining = groups != picked[bins]
        bins, groups = bins[is_remaining], groups[is_remaining]
    return counts


def _bin_numbers(column: Column, values: Vector, groups: IndexArray) -> Binning:
    """Return intervals with round edges near the deciles of the ordinary `values`."""
    is_ordinary = column.find_ordinary(values)
    edges = find_candidate_edges(values[is_ordinary])
    cells = edges.searchsorted(values[is_ordinary], side="right")
    counts = np.bincount(cells, minlength=len(edges) + 1)
    cuts = np.arange(len(edges))
    if len(counts) > _MAX_INTERVALS:
        capped_totals = cap_counts(counts.astype(np.float64), _MAX_INTERVALS).cumsum()
        targets = np.arange(1, _MAX_INTERVALS) / _MAX_INTERVALS * capped_totals[-1]
        cuts = np.unique(np.abs(capped_totals[:-1] - targets[:, None]).argmin(axis=1))
    # One cell per borrower, so that every interval has enough of them.
    _, first_rows = np.unique(groups[is_ordinary], return_index=True)
    totals = np.bincount(cells[first_rows], minlength=len(counts)).cumsum()
    min_count = max(_MIN_BORROWERS, _MIN_INTERVAL_FRACTION * totals[-1])
    kept_edges, previous_total = [], 0
    for cut in cuts:
        if min(totals[cut] - previous_total, totals[-1] - totals[cut]) >= min_count:
            kept_edges.append(float(edges[cut]))
            previous_total = int(totals[cut])
    return Binning(column, edges=kept_edges)


def _bin_categories(column: Column, values: Vector, groups: IndexArray) -> Binning:
    """Return one bin for each frequent category. The others share the "any other" bin."""
    is_present = ~np.isnan(values)
    codes = values[is_present].astype(np.intp)
    counts = np.bincount(codes, minlength=len(column.categories))
    borrower_counts = _count_borrowers(codes, groups[is_present], len(counts))
    listed = [code for code in list_named_codes(column) if borrower_counts[code] >= _MIN_BORROWERS]
    listed = sorted(listed, key=lambda code: -counts[code])[:_MAX_LISTED_CATEGORIES]
    return Binning(column, groups=[[code] for code in sorted(listed)])


def _describe_feature(
    binning: Binning,
    bins: IndexArray,
    dataset: TrainingDataset,
    weights: Vector,
    periods: _Periods | None,
) -> tuple[Characteristic, Vector]:
    """Return the analysis of one feature without correlations, and its weights of evidence."""
    bin_count = binning.bin_count
    totals = np.bincount(2 * bins + dataset.good, weights, 2 * bin_count).reshape(bin_count, 2)
    information_value, evidence = _compare_distributions(totals[:, 1], totals[:, 0])
    counts, bin_weights = np.bincount(bins, minlength=bin_count), totals.sum(axis=1)
    is_disclosed = _count_borrowers(bins, dataset.get_groups(), bin_count) >= _MIN_BORROWERS
    is_disclosed &= bin_weights > 0
    rows: list[CharacteristicBin] = [
        {
            **definition,
            "count": int(counts[index]),
            "share": _round_figure(bin_weights[index] / bin_weights.sum()),
            "bad_rate": _round_figure(totals[index, 0] / bin_weights[index])
            if is_disclosed[index]
            else None,
            "weight_of_evidence": _round_figure(evidence[index]) if is_disclosed[index] else None,
        }
        for index, definition in enumerate(binning.define_bins())
        if counts[index]
    ]
    characteristic = Characteristic(
        feature=binning.column.name,
        information_value=_round_figure(information_value),
        bins=rows,
        correlations=[],
        stability=_measure_stability(bins, dataset.good, weights, periods) if periods else None,
    )
    return characteristic, evidence


def _compare_distributions(first: Vector, second: Vector) -> tuple[float, Vector]:
    """Return Σ (p − q)·ln(p / q) and each ln(p / q), for the shares of `first` and `second`.

    For good and bad rows these are the information value and the weights of evidence, and for two
    populations the sum is the stability index.
    """
    if not (first.any() and second.any()):
        return 0.0, np.zeros(len(first))
    # Half a row keeps the logarithm finite where only one side has rows.
    smoothing = 0.5 * ((first == 0) != (second == 0))
    shares = (first + smoothing) / first.sum(), (second + smoothing) / second.sum()
    log_ratios = np.log(np.maximum(shares[0], 1e-300) / np.maximum(shares[1], 1e-300))
    return float((shares[0] - shares[1]) @ log_ratios), log_ratios


def _assign_periods(dates: NDArray[np.datetime64]) -> _Periods:
    """Group `dates` by month, quarter or year: the shortest that gives few enough periods."""
    is_dated = ~np.isnat(dates)
    months = dates[is_dated].astype("datetime64[M]").astype(np.intp) + 1970 * 12
    length = next((n for n in (1, 3) if len(np.unique(months // n)) <= _MAX_PERIODS), 12)
    starts, positions = np.unique(months // length * length, return_inverse=True)
    indices = np.full(len(dates), len(starts))
    indices[is_dated] = positions
    labels = [
        f"{year}" + {1: f"-{month + 1:02}", 3: f"-Q{month // 3 + 1}", 12: ""}[length]
        for year, month in (divmod(start, 12) for start in starts.tolist())
    ]
    return _Periods(labels, indices)


def _measure_stability(
    bins: IndexArray, good: NDArray[np.bool_], weights: Vector, periods: _Periods
) -> list[PeriodStability]:
    shape = len(periods.labels) + 1, int(bins.max()) + 1, 2
    cells = np.ravel_multi_index((periods.indices, bins, good.astype(np.intp)), shape)
    totals: Matrix = np.bincount(cells, weights, np.prod(shape)).reshape(shape)
    counts, overall = np.bincount(periods.indices), totals.sum(axis=(0, 2))
    return [
        PeriodStability(
            period=label,
            count=int(count),
            psi=_round_figure(_compare_distributions(table.sum(axis=1), overall)[0]),
            information_value=_round_figure(_compare_distributions(table[:, 1], table[:, 0])[0]),
        )
        for label, count, table in zip(periods.labels, counts, totals, strict=False)
        if count >= _MIN_PERIOD_ROWS
    ][-_MAX_PERIODS:]


def _round_figure(value: float) -> float:
    return round(float(value), _DECIMALS)
