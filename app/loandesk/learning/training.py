"""Fit a model by the algorithm of a training spec, and validate it on held-out rows."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from loandesk.inputs.columns import Matrix, TrainingDataset
from loandesk.learning.c45.fit import fit_tree
from loandesk.learning.constraints import resolve_constraints
from loandesk.learning.folds import MIN_CLASS_COUNT, plan_validation, select_training_rows
from loandesk.learning.input_warnings import find_duplicate_warnings, find_single_outcome_warnings
from loandesk.learning.logistic.fit import fit_logistic
from loandesk.learning.one_against_rest import fit_outcome_classes
from loandesk.learning.parallel import map_in_threads
from loandesk.learning.scorecard.fit import fit_scorecard
from loandesk.learning.spec import LogisticSpec, TrainingSpec
from loandesk.learning.turns import find_turn_warnings
from loandesk.learning.validation import HeldOutFold, evaluate_folds
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.schemas.validation import Validation
from loandesk.scoring.kinds import FittedModel, create_scorer
from loandesk.scoring.outcome_classes import OutcomeClass
from loandesk.scoring.ranking import Ranking
from loandesk.scoring.scorecard.rows import summarize_card
from loandesk.scoring.scorer import Scorer

# (features, values, good, options, progress, weights) -> (model, JSON summary). Each algorithm
# has its own type of options.
type Trainer = Callable[..., tuple[FittedModel, dict[str, Any]]]

TRAINERS: dict[str, Trainer] = {"logistic": fit_logistic, "c45": fit_tree}

_MAX_PLAUSIBLE_AUC = 0.98
# The fraction of progress assigned to the fits. Computing the metrics takes the remainder.
_FIT_PROGRESS_FRACTION = 0.95
_SCORING_BLOCK_ROWS = 10_000
# The sizes of `TrainingDataset.values` whose fits run concurrently.
_CONCURRENT_CELL_COUNTS = range(200_000, 5_000_000)


@dataclass(frozen=True)
class TrainingResult:
    """The model fitted on all rows, with its JSON summary and its held-out metrics."""

    # The training data, whose columns have the settings that the fit applied.
    dataset: TrainingDataset
    model: FittedModel
    summary: dict[str, Any]
    validation: Validation | None
    ranking: Ranking | None
    warnings: list[ApiWarning]
    # The duration of the fit on all rows, excluding validation.
    fit_seconds: float
    # True if the model predicts the same probability for every training row.
    constant: bool
    # Empty unless the spec is `multiclass`.
    classes: tuple[OutcomeClass, ...]


class _ProgressTracker:
    """Combines the progress of fits that may run concurrently. Fit 0 is the one on all rows."""

    def __init__(self, fit_count: int, progress: Callable[[float, str], None]) -> None:
        self._fractions = [0.0] * fit_count
        self._progress = progress
        self._stage = "fitting"
        self._lock = threading.Lock()

    def report_fraction(self, fit_index: int, fraction: float) -> None:
        with self._lock:
            self._fractions[fit_index] = fraction
            if fit_index and self._fractions[0] == 1:
                self._stage = "validating"
            self._progress(_FIT_PROGRESS_FRACTION * fmean(self._fractions), self._stage)


def train_model(
    dataset: TrainingDataset, spec: TrainingSpec, progress: Callable[[float, str], None]
) -> TrainingResult:
    """Fit a model on all rows of `dataset`, and one more for each validation fold.

    `progress` receives the completed fraction and the name of the current stage.
    """
    is_validated = spec.validation != "none"
    plan = plan_validation(dataset, spec.validation_start_date) if is_validated else None
    held_out_indices = plan.held_out_indices if plan else []
    tracker = _ProgressTracker(1 + len(held_out_indices), progress)

    def run_fit(index: int) -> TrainingResult | HeldOutFold | InvalidInput:
        report_progress = partial(tracker.report_fraction, index)
        if not index:
            return _fit_all_rows(dataset, spec, report_progress)
        try:
            return _fit_fold(dataset, spec, held_out_indices[index - 1], report_progress)
        except InvalidInput as error:
            return error

    # A small fit is bound by the GIL. A large one uses threads itself, and needs much memory.
    is_concurrent = dataset.values.size in _CONCURRENT_CELL_COUNTS
    # The limit applies to the process, so concurrent fits must not restore a higher one.
    with threadpool_limits(1):
        result, *fold_results = map_in_threads(
            run_fit, range(1 + len(held_out_indices)), dataset.values.size * is_concurrent
        )
    assert isinstance(result, TrainingResult)
    folds = [item for item in fold_results if isinstance(item, HeldOutFold)]
    errors = [item for item in fold_results if isinstance(item, InvalidInput)]

    validation, ranking, warnings = None, None, list(result.warnings)
    if errors:
        warnings.append(build_warning(Message("not_validated", cause=errors[0].message)))
    elif plan:
        progress(_FIT_PROGRESS_FRACTION, "measuring")
        validation, ranking = evaluate_folds(plan.method, folds, dataset.features)
        names = {column.name for column in result.dataset.features}
        validation["importance"] = [
            item for item in validation["importance"] if item["feature"] in names
        ]
        warnings += _build_validation_warnings(validation, has_dates=dataset.dates is not None)
    elif is_validated:
        warnings.append(build_warning(Message("too_small_to_validate", min_count=MIN_CLASS_COUNT)))
    progress(1.0, "trained")
    return replace(result, validation=validation, ranking=ranking, warnings=warnings)


def fit_model(
    dataset: TrainingDataset, spec: TrainingSpec, progress: Callable[[float], None]
) -> tuple[TrainingDataset, FittedModel, dict[str, Any]]:
    """Return `dataset` with its constraints resolved, the model fitted to it, and its summary.

    The inputs that a scorecard leaves out are not among the returned features.
    """
    progress(0.0)
    constrained = resolve_constraints(dataset, spec)
    if isinstance(spec, LogisticSpec) and spec.is_scorecard:
        fit = fit_scorecard(constrained.learner_dataset, spec, progress)
        selected = constrained.dataset.exclude_features(fit.exclusion_reasons)
        summary = {"shape": "scorecard", **summarize_card(fit.card, selected.features)}
        return selected, fit.card, summary
    data, trainer = constrained.learner_dataset, TRAINERS[spec.algorithm]
    model, summary = trainer(
        data.features, data.values, data.good, spec.options, progress, data.weights
    )
    return constrained.dataset, model, summary


def exclude_unselected_features(dataset: TrainingDataset, spec: TrainingSpec) -> TrainingDataset:
    """Return `dataset`, still unresolved, without the inputs that a scorecard would leave out."""
    if not (isinstance(spec, LogisticSpec) and spec.is_scorecard):
        return dataset
    fit = fit_scorecard(resolve_constraints(dataset, spec).learner_dataset, spec, lambda _: None)
    return dataset.exclude_features(fit.exclusion_reasons)


def _fit_all_rows(
    dataset: TrainingDataset, spec: TrainingSpec, progress: Callable[[float], None]
) -> TrainingResult:
    """Return the result for `dataset`, without validation."""
    start_time = time.perf_counter()
    resolved, model, summary = fit_model(dataset, spec, progress)
    classes: tuple[OutcomeClass, ...] = ()
    if isinstance(spec, LogisticSpec) and spec.multiclass:
        classes = fit_outcome_classes(resolved, spec.options)
        summary |= {"classes": [item.value for item in classes]}
    fit_seconds = time.perf_counter() - start_time
    constant = _is_constant(create_scorer(model, resolved.features), resolved.values)
    warnings = [build_warning(Message("constant_model"))] if constant else []
    warnings += _build_fit_warnings(resolved, model, summary)
    return TrainingResult(
        resolved, model, summary, None, None, warnings, fit_seconds, constant, classes
    )


def _fit_fold(
    dataset: TrainingDataset,
    spec: TrainingSpec,
    held_out_indices: NDArray[np.intp],
    progress: Callable[[float], None],
) -> HeldOutFold:
    """Fit a model without the rows `held_out_indices`, and return its scorer with those rows."""
    values, good = dataset.values, dataset.good
    groups, weights = dataset.get_groups(), dataset.weights
    is_training = select_training_rows(dataset, held_out_indices)
    subset = replace(
        dataset,
        values=values[is_training],
        good=good[is_training],
        dates=None,
        weights=None if weights is None else weights[is_training],
        groups=groups[is_training],
    )
    resolved, model, _ = fit_model(subset, spec, progress)
    scorer = create_scorer(model, resolved.features)
    return HeldOutFold(
        scorer,
        values[held_out_indices],
        good[held_out_indices],
        None if weights is None else weights[held_out_indices],
        groups[held_out_indices],
        dataset.locate_features(resolved.features) if spec.is_scorecard else None,
    )


def _is_constant(scorer: Scorer, values: Matrix) -> bool:
    # Scored in blocks, because the first block almost always has two distinct probabilities.
    first_probability = scorer.predict_probabilities(values[:1])
    starts = range(0, len(values), _SCORING_BLOCK_ROWS)
    blocks = (values[start : start + _SCORING_BLOCK_ROWS] for start in starts)
    return all((scorer.predict_probabilities(block) == first_probability).all() for block in blocks)


def _build_fit_warnings(
    dataset: TrainingDataset, model: FittedModel, summary: dict[str, Any]
) -> list[ApiWarning]:
    has_converged = summary.get("converged", True)
    return [
        *([] if has_converged else [build_warning(Message("fit_not_converged"))]),
        *find_turn_warnings(dataset, create_scorer(model, dataset.features)),
        *find_duplicate_warnings(dataset),
        *find_single_outcome_warnings(dataset),
    ]


def _build_validation_warnings(validation: Validation, *, has_dates: bool) -> list[ApiWarning]:
    warnings = []
    if validation["auc"] > _MAX_PLAUSIBLE_AUC:
        feature = validation["importance"][0]["feature"]
        message = Message("likely_leak", auc=validation["auc"], feature=feature)
        warnings.append(build_warning(message, feature))
    if has_dates and validation["method"] != "latest":
        warnings.append(build_warning(Message("not_validated_by_date", min_count=MIN_CLASS_COUNT)))
    return warnings
