import json
import sys

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from loandesk.learning.c45 import serialization
from loandesk.learning.c45.classic_candidates import _find_segment_minima
from loandesk.learning.c45.criteria import find_best_index
from loandesk.problems import InvalidInput
from loandesk.scoring.tree.model import TreeModel
from loandesk.scoring.tree.scorer import TreeScorer
from tests.learning.books import (
    build_categorical_column,
    build_dataset,
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
    generate_random_dataset,
    load_public_dataset,
    load_starter,
)
from tests.learning.c45.reference_c45 import ReferenceC45


def list_splits(model, features):
    return [
        None
        if node.feature is None
        else [
            features[node.feature].name,
            node.ways[0].operand if node.ways[0].operator == "<=" else None,
        ]
        for node in model.nodes
    ]


def fit_textbook_summary():
    dataset, spec = load_starter("textbook")
    return fit_tree_model(dataset, **spec.options.model_dump(exclude_unset=True))[1]


@pytest.mark.parametrize("name", ["german", "crx", "taiwan"])
def test_tree_matches_weka_j48(public_books_directory, name):
    weka = json.loads((public_books_directory / "j48" / f"{name}.json").read_bytes())
    dataset = load_public_dataset(public_books_directory, name, preset="classic")
    model, summary, scorer = fit_tree_model(dataset, preset="classic")
    assert list_splits(model, dataset.features) == weka["tests"]
    assert (summary["leaves"], summary["nodes"]) == (weka["leaves"], weka["nodes"])
    assert scorer.predict_probabilities(dataset.values[:1000]) == pytest.approx(
        weka["probabilities"], abs=1e-9
    )


@pytest.mark.parametrize("seed", range(60))
def test_tree_matches_reference_implementation(seed):
    dataset = generate_random_dataset(seed)
    min_cases, confidence = [(2, 0.25), (1, 0.5), (2, None), (4, 0.05), (1, 0.25)][seed % 5]
    pruning = {"confidence": confidence} if confidence else {"prune": False}
    model, _, scorer = fit_tree_model(dataset, preset="classic", min_cases=min_cases, **pruning)
    reference = ReferenceC45(dataset, min_cases, confidence)
    assert list_splits(model, dataset.features) == reference.list_splits(reference.root)
    expected = [reference.predict_probability(reference.root, row) for row in reference.rows]
    assert scorer.predict_probabilities(dataset.values) == pytest.approx(expected, abs=1e-9)


def test_chained_ties_match_sequential_scan():
    decreases = 1 + np.random.default_rng(0).normal(0.2, 0.5, (200, 30)).cumsum(axis=1) * 1e-6
    best = _find_segment_minima(
        (2 - decreases).ravel(), np.full(200, 30), np.full(200, 2), np.full(200, 1e-6)
    )
    assert (best % 30).tolist() == [find_best_index(segment) for segment in decreases.tolist()]


def test_candidate_statistics_match_textbook_table():
    root, medium = (node for node in fit_textbook_summary()["tree"] if node["feature"])
    assert medium["test"] == 'assets == "medium"'
    assert (round(root["entropy"], 4), round(medium["entropy"], 4)) == (0.9544, 0.8113)

    def tabulate_candidates(node):
        return {
            (candidate["feature"], candidate["threshold"]): (
                *(round(candidate[statistic], 4) for statistic in ("gain", "split_info", "ratio")),
                candidate["chosen"],
            )
            for candidate in node["candidates"]
        }

    assert tabulate_candidates(root) == {
        ("savings", None): (0.3601, 1.5613, 0.2306, False),
        ("assets", None): (0.5488, 1.5, 0.3659, True),
        ("income", 25): (0.1589, 0.9544, 0.1665, False),
        ("income", 50): (0.3476, 0.9544, 0.3642, False),
        ("income", 75): (0.0924, 0.5436, 0.1699, False),
    }
    assert tabulate_candidates(medium)["savings", None] == (0.8113, 1.5, 0.5409, True)
    assert tabulate_candidates(medium)["income", 25] == (0.8113, 0.8113, 1.0, False)
    corrected = {
        candidate["threshold"]: candidate["corrected_ratio"] for candidate in medium["candidates"]
    }
    assert round(corrected[25], 4) == 0.5116


def test_textbook_tree_has_five_rules():
    assert {rule["when"]: rule["probability"] for rule in fit_textbook_summary()["rules"]} == {
        'assets == "high"': 3 / 4,
        'assets == "low"': 1 / 4,
        'assets == "medium" and savings == "high"': 1 / 3,
        'assets == "medium" and savings == "low"': 2 / 3,
        'assets == "medium" and savings == "medium"': 3 / 4,
    }


def test_default_options_keep_only_the_textbook_root_split():
    assert fit_tree_model(load_starter("textbook")[0], preset="classic")[1]["leaves"] == 3


@pytest.mark.parametrize(
    ("criterion", "sklearn_criterion"), [("gain", "entropy"), ("gini", "gini")]
)
@pytest.mark.parametrize("seed", range(8))
def test_gain_and_gini_root_split_matches_scikit_learn(criterion, sklearn_criterion, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(40, size=(300, 4))
    good = values.sum(axis=1) + rng.normal(0, 15, 300) > 78
    dataset = build_dataset([build_numeric_column(name) for name in "abcd"], values.T, good)
    model, _, _ = fit_tree_model(
        dataset, preset="classic", criterion=criterion, min_cases=20, prune=False
    )
    stump = DecisionTreeClassifier(criterion=sklearn_criterion, max_depth=1, min_samples_leaf=20)
    sklearn_tree = stump.fit(values, good).tree_
    assert model.nodes[0].feature == sklearn_tree.feature[0]
    assert model.nodes[0].ways[0].cases == sklearn_tree.n_node_samples[1]


def test_special_code_is_treated_as_missing():
    dataset, _ = generate_lender_dataset(600)
    columns = np.where(dataset.values == -9, np.nan, dataset.values).T
    dataset_with_missing = build_dataset(dataset.features, columns, dataset.good)
    model, _, scorer = fit_tree_model(dataset, preset="classic", prune=False)
    assert any(node.feature == 1 for node in model.nodes)
    assert model == fit_tree_model(dataset_with_missing, preset="classic", prune=False)[0]
    assert (
        scorer.predict_probabilities(dataset.values)
        == scorer.predict_probabilities(dataset_with_missing.values)
    ).all()


def test_depth_may_exceed_the_recursion_limit():
    blocks = np.arange(sys.getrecursionlimit() + 100).repeat(25)
    dataset = build_dataset([build_numeric_column("x")], [blocks], blocks % 2 == 0)
    model, summary, _ = fit_tree_model(dataset, preset="classic", criterion="gain")
    scorer = TreeScorer(TreeModel.model_validate_json(model.model_dump_json()), dataset.features)
    depth = max(len(scorer.trace_path(dataset.values[row])) for row in (0, -1))
    assert depth > sys.getrecursionlimit()
    assert (scorer.predict_probabilities(dataset.values) == dataset.good).all()
    assert scorer.find_adverse_features(dataset.values[-1:], 0.5).features[0, 0] == 0
    assert len(json.loads(json.dumps(summary))["rules"]) == blocks[-1] + 1


def test_tree_above_node_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(serialization, "_MAX_NODES", 50)
    codes = np.arange(60).repeat(5)
    with pytest.raises(InvalidInput) as raised:
        fit_tree_model(
            build_dataset([build_categorical_column("c", 60)], [codes], codes % 2), preset="classic"
        )
    [error] = raised.value.errors
    assert (error.field, error.code) == ("options", "tree_too_large")
    assert error.parameters == {"node_count": 61, "max_node_count": 50}
