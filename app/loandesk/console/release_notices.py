"""What a page shows before a release, taken from the preview that the release is checked by."""

from collections.abc import Sequence
from dataclasses import dataclass

from loandesk.console.context import PageContext
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import ProblemDetails, localize_items, serialize_problem
from loandesk.schemas.models import BlankApprovals
from loandesk.scoring.policy import Policy


@dataclass(frozen=True)
class ReleaseNotices:
    # The release is rejected with status 409 unless the form accepts these.
    input_changes: Sequence[FieldError] = ()
    warnings: Sequence[ApiWarning] = ()
    blank_approvals: BlankApprovals | None = None
    # Set if the policy's rules are invalid for the version.
    problem: ProblemDetails | None = None


def load_release_notices(
    page: PageContext, name: str, version: int, policy: int | Policy | None = None
) -> ReleaseNotices:
    """Return the notices for `version` of model `name` under `policy` or the one in force."""
    try:
        preview = page.services.releases.preview_release(name, version, policy)
    except InvalidInput as problem:
        # The page must still open, so that the user can select or edit the policy.
        return ReleaseNotices(problem=serialize_problem(problem, page.language, "console"))
    warnings = localize_items(preview.warnings, page.language, "console")
    blank_approvals = preview.artifact.get_blank_approvals(preview.policy.threshold)
    return ReleaseNotices(preview.input_changes, warnings, blank_approvals)
