"""Selection of the rows to hold out for validation. No split divides a group of related rows."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import TrainingDataset
from loandesk.inputs.row_hashes import hash_rows
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.validation import ValidationMethod

FOLD_COUNT = 5
# With fewer held-out rows of either class, sampling error dominates the metrics.
MIN_CLASS_COUNT = 20
# At or above both sizes, a single holdout set is as precise as five folds, and faster.
_MIN_HOLDOUT_ROWS = 50_000
_MIN_HOLDOUT_CLASS_COUNT = 2_500


@dataclass(frozen=True)
class ValidationPlan:
    method: ValidationMethod
    # One array of row indices per fit, in a seeded random order.
    held_out_indices: list[NDArray[np.intp]]


def plan_validation(
    dataset: TrainingDataset, start_date: date | None = None
) -> ValidationPlan | None:
    """Return the rows to hold out, or None if a class has too few rows.

    An out-of-time split is preferred if both of its parts have enough rows of each class. With
    `start_date` it is required: raise `InvalidInput` if they do not.
    """
    if start_date:
        return _plan_from_date(dataset, start_date)
    if _count_minority_class(dataset.good) < MIN_CLASS_COUNT:
        return None
    if dataset.dates is not None and (
        plan := _plan_out_of_time(dataset, _select_latest_rows(dataset.dates))
    ):
        return plan
    permutation = _shuffle_by_content(dataset)
    fold_indices = _assign_folds(dataset, permutation)
    folds = [permutation[fold_indices == index] for index in range(FOLD_COUNT)]
    if not all(_count_minority_class(dataset.good[indices]) for indices in folds):
        # The rows of one class belong to fewer groups than there are folds.
        return None
    if (
        len(permutation) >= _MIN_HOLDOUT_ROWS
        and _count_minority_class(dataset.good) >= _MIN_HOLDOUT_CLASS_COUNT
    ):
        return ValidationPlan("holdout", folds[:1])
    return ValidationPlan("folds", folds)


def select_training_rows(
    dataset: TrainingDataset, held_out_indices: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Return a mask of the rows that are neither held out nor in a group with a held-out row."""
    groups = dataset.get_groups()
    return ~np.isin(groups, groups[held_out_indices])


def _plan_from_date(dataset: TrainingDataset, start_date: date) -> ValidationPlan:
    if dataset.dates is None:
        raise InvalidInput.for_field("validation", Message("validation_date_with_outcomes"))
    is_held_out = dataset.dates >= np.datetime64(start_date)
    if plan := _plan_out_of_time(dataset, is_held_out):
        return plan
    message = Message(
        "validation_date_too_few_rows",
        date=start_date.isoformat(),
        min_count=MIN_CLASS_COUNT,
        earlier_count=int(select_training_rows(dataset, np.flatnonzero(is_held_out)).sum()),
        later_count=int(is_held_out.sum()),
    )
    raise InvalidInput.for_field("validation", message)


def _plan_out_of_time(
    dataset: TrainingDataset, is_held_out: NDArray[np.bool_]
) -> ValidationPlan | None:
    is_training = select_training_rows(dataset, np.flatnonzero(is_held_out))
    for mask in (is_held_out, is_training):
        if _count_minority_class(dataset.good[mask]) < MIN_CLASS_COUNT:
            return None
    permutation = _shuffle_by_content(dataset)
    return ValidationPlan("latest", [permutation[is_held_out[permutation]]])


def _assign_folds(dataset: TrainingDataset, permutation: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the fold index of each row in `permutation`."""
    _, first_positions, labels, sizes = np.unique(
        dataset.get_groups()[permutation],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    good_shares = np.bincount(labels, dataset.good[permutation]) / sizes
    # Round-robin assignment of the groups sorted by class and size stratifies the folds.
    fold_indices = np.empty(len(sizes), np.intp)
    fold_indices[np.lexsort((first_positions, sizes, good_shares))] = (
        np.arange(len(sizes)) % FOLD_COUNT
    )
    return fold_indices[labels]


def _count_minority_class(good: NDArray[np.bool_]) -> int:
    return min(int(good.sum()), int((~good).sum()))


def _select_latest_rows(dates: NDArray[np.datetime64]) -> NDArray[np.bool_]:
    """Return a mask of about the latest 20% of `dates`, without splitting a date. NaT is False."""
    distinct_dates, counts = np.unique(dates[~np.isnat(dates)], return_counts=True)
    if len(distinct_dates) < 2:
        return np.zeros(len(dates), np.bool_)
    later_counts = counts.sum() - counts.cumsum()[:-1]
    is_latest: NDArray[np.bool_] = (
        dates > distinct_dates[np.abs(later_counts - counts.sum() / FOLD_COUNT).argmin()]
    )
    return is_latest


def _shuffle_by_content(dataset: TrainingDataset) -> NDArray[np.intp]:
    """Return a permutation of the row indices that is independent of the file's row order."""
    row_hashes = hash_rows(dataset.features, dataset.values) + dataset.good.astype(np.uint64)
    # Rows that are identical by chance sort together. Without the permutation, round-robin
    # assignment would replicate them in every fold and bias the metrics upward.
    return np.random.default_rng(0).permutation(row_hashes.argsort())
