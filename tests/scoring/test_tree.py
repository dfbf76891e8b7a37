from functools import cache

import numpy as np
import pytest

from loandesk.inputs.columns import UNSEEN_CATEGORY
from loandesk.scoring.tree.model import TreeEdge, TreeModel, TreeNode
from loandesk.scoring.tree.scorer import TreeScorer
from tests.learning.books import (
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
    load_starter,
)
from tests.learning.c45.rescoring import assert_reasons_match_rescoring

parametrize_presets = pytest.mark.parametrize("preset", ["credit", "classic"])


@cache
def fit_tree_with_applicants(preset):
    """Return features, model, scorer, and applicants with missing values and unseen categories."""
    dataset, _ = generate_lender_dataset(2500)
    model, _, scorer = fit_tree_model(dataset, preset=preset, confidence=0.4)
    rng = np.random.default_rng(1)
    applicants = generate_lender_dataset(500, seed=1)[0].values
    applicants[rng.random(applicants.shape) < 0.06] = np.nan
    applicants[rng.random(500) < 0.1, 4] = UNSEEN_CATEGORY
    return dataset.features, model, scorer, applicants


def make_split_node(feature, threshold, left_child, right_child, probability):
    edges = [
        TreeEdge(operator=operator, operand=threshold, child=child, cases=10)
        for operator, child in (("<=", left_child), (">", right_child))
    ]
    return TreeNode(probability=probability, cases=20, feature=feature, ways=edges)


def make_leaf(probability):
    return TreeNode(probability=probability, cases=10)


def find_reasons(nodes, *row):
    scorer = TreeScorer(
        TreeModel(nodes=nodes),
        [build_numeric_column("a", special=(-9.0,)), build_numeric_column("b")],
    )
    adverse = scorer.find_adverse_features(np.array([row], float), 0.99)
    pairs = zip(adverse.features[0].tolist(), adverse.directions[0].tolist(), strict=True)
    return [pair for pair in pairs if pair[0] >= 0]


@parametrize_presets
def test_scalar_and_vectorized_scores_are_identical(preset):
    _, _, scorer, applicants = fit_tree_with_applicants(preset)
    scalar_scores = [scorer.predict_probabilities(row[None])[0] for row in applicants]
    assert (
        scorer.predict_probabilities(np.tile(applicants, (140, 1))) == np.tile(scalar_scores, 140)
    ).all()
    assert scorer.predict_probabilities(applicants[:0]).shape == (0,)


@parametrize_presets
def test_path_matches_manual_traversal(preset):
    features, model, scorer, applicants = fit_tree_with_applicants(preset)
    weighted_path_count = 0
    for row, probability in zip(applicants, scorer.predict_probabilities(applicants), strict=True):
        node, steps = model.nodes[0], scorer.trace_path(row)
        assert steps[-1].probability == probability
        for step in steps:
            value, column = row[step.feature], features[step.feature]
            assert step.feature == node.feature
            if step.branches:
                weighted_path_count += 1
                assert step is steps[-1]
                assert sum(branch.weight for branch in step.branches) == pytest.approx(1)
                weighted_mean = sum(branch.weight * branch.probability for branch in step.branches)
                assert weighted_mean == pytest.approx(probability, abs=1e-11)
                break
            if step.operator == "is blank":
                assert np.isnan(value)
            elif step.operator == "==":
                assert step.operand == (
                    column.categories[int(value)] if column.categories else value
                )
            else:
                assert value not in column.special
                assert value <= step.operand if step.operator == "<=" else value > step.operand
            condition = (step.operator, step.operand)
            (edge,) = (edge for edge in node.ways if (edge.operator, edge.operand) == condition)
            assert step.cases == model.nodes[edge.child].cases
            node = model.nodes[edge.child]
            assert step.probability == pytest.approx(node.probability, abs=1e-12)
        else:
            assert node.feature is None
    assert 0 < weighted_path_count < len(applicants)


@parametrize_presets
def test_reasons_are_confirmed_by_rescoring(preset):
    features, _, scorer, applicants = fit_tree_with_applicants(preset)
    assert {-1, 0, 1} == set(scorer.find_adverse_features(applicants, 0.8).directions.ravel())
    assert_reasons_match_rescoring(scorer, features, applicants[:150])


@parametrize_presets
def test_reasons_are_independent_of_row_order(preset):
    features, model, _, applicants = fit_tree_with_applicants(preset)
    forward = TreeScorer(model, features).find_adverse_features(applicants, 0.9)
    backward = TreeScorer(model, features).find_adverse_features(applicants[::-1], 0.9)
    assert (forward.features == backward.features[::-1]).all()
    assert (forward.directions == backward.directions[::-1]).all()
    scorer = TreeScorer(model, features)
    for row, expected in zip(applicants[:50], forward.features, strict=False):
        assert (scorer.find_adverse_features(row[None], 0.9).features == expected).all()
    assert scorer.find_adverse_features(applicants[:0], 0.9).features.shape == (0, 4)


@parametrize_presets
def test_probability_is_constant_between_breakpoints(preset):
    _, _, scorer, applicants = fit_tree_with_applicants(preset)
    breakpoints = scorer.get_breakpoints(2)
    assert len(breakpoints) > 1
    for row in applicants[:20]:
        starts, ends = np.tile(row, (2, len(breakpoints) + 1, 1))
        starts[:, 2] = [-1e9, *np.nextafter(breakpoints, np.inf)]
        ends[:, 2] = [*breakpoints, 1e9]
        assert (scorer.predict_probabilities(starts) == scorer.predict_probabilities(ends)).all()


def test_textbook_path_splits_on_assets_then_savings():
    dataset, spec = load_starter("textbook")
    scorer = fit_tree_model(dataset, **spec.options.model_dump(exclude_unset=True))[2]
    steps = [
        (step.feature, step.operand, step.cases) for step in scorer.trace_path(dataset.values[2])
    ]
    assert steps == [(1, "medium", 4), (0, "high", 1)]
    assert scorer.baseline == 0.6
    assert scorer.find_adverse_features(dataset.values[2:3], 0.5).features.tolist() == [
        [0, 1, -1, -1]
    ]


def test_features_are_ranked_by_the_gain_of_a_single_change():
    nodes = [
        make_split_node(0, 5, 1, 4, 0.7),
        make_split_node(1, 5, 2, 3, 0.6),
        make_leaf(0.9),
        make_leaf(0.3),
        make_leaf(0.8),
    ]
    assert find_reasons(nodes, 1, 9) == [(1, -1), (0, 1)]
    assert find_reasons(nodes, np.nan, 9) == find_reasons(nodes, -9, 9) == [(1, -1), (0, 0)]
    assert find_reasons(nodes, 9, 1) == [(0, -1)]
    # The left subtree has a better leaf, but b = 9 does not reach it.
    assert find_reasons(nodes, 9, 9) == []


def test_feature_with_a_small_relative_gain_is_not_a_reason():
    nodes = [
        make_split_node(0, 5, 1, 4, 0.8),
        make_split_node(1, 5, 2, 3, 0.6),
        make_leaf(0.52),
        make_leaf(0.48),
        make_leaf(0.9),
    ]
    assert find_reasons(nodes, 1, 9) == [(0, 1)]


def test_reasons_fall_back_to_the_path_if_no_single_change_raises_the_score():
    nodes = [
        make_split_node(0, 5, 1, 2, 0.5),
        make_leaf(0.4),
        make_split_node(1, 5, 3, 4, 0.6),
        make_leaf(0.3),
        make_leaf(0.9),
    ]
    assert find_reasons(nodes, 1, 9) == find_reasons(nodes, 1, 1) == [(0, 1)]
    assert find_reasons(nodes, 9, 9) == []


def test_better_branch_of_a_special_code_is_not_a_reason():
    root = make_split_node(0, 5, 1, 1, 0.5)
    edges = (*root.ways, TreeEdge(operator="==", operand=-9.0, child=2, cases=10))
    nodes = [root.model_copy(update={"ways": edges}), make_leaf(0.3), make_leaf(0.9)]
    assert find_reasons(nodes, 1, 1) == []


@pytest.mark.parametrize(("value", "condition"), [(np.nan, ("is blank", None)), (-9, ("==", -9))])
def test_value_without_an_edge_continues_at_the_default_child(value, condition):
    nodes = [
        make_split_node(0, 5, 1, 2, 0.5).model_copy(update={"default_child": 2}),
        make_leaf(0.4),
        make_split_node(1, 5, 3, 4, 0.6),
        make_leaf(0.3),
        make_leaf(0.9),
    ]
    features = [build_numeric_column("a", special=(-9.0,)), build_numeric_column("b")]
    steps = TreeScorer(TreeModel(nodes=nodes), features).trace_path(np.array([value, 9.0]))
    assert [(step.operator, step.operand) for step in steps] == [condition, (">", 5)]
    assert steps[-1].probability == 0.9


def test_single_leaf_has_no_steps_or_reasons():
    scorer = TreeScorer(TreeModel(nodes=[make_leaf(0.25)]), [build_numeric_column("a")])
    assert scorer.predict_probabilities(np.zeros((20, 1))).tolist() == [0.25] * 20
    assert scorer.trace_path(np.zeros(1)) == []
    assert len(scorer.get_breakpoints(0)) == 0
    assert find_reasons([make_leaf(0.25)], 1, 1) == []


@parametrize_presets
def test_upper_bound_holds_for_any_single_feature_change(preset):
    _, _, scorer, applicants = fit_tree_with_applicants(preset)
    upper_bounds = [scorer.compute_upper_bounds(row) for row in applicants[:20]]
    assert np.min(upper_bounds) < 1
    for row, row_bounds in zip(applicants, upper_bounds, strict=False):
        for feature, upper_bound in enumerate(row_bounds):
            modified_rows = np.tile(row, (100, 1))
            modified_rows[:, feature] = applicants[:100, feature]
            assert scorer.predict_probabilities(modified_rows).max() <= upper_bound
