"""The entry point for fitting a logistic model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning.logistic.blanks import apply_blank_treatment
from loandesk.learning.logistic.features import extract_features
from loandesk.learning.logistic.linear import fit_linear
from loandesk.learning.logistic.marginal_effects import move_marginal_effects
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.learning.logistic.result import FitResult
from loandesk.learning.logistic.score_bands import compute_score_bands
from loandesk.learning.logistic.spline_model import fit_spline_model
from loandesk.learning.logistic.summary import summarize_linear_model, summarize_spline_model
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.additive.model import LogisticModel


def fit_logistic(
    features: Sequence[Column],
    values: Matrix,
    good: NDArray[np.bool_],
    options: LogisticOptions,
    progress: Callable[[float], None],
    weights: FloatArray | None = None,
) -> tuple[LogisticModel, dict[str, Any]]:
    """Return the model fitted to `values` (n, features) and `good` (n,), and its JSON summary.

    `progress` receives the completed fraction, from 0 to 1. `weights` (n,) are non-negative
    sampling weights.
    """
    if weights is None:
        weights = np.ones(len(good))
    else:
        is_included = weights > 0
        values, good, weights = values[is_included], good[is_included], weights[is_included]
        if options.shape == "curves":
            weights = normalize_weights(weights, good)
    model, losses, converged = fit_terms(features, values, good, options, progress, weights)
    model = model.model_copy(
        update={"bands": compute_score_bands(model, features, values, weights)}
    )
    progress(1.0)
    summarize_model = (
        summarize_linear_model if options.shape == "linear" else summarize_spline_model
    )
    summary = summarize_model(model, features) | {"loss": losses}
    return model, summary if converged is None else summary | {"converged": converged}


def fit_terms(
    features: Sequence[Column],
    values: Matrix,
    good: NDArray[np.bool_],
    options: LogisticOptions,
    progress: Callable[[float], None],
    weights: FloatArray,
) -> FitResult:
    """Return the fit of `fit_logistic` without score bands. `weights` are positive and final."""
    fit_model = fit_linear if options.shape == "linear" else fit_spline_model
    try:
        # BLAS threads busy-wait, which is very slow when the server uses the same cores.
        with threadpool_limits(1):
            feature_data = extract_features(features, values, weights)
            result = fit_model(feature_data, 2.0 * good - 1, options, progress)
    except np.linalg.LinAlgError as error:
        raise InvalidInput.for_field(
            "options.l2", Message("hessian_not_positive_definite")
        ) from error
    terms = tuple(map(apply_blank_treatment, result.model.terms, feature_data, strict=True))
    model = move_marginal_effects(result.model.model_copy(update={"terms": terms}), feature_data)
    return result._replace(model=model)


def normalize_weights(weights: FloatArray, good: NDArray[np.bool_]) -> FloatArray:
    """Scale `weights` so that the intercept's Hessian equals the variance of its gradient.

    Penalties, jumps and interactions are chosen by evidence, which a weight's unit must not change.
    """
    weights = weights / weights.max()
    squared_residuals = (good - np.average(good, weights=weights)) ** 2
    gradient_variance = float(weights**2 @ squared_residuals)
    if not gradient_variance:
        return weights
    return weights * (float(weights @ squared_residuals) / gradient_variance)
