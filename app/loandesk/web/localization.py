"""Rendering of the coded texts in service responses, which are in English and in API terms.

Each function returns a copy of its response with the texts in `language`, and with remedies in
the terms of `interface`. A text that an earlier release stored without a code is unchanged.
"""

from collections.abc import Mapping
from typing import Any, cast

from loandesk.messages import Interface, Language, Message
from loandesk.schemas.errors import deserialize_problem, localize_items, serialize_error
from loandesk.schemas.inspection import Inspection
from loandesk.schemas.models import Job, ModelVersion, Release
from loandesk.schemas.monitoring import Comparison, MonitoringReport


def localize_version(
    version: ModelVersion, language: Language, interface: Interface = "api"
) -> ModelVersion:
    return {
        **version,
        "columns": [_localize_column(column, language, interface) for column in version["columns"]],
        "warnings": localize_items(version["warnings"], language, interface),
    }


def localize_inspection(
    inspection: Inspection, language: Language, interface: Interface = "api"
) -> Inspection:
    columns = inspection["columns"]
    return {
        **inspection,
        "columns": [_localize_column(column, language, interface) for column in columns],
        "warnings": localize_items(inspection["warnings"], language, interface),
    }


def localize_job(job: Job, language: Language, interface: Interface = "api") -> Job:
    localized = job.copy()
    if version := job["result"]:
        localized["result"] = localize_version(version, language, interface)
    if error := job["error"]:
        problem = deserialize_problem(error)
        localized["error"] = {**error, **serialize_error(problem, language, interface)}
    return localized


def localize_release(release: Release, language: Language, interface: Interface = "api") -> Release:
    return {**release, "warnings": localize_items(release["warnings"], language, interface)}


def localize_findings[T: MonitoringReport | Comparison](
    report: T, language: Language, interface: Interface = "api"
) -> T:
    localized: dict[str, Any] = dict(report)
    for key in localized.keys() & {"findings", "notes"}:
        localized[key] = localize_items(localized[key], language, interface)
    return cast(T, localized)


def _localize_column[T: Mapping[str, Any]](
    column: T, language: Language, interface: Interface
) -> T:
    localized = dict(column)
    if setting_reasons := column.get("setting_reasons"):
        localized["setting_reasons"] = localize_items(setting_reasons, language, interface)
    for key in ("reason", "problem"):
        if code := column.get(f"{key}_code"):
            document = {
                "code": code,
                "parameters": column[f"{key}_parameters"],
                "text": column[key],
            }
            localized[key] = Message.from_json(document).render(language, interface)
    return cast(T, localized)
