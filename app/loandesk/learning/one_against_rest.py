"""One against the rest: a binary logistic fit for each value of the target."""

from loandesk.inputs.columns import TrainingDataset
from loandesk.learning.logistic.fit import fit_logistic
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.scoring.outcome_classes import OutcomeClass


def fit_outcome_classes(
    dataset: TrainingDataset, options: LogisticOptions
) -> tuple[OutcomeClass, ...]:
    """Return a model for each of `dataset.class_rows`, which must be set."""
    assert dataset.class_rows
    if options.shape == "scorecard":
        options = LogisticOptions(pairs=0, l2=options.l2)
    # Directions and caps concern good against bad. A middle class, such as late, has neither.
    features = [
        column.model_copy(update={"monotonic": None, "blank": "learned"})
        for column in dataset.features
    ]
    classes = list[OutcomeClass]()
    for value, is_member in dataset.class_rows.items():
        # Recorded loans follow the book's rows, and are only known to be good or bad.
        rows = slice(len(is_member))
        weights = None if dataset.weights is None else dataset.weights[rows]
        model, _ = fit_logistic(
            features, dataset.values[rows], is_member, options, lambda _: None, weights
        )
        is_good = bool(dataset.good[rows][is_member][0])
        # Score bands serve reasons, which a class does not have.
        model = model.model_copy(update={"bands": ()})
        classes.append(OutcomeClass(value=value, is_good=is_good, model=model))
    return tuple(classes)
