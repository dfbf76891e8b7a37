"""Small synthetic loan books with a known data-generating process."""

import re
from functools import cache

import numpy as np

SPEC = {"algorithm": "logistic", "target": "status", "good": "repaid"}
# Training on LONG_BOOK with SLOW_SPEC takes long enough for a test to interrupt it.
LONG_BOOK = "income,status\n" + "1,repaid\n2,repaid\n1,defaulted\n3,defaulted\n" * 20_000
SLOW_SPEC = {
    **SPEC,
    "options": {"shape": "linear", "solver": "gradient_descent", "iterations": 100_000},
}
# For tests whose subject is not the learner: a linear fit without validation is quickest.
FAST_SPEC = {**SPEC, "options": {"shape": "linear"}, "validation": "none"}
APPLICANT = {"income": 30, "debt": 0.3, "home": "own"}


@cache
def generate_book(row_count=600, seed=0, extra_column=None):
    """Return CSV text in which repayment rises with income and home ownership, and falls with debt.

    `extra_column` names an additional column of noise.
    """
    generator = np.random.default_rng(seed)
    lines = ["loan_id,income,debt,home,sex,status" + (f",{extra_column}" if extra_column else "")]
    for index in range(row_count):
        income = round(generator.lognormal(3.2, 0.5), 1)
        debt = round(generator.uniform(0.01, 1), 2)
        home, sex = generator.choice(["own", "rent", "family"]), generator.choice(["F", "M"])
        log_odds = 2.4 + 1.5 * (np.log(income) - 3.2) - 3 * debt + 0.8 * (home == "own")
        status = "repaid" if generator.logistic() < log_odds else "defaulted"
        extra_cell = f",{generator.integers(1, 9)}" if extra_column else ""
        lines.append(f"L{index:05},{income},{debt},{home},{sex},{status}{extra_cell}")
    return "\n".join(lines)


def scale_incomes(book):
    """Return `book` with every income multiplied by 1,000."""
    return re.sub(r"(?m)^(L\d+,\d+)\.(\d)", r"\g<1>\g<2>00", book)
