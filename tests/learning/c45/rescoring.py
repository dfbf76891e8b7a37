"""Exhaustive single-feature changes, as the reference for a tree's constraints and reasons."""

import numpy as np


def list_ordinary_values(scorer, features, feature):
    """Return every category code, or ascending numbers on both sides of every threshold."""
    if features[feature].type == "category":
        return np.arange(float(len(features[feature].categories)))
    breakpoints = scorer.get_breakpoints(feature)
    return np.unique([-1e12, *breakpoints, *np.nextafter(breakpoints, np.inf), 1e12])


def score_replacements(scorer, applicants, feature, values):
    """Return the (applicants, values) probabilities with `feature` set to each of `values`."""
    modified_rows = applicants.repeat(len(values), axis=0)
    modified_rows[:, feature] = np.tile(values, len(applicants))
    return scorer.predict_probabilities(modified_rows).reshape(len(applicants), len(values))


def assert_reasons_match_rescoring(scorer, features, applicants):
    adverse = scorer.find_adverse_features(applicants, 1.0)
    probabilities = scorer.predict_probabilities(applicants)
    # By direction, then (applicants, features). Direction 0 allows any ordinary value.
    gains = {direction: np.zeros(applicants.shape) for direction in (-1, 0, 1)}
    for feature in range(len(features)):
        values = list_ordinary_values(scorer, features, feature)
        changes = score_replacements(scorer, applicants, feature, values) - probabilities[:, None]
        signs = np.sign(values - applicants[:, [feature]])
        for direction, table in gains.items():
            is_allowed = (signs == direction) | (direction == 0)
            table[:, feature] = (changes * is_allowed).max(axis=1, initial=0)

    for index, row in enumerate(applicants):
        reasons = zip(adverse.features[index], adverse.directions[index], strict=True)
        reasons = [(feature, direction) for feature, direction in reasons if feature >= 0]
        assert len(dict(reasons)) == len(reasons)
        max_gain = gains[0][index].max()
        if max_gain > 1e-9:
            assert gains[0][index, reasons[0][0]] > max_gain - 1e-9
        for feature, direction in reasons:
            column, value = features[feature], row[feature]
            is_ordinary_number = not (
                column.type == "category" or np.isnan(value) or value in column.special
            )
            assert (direction != 0) == is_ordinary_number
            if direction and column.monotonic:
                assert direction == (1 if column.monotonic == "increasing" else -1)
            if max_gain > 1e-9:
                gain = gains[direction][index, feature]
                assert gain > max(0, gains[0][index, feature] - 1e-9)
            elif direction > 0:
                assert value <= scorer.get_breakpoints(feature).max()
            elif direction < 0:
                assert value > scorer.get_breakpoints(feature).min()
