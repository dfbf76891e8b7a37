"""A version as a file: JSON, SQL, PMML or a points table."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.exchange import EXPORT_MEDIA_TYPES, ExportFormat, SqlDialect, VersionExport
from loandesk.schemas.models import TrainingSummary
from loandesk.scoring.export.notice import POLICY_NOTICE
from loandesk.services.models.queries import ModelQueries
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.models.releases import ReleaseService
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool
from loandesk.workers.types import ExportTask


class ExportFile(NamedTuple):
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True)
class ExportService:
    registry: ModelRegistry
    queries: ModelQueries
    releases: ReleaseService
    workers: WorkerPool

    def export_version(
        self,
        name: str,
        number: int,
        export_format: ExportFormat,
        dialect: SqlDialect = "postgres",
        table: str = "applicants",
    ) -> ExportFile:
        """Return version `number` of model `name`, or raise if the format cannot reproduce it."""
        artifact = self.registry.get_artifact(name, number)
        if artifact.has_masked_values:
            raise InvalidInput(Message("export_has_masked_values", version=number))
        if export_format == "json":
            version = dict(self.queries.get_version(name, number))
            report_keys = TrainingSummary.__required_keys__ | TrainingSummary.__optional_keys__
            document: VersionExport = {
                "loandesk_export": 1,
                "notice": POLICY_NOTICE,
                "model": name,
                "version": number,
                "artifact": artifact.model_dump(mode="json"),
                "report": {key: value for key, value in version.items() if key in report_keys},
            }
            content = orjson.dumps(document)
        else:
            scale = self.releases.get_effective_policy(name, artifact).points
            title = f"Loandesk model {name}, version {number}"
            task = ExportTask(title, artifact, scale, export_format, dialect, table)
            content = self.workers.call(tasks.export_model, task)
        file_name = f"{name}-{number}.{export_format}"
        return ExportFile(file_name, EXPORT_MEDIA_TYPES[export_format], content)
