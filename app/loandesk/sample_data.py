"""A synthetic loan book. No row describes a real person."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

type _Array = NDArray[Any]

NEVER_LATE_CODE = -9

SAMPLE_SPEC: dict[str, Any] = {
    "algorithm": "logistic",
    "target": "outcome",
    "good": "good",
    "id": "loan_id",
    "date": "applied_on",
    "monitor": ["sex", "age"],
    "columns": {
        "income": {"min": 0, "label": {"en": "Monthly income", "vi": "Thu nhập hằng tháng"}},
        "months_since_late": {"special": [NEVER_LATE_CODE], "changeable": False},
    },
}

_ID_PREFIX = "SAMPLE-"
_SNIFFED_BYTES = 4096
_ROWS_PER_BLOCK = 50_000
_START_DATE = np.datetime64("2023-01-01")
_DAY_COUNT = 730
_LOG_INCOME_STD = 0.5

# Per level: its probability, and its additive effect on the log odds of a bad loan.
_CATEGORIES = {
    "purpose": {
        "car": (0.24, -0.15),
        "home improvement": (0.18, -0.2),
        "debt consolidation": (0.3, 0.2),
        "education": (0.08, 0.0),
        "medical": (0.07, 0.15),
        "small business": (0.06, 0.6),
        "other": (0.07, 0.1),
    },
    "housing": {"rent": (0.42, 0.2), "mortgage": (0.36, -0.1), "own": (0.22, -0.25)},
    "employment": {
        "salaried": (0.62, -0.1),
        "public sector": (0.14, -0.4),
        "self-employed": (0.16, 0.3),
        "temporary": (0.08, 0.6),
    },
    "channel": {"branch": (0.35, -0.1), "online": (0.5, 0.0), "broker": (0.15, 0.35)},
    "region": dict.fromkeys(("north", "south", "east", "west", "centre"), (0.2, 0.0)),
    "existing_customer": {"yes": (0.4, -0.3), "no": (0.6, 0.1)},
}


def write_sample(output: TextIO, rows: int, seed: int = 0, drift: float = 0.0) -> None:
    """Write `rows` loans to `output` as CSV. Different values of `seed` share no `loan_id`.

    `drift` simulates a downturn: log income falls by `drift` standard deviations, the other
    features are unchanged, and the bad rate rises beyond what the features predict.
    """
    rng = np.random.default_rng(seed)
    for start in range(0, max(rows, 1), _ROWS_PER_BLOCK):
        indices = np.arange(start, min(start + _ROWS_PER_BLOCK, rows))
        loans = _generate_loans(rng, len(indices), drift)
        day_offsets = (indices * _DAY_COUNT // max(rows, 1)).astype("timedelta64[D]")
        loans = {"applied_on": _START_DATE + day_offsets, **loans}
        if not start:
            output.write(",".join(["loan_id", *loans]) + "\n")
        ids = [f"{_ID_PREFIX}{seed}-{index + 1:07d}" for index in indices.tolist()]
        lines = map(",".join, zip(ids, *map(_format_values, loans.values()), strict=True))
        output.write("\n".join([*lines, ""]))


def is_sample_file(path: Path) -> bool:
    """Return whether `path` holds a book from `write_sample`, or `SAMPLE_SPEC`."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if start.partition(b"\n")[2].startswith(_ID_PREFIX.encode()):
        return True
    try:
        return bool(json.loads(start) == SAMPLE_SPEC)
    except ValueError:
        return False


def _format_values(cells: _Array) -> list[str]:
    distinct, indices = np.unique(cells, return_inverse=True)
    if cells.dtype.kind == "f":
        texts = ["" if np.isnan(number) else f"{number:.10g}" for number in distinct.tolist()]
    else:
        texts = distinct.astype(str).tolist()
    formatted: list[str] = np.array(texts, dtype=object)[indices].tolist()
    return formatted


def _generate_loans(rng: np.random.Generator, row_count: int, drift: float) -> dict[str, _Array]:
    age = np.minimum(19 + rng.gamma(3.2, 6.5, row_count), 79) // 1
    numbers = _generate_numeric_features(rng, age, drift)
    log_odds = _compute_log_odds(numbers) + 0.5 * drift
    categories = {}
    for name, levels in _CATEGORIES.items():
        shares, effects = np.array(list(levels.values())).T
        level_indices = rng.choice(len(levels), row_count, p=shares)
        categories[name] = np.array(list(levels))[level_indices]
        log_odds += effects[level_indices]
    bad = rng.logistic(size=row_count) < log_odds
    return {
        **numbers,
        **categories,
        "sex": np.where(rng.random(row_count) < 0.48, "female", "male"),
        "age": age,
        "outcome": np.where(bad, "bad", "good"),
    }


def _generate_numeric_features(
    rng: np.random.Generator, age: _Array, drift: float
) -> dict[str, _Array]:
    row_count = len(age)
    # Two latent factors, which correlate the features as in real data.
    wealth, reliability = rng.standard_normal((2, row_count))

    def draw_noise(std: float) -> _Array:
        return rng.normal(0, std, row_count)

    def mask_randomly(cells: _Array, probability: _Array | float) -> _Array:
        return np.where(rng.random(row_count) < probability, np.nan, cells)

    adult_years = age - 18
    late_counts = rng.poisson(np.exp(-1.2 - 0.7 * reliability))
    bureau_score = (680 + 50 * reliability + 10 * wealth + draw_noise(40)).clip(300, 850).round()
    return {
        "income": np.round(3200 * np.exp(_LOG_INCOME_STD * (wealth - drift)), -1),
        "loan_amount": np.round(500 + 8000 * np.exp(0.3 * wealth + draw_noise(0.6)), -2),
        "term_months": rng.choice([12, 24, 36, 48, 60], row_count, p=[0.1, 0.2, 0.35, 0.15, 0.2]),
        "savings": mask_randomly(
            np.round(2500 * np.exp(0.6 * wealth + 0.4 * reliability + draw_noise(1)), -1), 0.1
        ),
        "debt_to_income": rng.beta(2.2, 6, row_count).round(2),
        "years_employed": mask_randomly((adult_years * rng.beta(1.2, 3, row_count)).round(1), 0.06),
        "years_at_address": (adult_years * rng.beta(1, 3, row_count)).round(),
        "bureau_score": mask_randomly(bureau_score, np.where(adult_years < 7, 0.25, 0.03)),
        "credit_history_months": (12 * adult_years * rng.beta(4, 3, row_count)).round(),
        "open_accounts": rng.poisson(np.exp(1.4 + 0.2 * wealth)),
        "card_utilisation": (1 / (1 + np.exp(0.5 + 0.7 * reliability + draw_noise(1)))).round(2),
        "late_payments": late_counts,
        "months_since_late": np.where(
            late_counts > 0, rng.integers(1, 37, row_count), NEVER_LATE_CODE
        ),
        "recent_enquiries": rng.poisson(np.exp(-0.1 - 0.3 * reliability)),
    }


def _compute_log_odds(loan: Mapping[str, _Array]) -> _Array:
    """Return the log odds of a bad outcome per loan. Missing values have their own effect."""
    is_overextended = (loan["card_utilisation"] > 0.6) & (loan["debt_to_income"] > 0.35)
    log_odds: _Array = (
        -1.4
        - 0.55 * np.log1p(loan["income"] / 100)
        + 0.4 * np.log(loan["loan_amount"] / 8000)
        + 0.012 * (loan["term_months"] - 36)
        + np.nan_to_num(-0.15 * np.log((loan["savings"] + 100) / 2500), nan=0.3)
        + 4 * np.maximum(loan["debt_to_income"] - 0.25, 0)
        + np.nan_to_num(0.6 * np.exp(-loan["years_employed"] / 2), nan=0.8)
        + np.nan_to_num((680 - loan["bureau_score"]) / 110, nan=0.6)
        + 0.6 * loan["card_utilisation"] ** 2
        + np.where(loan["late_payments"] > 0, 0.8 - loan["months_since_late"] / 50, 0)
        + 0.12 * loan["recent_enquiries"]
        + 1.0 * is_overextended
    )
    return log_odds
