"""Exports of a version, and its evaluation on a supplied file."""

from typing import Any, Literal, TypedDict

from loandesk.schemas.common import ApiWarning
from loandesk.schemas.monitoring import DecisionRates, DriftReport, GroupReport
from loandesk.schemas.validation import Cutoff, Validation

type ExportFormat = Literal["json", "sql", "pmml", "csv"]
type SqlDialect = Literal[
    "postgres",
    "sqlite",
    "duckdb",
    "bigquery",
    "databricks",
    "mysql",
    "oracle",
    "redshift",
    "snowflake",
    "spark",
    "trino",
    "tsql",
]

EXPORT_MEDIA_TYPES: dict[ExportFormat, str] = {
    "json": "application/json",
    "sql": "application/sql",
    "pmml": "application/xml",
    "csv": "text/csv",
}


class VersionExport(TypedDict):
    """A version without its book, which another installation can import."""

    loandesk_export: Literal[1]
    notice: str
    model: str
    version: int
    artifact: dict[str, Any]
    report: dict[str, Any]


class Evaluation(Validation):
    """A version's metrics on the `rows` of a file that have an outcome and valid inputs."""

    model: str
    version: int
    bad_rows: int
    rows_without_outcome: int
    invalid_rows: int
    # By the score alone.
    at_threshold: Cutoff
    # These two are by the policy in force, and unweighted.
    decisions: DecisionRates
    groups: list[GroupReport]
    # Against the training data.
    drift: DriftReport
    warnings: list[ApiWarning]
