"""Compare Loandesk's models with scikit-learn, optbinning, LightGBM and EBM on the same folds.

    LOANDESK_TEST_DATA=DIRECTORY make bench-accuracy ARGS="--models logistic tree --books hmeq"

The directory holds the books, and books.json and bureau-books.json, which give each one's file and
spec.
"""

import argparse
import json
import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from optbinning import BinningProcess
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.columns import Matrix, TrainingDataset
from loandesk.inputs.limits import Limits
from loandesk.learning.constraints import resolve_constraints
from loandesk.learning.metrics import compute_calibration_slope
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER, TrainingSpec
from loandesk.learning.training import fit_model
from loandesk.scoring.kinds import create_scorer
from loandesk.scoring.scorer import Vector

FOLD_COUNT = 5
CATALOG_FILES = ("books.json", "bureau-books.json")
UNCONSTRAINED = {"column_defaults": {"monotonic": "none", "blank": "learned", "special": []}}
# The peers without constraints get the columns as the file has them, with nothing detected.
TEXTBOOK = {"options": {"shape": "linear"}}

# Fits the training rows, and returns the test rows' probabilities of good.
Learner = Callable[[TrainingDataset, TrainingSpec, Matrix], Vector]


def predict_with_loandesk(
    dataset: TrainingDataset, spec: TrainingSpec, test_values: Matrix
) -> Vector:
    resolved, model, _ = fit_model(dataset, spec, lambda _: None)
    selected_values = test_values[:, dataset.locate_features(resolved.features)]
    return create_scorer(model, resolved.features).predict_probabilities(selected_values)


def predict_with_scikit_learn(
    dataset: TrainingDataset, _spec: TrainingSpec, test_values: Matrix
) -> Vector:
    numeric_pipeline = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    )
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list_categorical_features(dataset)),
        remainder=numeric_pipeline,
    )
    return fit_and_predict(
        make_pipeline(columns, LogisticRegression(max_iter=1000)), dataset, test_values
    )


def predict_with_optbinning(
    dataset: TrainingDataset, _spec: TrainingSpec, test_values: Matrix
) -> Vector:
    names = [column.name for column in dataset.features]
    binning = BinningProcess(names, categorical_variables=list_categorical_features(dataset))
    return fit_and_predict(
        make_pipeline(binning, LogisticRegression(max_iter=1000)), dataset, test_values
    )


def predict_with_ebm(dataset: TrainingDataset, _spec: TrainingSpec, test_values: Matrix) -> Vector:
    classifier = ExplainableBoostingClassifier(outer_bags=2, n_jobs=1, random_state=0)
    return fit_and_predict(classifier, dataset, test_values)


def predict_with_lightgbm(
    dataset: TrainingDataset, spec: TrainingSpec, test_values: Matrix, *, is_monotonic: bool
) -> Vector:
    """Choose the leaf count on four inner folds with early stopping, and average its models."""
    parameters = {"objective": "binary", "learning_rate": 0.06, "num_threads": 1, "verbose": -1}
    if is_monotonic:
        features = resolve_constraints(dataset, spec).dataset.features
        signs = {"increasing": 1, "decreasing": -1, None: 0}
        parameters["monotone_constraints"] = [signs[column.monotonic] for column in features]
    frame, test_frame = build_frame(dataset, dataset.values), build_frame(dataset, test_values)
    results = [
        lightgbm.cv(
            parameters | {"num_leaves": leaf_count},
            lightgbm.Dataset(frame, dataset.good.astype(int)),
            num_boost_round=2000,
            folds=StratifiedKFold(4, shuffle=True, random_state=0).split(frame, dataset.good),
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
            return_cvbooster=True,
        )
        for leaf_count in (4, 12, 48)
    ]
    boosters = min(results, key=lambda result: result["valid binary_logloss-mean"][-1])["cvbooster"]
    return np.mean(boosters.predict(test_frame, num_iteration=boosters.best_iteration), axis=0)


@dataclass(frozen=True)
class Model:
    title: str
    learner: Learner
    # The keys added to each book's spec.
    spec_fields: dict


MODELS = {
    "logistic": Model("Loandesk logistic", predict_with_loandesk, {}),
    "unconstrained": Model(
        "Loandesk logistic, unconstrained", predict_with_loandesk, UNCONSTRAINED
    ),
    "scorecard": Model(
        "Loandesk scorecard", predict_with_loandesk, {"options": {"shape": "scorecard"}}
    ),
    "tree": Model("Loandesk tree", predict_with_loandesk, {"algorithm": "c45"}),
    "scikit-learn": Model("scikit-learn logistic", predict_with_scikit_learn, TEXTBOOK),
    "optbinning": Model("optbinning", predict_with_optbinning, TEXTBOOK),
    "lightgbm": Model(
        "LightGBM, tuned", partial(predict_with_lightgbm, is_monotonic=False), TEXTBOOK
    ),
    "lightgbm-monotonic": Model(
        "LightGBM, tuned, monotonic", partial(predict_with_lightgbm, is_monotonic=True), {}
    ),
    "ebm": Model("EBM", predict_with_ebm, TEXTBOOK),
}


def fit_and_predict(classifier, dataset: TrainingDataset, test_values: Matrix) -> Vector:
    classifier.fit(build_frame(dataset, dataset.values), dataset.good.astype(int))
    return classifier.predict_proba(build_frame(dataset, test_values))[:, 1]


def list_categorical_features(dataset: TrainingDataset) -> list[str]:
    return [column.name for column in dataset.features if column.type == "category"]


def build_frame(dataset: TrainingDataset, values: Matrix) -> pd.DataFrame:
    table = pd.DataFrame(values, columns=[column.name for column in dataset.features])
    for column in dataset.features:
        if column.type == "category":
            codes = table[column.name].fillna(-1).astype(int)
            table[column.name] = pd.Categorical.from_codes(codes, column.categories)
    return table


@dataclass(frozen=True)
class Result:
    auc: float
    slope: float | None


def cross_validate(model: Model, directory: Path, book: dict) -> Result:
    spec = TRAINING_SPEC_ADAPTER.validate_python(
        book["spec"] | {"algorithm": "logistic"} | model.spec_fields
    )
    _, dataset = load_dataset(directory / book["file"], spec, Limits())
    order = list(range(len(dataset.good)))
    random.Random(0).shuffle(order)
    fold_of_row = np.argsort(order) % FOLD_COUNT
    probabilities, aucs = np.empty(len(order)), []
    for fold in range(FOLD_COUNT):
        is_test = fold_of_row == fold
        training = replace(dataset, values=dataset.values[~is_test], good=dataset.good[~is_test])
        probabilities[is_test] = model.learner(training, spec, dataset.values[is_test])
        aucs.append(roc_auc_score(dataset.good[is_test], probabilities[is_test]))
    slope = compute_calibration_slope(probabilities, dataset.good, np.ones(len(order)))
    return Result(float(np.mean(aucs)), slope)


def read_catalog() -> tuple[Path, dict[str, dict]]:
    """Return the directory of the books, and each book's file and spec by name."""
    if not (directory_name := os.environ.get("LOANDESK_TEST_DATA")):
        sys.exit("Set LOANDESK_TEST_DATA to the directory that holds books.json and its books.")
    directory = Path(directory_name)
    return directory, {
        name: book
        for file_name in CATALOG_FILES
        if (directory / file_name).exists()
        for name, book in json.loads((directory / file_name).read_bytes()).items()
    }


def main() -> None:
    directory, books = read_catalog()
    parser = argparse.ArgumentParser(description="Print a table of mean AUC over five folds.")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--books", nargs="+", choices=books, default=list(books))
    arguments = parser.parse_args()

    headers = ["Model", *arguments.books, "Mean AUC", "Median calibration slope"]
    print("|", " | ".join(headers), "|\n" + "|---" * len(headers) + "|", flush=True)
    for model in (MODELS[name] for name in arguments.models):
        results = [cross_validate(model, directory, books[name]) for name in arguments.books]
        aucs = [result.auc for result in results]
        slopes = [result.slope for result in results if result.slope is not None]
        cells = [
            model.title,
            *(f"{auc:.4f}" for auc in (*aucs, np.mean(aucs))),
            f"{np.median(slopes):.2f}" if slopes else "",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
