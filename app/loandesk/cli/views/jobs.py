"""The terminal views of jobs."""

from collections.abc import Iterable, Mapping
from typing import Any

from loandesk.cli import terminal
from loandesk.messages import Message
from loandesk.schemas.jobs import JobSummary


def print_jobs(jobs: Iterable[JobSummary]) -> None:
    terminal.print_table(
        ("Id", "Kind", "Model", "State", "Author", "Created (UTC)"),
        [(j["id"], j["kind"], j["model"], j["state"], j["author"], j["created_at"]) for j in jobs],
    )


def print_job(job: Mapping[str, Any]) -> None:
    """Print the `BatchJob` or training `Job` in `job`."""
    terminal.print_fields(
        {
            "Id": job["id"],
            "State": job["state"],
            "Progress": terminal.format_percent(job["progress"]),
            "Rows": f"{job['scored_rows']:,} of {job['rows']:,}" if job.get("rows") else None,
            "Model": job["model"],
            "Version": job["version"],
            "Policy": job.get("policy"),
            "Author": job["author"],
            "Created (UTC)": job["created_at"],
            "Finished (UTC)": job["finished_at"],
            "Results expire (UTC)": job.get("results_expire_at"),
            "Error": job["error"] and terminal.render_message(Message.from_json(job["error"])),
        }
    )
