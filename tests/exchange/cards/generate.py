"""Write the points tables of optbinning and scorecardpy, and each library's own scores.

Run it with those two packages installed. The data are synthetic.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import scorecardpy
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression

DIRECTORY = Path(__file__).parent
APPLICANT_COUNT = 120
SPECIAL_CODES = [-9, -8]


def generate_book(row_count=3000):
    generator = np.random.default_rng(0)
    income = generator.lognormal(3.2, 0.5, row_count).round(1)
    debt = generator.uniform(0, 1, row_count).round(2)
    # Integers, because scorecardpy's scoring ignores special values in a float column.
    months = generator.integers(0, 60, row_count)
    effects = {
        "own": 0.9,
        "rent": -0.3,
        "with family": 0.8,
        "nhà trọ": -0.9,
        "firm's, shared": -0.3,
    }
    home = generator.choice(list(effects), row_count).astype(object)
    log_odds = 1.5 + 1.5 * (np.log(income) - 3.2) - 2.5 * debt + months / 40
    is_bad = generator.logistic(size=row_count) > log_odds + [effects[text] for text in home]
    income[generator.random(row_count) < 0.08] = np.nan
    home[generator.random(row_count) < 0.06] = np.nan
    months[generator.random(row_count) < 0.06] = -9
    months[generator.random(row_count) < 0.06] = -8
    features = {"income": income, "debt": debt, "months": months, "home": home}
    return pd.DataFrame(features).assign(home=pd.Series(home, dtype=object)), is_bad.astype(int)


def score_with_optbinning(features, is_bad):
    process = BinningProcess(
        list(features),
        categorical_variables=["home"],
        binning_fit_params={"months": {"special_codes": SPECIAL_CODES}},
    )
    card = Scorecard(
        process,
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    )
    card.fit(
        features, is_bad, metric_special="empirical", metric_missing="empirical", show_digits=6
    )
    card.table().to_csv(DIRECTORY / "optbinning.csv")
    card.table(style="detailed").to_csv(DIRECTORY / "optbinning-detailed.csv", index=False)
    return card.score(features)


def score_with_scorecardpy(features, is_bad):
    book = features.assign(bad=is_bad)
    bins = scorecardpy.woebin(book, "bad", special_values={"months": SPECIAL_CODES}, no_cores=1)
    evidence = scorecardpy.woebin_ply(features, bins, no_cores=1)
    regression = LogisticRegression().fit(evidence, is_bad)
    card = scorecardpy.scorecard(bins, regression, evidence.columns, odds0=1 / 50, pdo=20)
    pd.concat(card.values()).to_csv(DIRECTORY / "scorecardpy.csv", index=False)
    return scorecardpy.scorecard_ply(features, card)["score"]


if __name__ == "__main__":
    features, is_bad = generate_book()
    scored = features.assign(
        bad=is_bad,
        optbinning=score_with_optbinning(features, is_bad),
        scorecardpy=score_with_scorecardpy(features, is_bad),
    )
    scored.head(APPLICANT_COUNT).to_csv(DIRECTORY / "applicants.csv", index=False)
