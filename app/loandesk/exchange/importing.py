"""An uploaded JSON export or points table as an artifact and a report."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from loandesk.artifact import ModelArtifact
from loandesk.exchange.artifact_checks import check_artifact
from loandesk.exchange.model_checks import require_valid
from loandesk.exchange.points_table import read_points_table
from loandesk.exchange.specs import ImportSpec
from loandesk.exchange.summaries import rebuild_summary
from loandesk.inputs.columns import Column
from loandesk.inputs.json_parsing import check_storable
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.messages import LANGUAGES, Message
from loandesk.monitoring.baseline import Baseline
from loandesk.problems import InvalidInput
from loandesk.schemas.errors import build_warning
from loandesk.schemas.exchange import VersionExport
from loandesk.schemas.models import TrainingSummary
from loandesk.scoring.scorecard.rows import summarize_card

_LIMITS = Limits(file_bytes=2**26)
_JSON_OBJECT_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
# In place of the training spec of a version that was not trained.
_CARD_SPEC = {"algorithm": "logistic", "options": {"shape": "scorecard"}}


def read_version(path: Path, spec: ImportSpec) -> tuple[ModelArtifact, TrainingSummary]:
    """Return the version in the untrusted file at `path`, or raise a `Problem`."""
    _LIMITS.check_bytes(path.stat().st_size)
    content = path.read_bytes()
    file_hash = hashlib.sha256(content).hexdigest()
    if prefix := _JSON_OBJECT_PREFIX.match(content):
        if spec.model_fields_set:
            raise InvalidInput.for_field("spec", Message("import_spec_not_allowed"))
        artifact, report = _parse_export(content[prefix.end() :])
        report["imported"] = {"format": "json", "file_hash": file_hash}
    else:
        artifact, report = _read_card(path, spec, file_hash)
        report["imported"] = {"format": "points_table", "file_hash": file_hash}
    check_storable(report)
    return artifact, report


def _read_card(
    path: Path, spec: ImportSpec, file_hash: str
) -> tuple[ModelArtifact, TrainingSummary]:
    model, columns, warnings = read_points_table(path, spec)
    artifact = ModelArtifact(
        model=model,
        columns=tuple(columns),
        features=tuple(column.name for column in columns),
        rows=0,
        good_rows=0,
        constant=all(len(set(term.ordinary_points)) == 1 for term in model.terms)
        and not any(column.special or column.open_ended for column in columns),
        ranking=None,
        baseline=Baseline.from_card(model, columns),
    )
    check_artifact(artifact)
    notice = Message("card_has_no_data", points=round(model.scale.base))
    return artifact, {
        "spec": _CARD_SPEC,
        "data_hash": file_hash,
        "rows": 0,
        "good_rows": 0,
        "features": list(artifact.features),
        "columns": artifact.model_dump(mode="json", include={"columns"})["columns"],
        "rows_left_out": 0,
        "summary": {"shape": "scorecard", **summarize_card(model, columns)},
        "validation": None,
        "warnings": [*warnings, build_warning(notice)],
        "timings": {},
    }


def _parse_export(content: bytes) -> tuple[ModelArtifact, TrainingSummary]:
    with _reject_invalid_member("$"):
        # orjson refuses non-finite numbers, lone surrogates and deep nesting.
        document = TypeAdapter(VersionExport).validate_python(orjson.loads(content))
        require_valid(orjson.dumps(document), "$")
    with _reject_invalid_member("artifact"):
        artifact = ModelArtifact.model_validate(check_storable(document["artifact"]))
        # That time refers to the recorded loans of another installation.
        artifact = artifact.model_copy(update={"outcomes_until": None})
        check_artifact(artifact)
        artifact.create_engine(artifact.create_default_policy())
    members = {"rows", "good_rows", "weighted_bad_rate", "features", "columns"}
    report_members = document["report"] | artifact.model_dump(mode="json", include=members)
    with _reject_invalid_member("report"):
        report = TypeAdapter(TrainingSummary).validate_python(report_members)
        report["columns"] = report_members["columns"]
        _check_report(report, artifact)
    with _reject_invalid_member("report.summary"):
        report["summary"] = rebuild_summary(artifact, report["summary"])
    return artifact, report


def _check_report(report: TrainingSummary, artifact: ModelArtifact) -> None:
    if report["spec"] != _CARD_SPEC:
        TRAINING_SPEC_ADAPTER.validate_python(report["spec"])
    require_valid(re.fullmatch("[0-9a-f]{64}", report["data_hash"]), "report.data_hash")
    if validation := report["validation"]:
        require_valid(
            artifact.ranking
            and validation["roc"]
            and validation["calibration"]
            and all(item["feature"] in artifact.features for item in validation["importance"]),
            "report.validation",
        )
    messages = list(map(Message.from_json, report["warnings"]))
    messages += [message for column in artifact.columns for message in _list_messages(column)]
    for message in messages:
        for language in LANGUAGES:
            message.render(language)


def _list_messages(column: Column) -> list[Message]:
    reason = column.reason_message
    return [*map(Message.from_json, column.setting_reasons), *([reason] if reason else [])]


@contextmanager
def _reject_invalid_member(path: str) -> Iterator[Any]:
    """Convert an error in reading the member at `path` to `InvalidInput`."""
    try:
        yield
    except ValidationError as error:
        require_valid(False, ".".join(map(str, (path, *error.errors()[0]["loc"]))))
    except ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError:
        require_valid(False, path)
