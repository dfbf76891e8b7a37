"""What training would make of a book and a spec, without a version. Imported only by workers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from loandesk.ingest.archive import unpack_chunks
from loandesk.ingest.dataset import build_dataset, load_dataset
from loandesk.ingest.leakage import detect_leakage
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import TrainingDataset
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.characteristics import analyze_characteristics, choose_binnings
from loandesk.learning.constraints import exclude_contradicted_features, resolve_constraints
from loandesk.learning.metrics import compute_concordances
from loandesk.learning.training import fit_model, train_model
from loandesk.messages import Message, truncate
from loandesk.problems import FieldError
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.scoring.kinds import FittedModel, create_scorer
from loandesk.scoring.scorecard.model import CardTerm, ScorecardModel
from loandesk.workers.bin_previews import get_term_binning, list_bin_previews
from loandesk.workers.preview_types import InputPreview, PreviewTask, TrainingPreview

# A scorecard of more cells (rows × inputs) takes too long to refit after every change.
_MAX_UNREQUESTED_FIT_CELLS = 1_000_000


def run_preview(task: PreviewTask, chunks: Iterable[DatasetChunk]) -> TrainingPreview:
    """Analyze the inputs of `task`. Fit a model if it is validated, or is a small scorecard."""
    spec = task.spec
    # A leak stops training. Here it is reported beside the figures of its input.
    lenient_spec = spec.skip_leakage_check()
    if task.path:
        _, candidates = load_dataset(task.path, lenient_spec, task.limits)
    else:
        candidates = build_dataset(unpack_chunks(chunks), lenient_spec)
    dataset = exclude_contradicted_features(candidates, spec)
    leakage_errors, leakage_warnings = _detect_leaks(candidates, spec)
    warnings = [*dataset.warnings, *leakage_warnings, *_find_absent_codes(candidates, spec)]
    model, validation = None, None
    if task.is_validated:
        if spec.validation == "none":
            spec = spec.model_copy(update={"validation": "auto"})
        result = train_model(dataset, spec, lambda _fraction, _stage: None)
        dataset, model, validation = result.dataset, result.model, result.validation
        warnings += result.warnings
    elif spec.is_scorecard and dataset.values.size <= _MAX_UNREQUESTED_FIT_CELLS:
        dataset, model, _ = fit_model(dataset, spec, lambda _: None)
    else:
        dataset = resolve_constraints(dataset, spec).dataset
    terms = {}
    if isinstance(model, ScorecardModel):
        terms = {c.name: term for c, term in zip(dataset.features, model.terms, strict=True)}
    return TrainingPreview(
        row_count=len(dataset.good),
        bad_rate=float(np.average(~dataset.good, weights=dataset.weights)),
        columns=dataset.columns,
        inputs={
            name: replace(item, leakage_error=leakage_errors.get(name))
            for name, item in _preview_inputs(candidates, spec, terms)
        },
        warnings=warnings,
        training_auc=_compute_training_auc(dataset, model) if model else None,
        validation=validation,
    )


def _preview_inputs(
    dataset: TrainingDataset, spec: DatasetSpec, terms: Mapping[str, CardTerm]
) -> Iterator[tuple[str, InputPreview]]:
    """Yield each feature by name, with the bins of its scorecard term if `terms` has one."""
    default_binnings = choose_binnings(dataset, spec)
    binnings = [
        get_term_binning(column, terms[column.name]) if column.name in terms else binning
        for column, binning in zip(dataset.features, default_binnings, strict=True)
    ]
    analyses = {item["feature"]: item for item in analyze_characteristics(dataset, spec, binnings)}
    for index, binning in enumerate(binnings):
        name, values = binning.column.name, np.ascontiguousarray(dataset.values[:, index])
        bins = list_bin_previews(binning, values, analyses[name], terms.get(name))
        yield name, InputPreview(analyses[name], bins, default_binnings[index].is_declared, None)


def _detect_leaks(
    dataset: TrainingDataset, spec: DatasetSpec
) -> tuple[dict[str, Message], list[ApiWarning]]:
    """Return the leakage errors by feature name, and the leakage warnings."""
    errors, warnings = {}, []
    for column, values in zip(dataset.features, dataset.values.T, strict=True):
        if not spec.get_column_spec(column.name).known_at_application:
            result = detect_leakage(column, np.ascontiguousarray(values), dataset.good)
            if isinstance(result, FieldError):
                errors[column.name] = result.message
            elif result:
                warnings.append(result)
    return errors, warnings


def _find_absent_codes(dataset: TrainingDataset, spec: DatasetSpec) -> Iterator[ApiWarning]:
    """Yield a warning for declared special codes that no row has, which may be mistyped."""
    default_codes = spec.column_defaults.special or []
    if codes := [code for code in default_codes if code not in dataset.values]:
        yield build_warning(Message("default_special_codes_absent", codes=codes))
    for column, values in zip(dataset.features, dataset.values.T, strict=True):
        own_codes = spec.get_column_spec(column.name, is_feature=False).special or []
        if codes := [code for code in own_codes if code not in values]:
            message = Message("special_codes_absent", name=truncate(column.name), codes=codes)
            yield build_warning(message, column.name)


def _compute_training_auc(dataset: TrainingDataset, model: FittedModel) -> float:
    scores = create_scorer(model, dataset.features).predict_probabilities(dataset.values)
    good = dataset.good
    weights = np.ones(len(good)) if dataset.weights is None else dataset.weights
    concordances = compute_concordances(scores, good, weights)
    return float(np.average(concordances[good], weights=weights[good]))
