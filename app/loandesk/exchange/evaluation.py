"""A version's metrics, drift and group rates on a file of loans with outcomes."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from loandesk.artifact import ModelArtifact
from loandesk.exchange.specs import EvaluationTask
from loandesk.ingest.batch_reader import read_applicants
from loandesk.ingest.column_types import ColumnProfile
from loandesk.ingest.file_reader import read_table
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.pooling import pool_rare_categories
from loandesk.ingest.sampling_weights import resolve_weights
from loandesk.ingest.table import RawTable, suggest_columns
from loandesk.ingest.target import parse_target
from loandesk.inputs.applicants import Applicant, ApplicantValidator, InvalidRow
from loandesk.inputs.columns import Column, Matrix
from loandesk.inputs.normalization import MISSING_VALUE_KEYS
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.validation import HeldOutFold, evaluate_folds
from loandesk.messages import Message, summarize_values, truncate
from loandesk.monitoring.baseline import MAX_GROUP_INTERVALS
from loandesk.monitoring.bins import Bins
from loandesk.monitoring.drift import measure_input_drift, measure_score_drift
from loandesk.monitoring.groups import compute_group_rates
from loandesk.monitoring.rates import compute_decision_rates
from loandesk.monitoring.significance import select_significant
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.schemas.exchange import Evaluation
from loandesk.schemas.monitoring import DriftReport, GroupReport
from loandesk.scoring.cutoffs import list_cutoffs
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.policy import APPROVE, Policy
from loandesk.scoring.scorer import Vector

_BLOCK_ROWS = 5000


@dataclass(frozen=True)
class _ScoredRows:
    """The rows that have an outcome and valid inputs. `mask` selects them from the file's."""

    mask: NDArray[np.bool_]
    values: Matrix
    probabilities: Vector
    # Indices into DECISION_LABELS.
    decisions: NDArray[np.intp]


def evaluate_file(path: Path, task: EvaluationTask) -> Evaluation:
    artifact, warnings = task.artifact, list[ApiWarning]()
    engine = artifact.create_engine(task.policy)
    table = read_table(path, task.spec, task.limits, [column.name for column in engine.inputs])
    score_engine = artifact.create_engine(Policy.model_validate(_get_cutoffs(task.policy)))
    policy_names = {c.name for c in engine.inputs} - {c.name for c in score_engine.inputs}
    if absent_names := sorted(name for name in policy_names if not table.find_column(name)):
        message = Message("evaluation_without_rules", names=summarize_values(absent_names))
        engine = score_engine
        warnings.append(build_warning(message))
    spec = _resolve_spec(task, table)
    good, bad, target_warnings = parse_target(table, spec.target, spec, MISSING_VALUE_KEYS)
    has_outcome = good | bad
    validator = ApplicantValidator(engine.inputs, engine.unscored_columns, (), None)
    applicants = read_applicants(path, task.spec, task.limits, validator).rows
    scored = _score_rows(engine, table, applicants, has_outcome, warnings)
    rows, good = table.filter_rows(scored.mask), good[scored.mask]
    if good.all() or not good.any():
        cause = Message.from_json(warnings[-1]) if warnings else None
        raise InvalidInput.for_field("data", Message("evaluation_needs_both_outcomes", cause=cause))

    weight_columns = [Column(name=spec.weight, role="weight")] if spec.weight else []
    weights, _ = resolve_weights(rows, weight_columns, good, spec, DecimalResolver(table))
    order = np.random.default_rng(0).permutation(len(good))
    fold = HeldOutFold(
        engine.scorer,
        scored.values[order],
        good[order],
        None if weights is None else weights[order],
    )
    validation, ranking = evaluate_folds("supplied", [fold], engine.features)
    scale = artifact.get_points_scale(task.policy)
    [cutoff] = list_cutoffs(ranking, scale, [task.policy.threshold])
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == task.data_hash:
            warnings.append(build_warning(Message("evaluation_on_training_file")))
    return {
        "model": task.model,
        "version": task.version,
        **validation,
        "bad_rows": int((~good).sum()),
        "rows_without_outcome": int((~has_outcome).sum()),
        "invalid_rows": int(has_outcome.sum()) - len(good),
        "at_threshold": cutoff,
        "decisions": compute_decision_rates(np.bincount(scored.decisions, minlength=3)),
        "groups": [
            _measure_groups(rows, name, artifact, scored.decisions == APPROVE)
            for name in spec.monitor
        ],
        "drift": _measure_drift(artifact, scored, weights),
        "warnings": [*table.warnings, *target_warnings, *warnings],
    }


def _get_cutoffs(policy: Policy) -> dict[str, float | None]:
    return {"threshold": policy.threshold, "refer_from": policy.refer_from}


def _resolve_spec(task: EvaluationTask, table: RawTable) -> DatasetSpec:
    """Return the spec of `task`, completed from the version's, with the names of `table`."""

    def resolve_name(key: str, name: str) -> str:
        if actual := table.find_column(name):
            return actual
        hint = suggest_columns(name, table.names)
        message = Message("spec_column_not_found", name=truncate(name), hint=hint)
        raise InvalidInput.for_field(key, message)

    spec, stored = task.spec, task.training_spec
    keys = ("target", "good") if spec.good is not None else ("target", "good", "bad")
    outcome = {key: stored[key] for key in keys if key in stored}
    outcome |= spec.model_dump(include={"target", "good", "bad"}, exclude_none=True)
    if absent := [key for key in ("target", "good") if outcome.get(key) in (None, [])]:
        raise InvalidInput.for_field(absent[0], Message("evaluation_target_required"))
    weight, monitor = spec.weight, spec.monitor
    if "weight" not in spec.model_fields_set:
        weight = table.find_column(stored.get("weight") or "")
    if monitor is None:
        names = (column.name for column in task.artifact.columns if column.role == "monitor")
        monitor = list(filter(table.find_column, names))
    return DatasetSpec.model_construct(
        target=resolve_name("target", outcome["target"]),
        good=outcome["good"],
        bad=outcome.get("bad"),
        weight=weight and resolve_name("weight", weight),
        monitor=[resolve_name("monitor", name) for name in dict.fromkeys(monitor)],
    )


def _score_rows(
    engine: DecisionEngine,
    table: RawTable,
    applicants: Iterator[Applicant | InvalidRow],
    has_outcome: NDArray[np.bool_],
    warnings: list[ApiWarning],
) -> _ScoredRows:
    """Decide on the `applicants` that have an outcome. Append to `warnings` if any is invalid."""
    mask, first_error = has_outcome.copy(), None
    blocks = [np.empty((0, len(engine.features)))]
    probabilities: list[float] = []
    decisions: list[int] = []
    indexed = compress(zip(range(len(table)), applicants, strict=True), has_outcome)
    for block in batched(indexed, _BLOCK_ROWS, strict=False):
        for index, applicant in block:
            if isinstance(applicant, InvalidRow):
                mask[index] = False
                first_error = first_error or (int(table.rows[index]), applicant.problem.message)
        if rows := [each.values for _, each in block if isinstance(each, Applicant)]:
            blocks.append(engine.encoder.encode(rows))
            assessment = engine.assess_rows(rows, blocks[-1], engine.policy.threshold)
            probabilities += assessment.probabilities.tolist()
            decisions += assessment.decisions.codes.tolist()
    if first_error:
        count, (row, cause) = int(has_outcome.sum() - mask.sum()), first_error
        warnings.append(
            build_warning(Message("evaluation_rows_invalid", count=count, row=row, cause=cause))
        )
    values = np.concatenate(blocks)
    return _ScoredRows(mask, values, np.array(probabilities), np.array(decisions, np.intp))


def _measure_groups(
    rows: RawTable, name: str, artifact: ModelArtifact, is_approved: NDArray[np.bool_]
) -> GroupReport:
    column = Column(name=name, role="monitor")
    if stored := artifact.columns_by_name.get(name):
        settings = stored.model_dump(include={"type", "missing", "special"})
        column = column.model_copy(update=settings)
    typed = ColumnProfile(rows, column, DecimalResolver(rows)).convert()
    typed = pool_rare_categories(typed.column, typed.values, np.arange(len(rows)))
    bins = Bins.from_column(typed.column, typed.values, MAX_GROUP_INTERVALS)
    counts = np.bincount(2 * bins.assign_bins(typed.values) + is_approved, minlength=2 * len(bins))
    return compute_group_rates(typed.column, bins, counts.reshape(-1, 2))


def _measure_drift(
    artifact: ModelArtifact, scored: _ScoredRows, weights: Vector | None
) -> DriftReport:
    baseline = artifact.baseline
    inputs: Sequence[tuple[Column, Bins, Vector]] = list(
        zip(artifact.feature_columns, baseline.inputs, scored.values.T, strict=True)
    )
    results = [
        measure_score_drift(baseline, baseline.score.count_values(scored.probabilities, weights)),
        *(
            measure_input_drift(column, bins, bins.count_values(values, weights))
            for column, bins, values in inputs
        ),
    ]
    significant = select_significant([test for _, test in results if test])
    for drift, test in results:
        drift["shifted"] = test in significant
    score_drift, *drifts = (drift for drift, _ in results)
    return {"score": score_drift, "inputs": sorted(drifts, key=lambda drift: -(drift["psi"] or 0))}
