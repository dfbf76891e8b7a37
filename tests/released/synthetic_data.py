"""Seeded training data, specs and policies for the released-database fixture."""

import csv
import io
import math
from datetime import date, timedelta

HOUSING_EFFECTS = {"Sở hữu": 0.8, "Thuê nhà": -0.6, 'Ở với "bố mẹ"': 0.0}
BASE_SPEC = {
    "target": "kết quả",
    "good": "Tốt",
    "id": "loan_id",
    "monitor": ["gender"],
    "columns": {
        "thu nhập": {"label": {"en": "income", "vi": "thu nhập hằng tháng"}},
        "bureau_score": {"special": [-9, -8], "changeable": False},
        "age": {"min": 0, "max": 120},
    },
    "exclude": ["applied_on"],
}
LOGISTIC_SPEC = BASE_SPEC | {"algorithm": "logistic"}
TREE_SPEC = BASE_SPEC | {"algorithm": "c45"}
SPECS = {
    "curves": LOGISTIC_SPEC,
    "monotonic": LOGISTIC_SPEC
    | {
        "options": {"pairs": 0},
        "date": "applied_on",
        "columns": BASE_SPEC["columns"] | {"debt_ratio": {"monotonic": "decreasing"}},
    },
    "linear": LOGISTIC_SPEC | {"options": {"shape": "linear"}},
    "descent": LOGISTIC_SPEC
    | {"options": {"shape": "linear", "solver": "gradient_descent"}, "validation": "none"},
    "credit-tree": TREE_SPEC,
    "classic-tree": TREE_SPEC | {"options": {"preset": "classic", "min_cases": 10}},
}
POLICY = {
    "threshold": 0.7,
    "refer_from": 0.55,
    "points": {"base": 500, "odds": 20, "double": 40},
    "rules": [
        {"field": "age", "operator": "<", "value": 21, "decision": "decline", "code": "under_age"}
        | {"text": {"en": "You must be 21.", "vi": "Bạn phải đủ 21 tuổi."}},
        {"field": "blocked", "operator": "==", "value": True, "decision": "decline", "code": "b.1"},
        {"field": "region", "operator": "in", "value": ["Đà Nẵng", "Huế"], "decision": "refer"}
        | {"code": "manual-region"},
        {"field": "exposure", "operator": ">=", "value": 1e30, "decision": "refer", "code": "max"},
    ],
}


def generate_applicant(rng):
    return {
        "thu nhập": round(rng.lognormvariate(16.5, 0.5), -5),
        "debt_ratio": None if rng.random() < 0.08 else round(rng.uniform(0.02, 0.9), 2),
        "bureau_score": rng.choice([-9, -8]) if rng.random() < 0.1 else rng.randint(400, 800),
        "age": rng.randint(19, 70),
        "housing": None if rng.random() < 0.05 else rng.choice(list(HOUSING_EFFECTS)),
        "gender": rng.choice(["Nam", "Nữ"]),
    }


def generate_rule_fields(rng):
    return {
        "blocked": rng.random() < 0.03,
        "region": rng.choices(["Hà Nội", "Cần Thơ", "Huế"], [10, 10, 1])[0],
        "exposure": rng.randint(0, 9),
    }


def sample_is_good(rng, applicant):
    """The log-odds have a step in `bureau_score` and a `debt_ratio` × `housing` interaction."""
    debt_ratio, score = applicant["debt_ratio"] or 0.6, applicant["bureau_score"]
    log_odds = (
        1.2 * (math.log(applicant["thu nhập"]) - 16.5)
        + (-0.5 if score < 0 else 2.2 if score >= 600 else -0.4)
        + HOUSING_EFFECTS.get(applicant["housing"], -0.3)
        + (debt_ratio - 0.45) * (-9 if applicant["housing"] == "Thuê nhà" else 1)
    )
    return rng.random() < 1 / (1 + math.exp(-log_odds))


def generate_training_csv(rng, id_prefix, row_count):
    rows = []
    for index in range(row_count):
        applicant = generate_applicant(rng)
        rows.append(
            {
                "loan_id": f"{id_prefix}-{index}",
                "applied_on": date(2024, 1, 1) + timedelta(days=index // 3),
                **applicant,
                "kết quả": "Tốt" if sample_is_good(rng, applicant) else "Xấu",
            }
        )
    return encode_csv(rows)


def encode_csv(rows):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().encode()


def generate_edge_cases():
    """Return a low-risk applicant, a high-risk one, and variants with one unusual value each."""
    low_risk = {"thu nhập": 30_000_000, "debt_ratio": 0.1, "bureau_score": 750, "age": 35}
    low_risk |= {"housing": "Sở hữu", "blocked": False, "region": "Hà Nội", "exposure": 7}
    high_risk = low_risk | {"thu nhập": 8e6, "debt_ratio": 0.7, "bureau_score": 560.0}
    overrides = [
        {"thu nhập": 1e30},
        {"exposure": 1e30},
        {"exposure": 5e16, "debt_ratio": 1e-7},
        {"exposure": -0.0, "debt_ratio": "0.25"},
        {"debt_ratio": None, "housing": None, "gender": None},
        {"bureau_score": -9, "gender": "Nữ"},
        {"bureau_score": 900, "housing": 'Ở với "bố mẹ"'},
        {"housing": "=1+1 <b>Ký túc xá</b> 🏠"},
        {"age": 19},
        {"blocked": True},
        {"blocked": None, "region": "Đà Nẵng"},
    ]
    return [low_risk, high_risk | {"housing": "Thuê nhà"}, *(low_risk | o for o in overrides)]
