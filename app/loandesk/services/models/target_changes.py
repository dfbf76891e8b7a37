"""Detection of a version that treats the live version's bad loans as good."""

from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import format_spec_values
from loandesk.messages import Message, summarize_values, truncate
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.schemas.models import TrainingReport

# Allows for a good rate near one half, which is about the same either way.
_GOOD_RATE_TOLERANCE = 0.05


def find_target_warnings(live: TrainingReport, candidate: TrainingReport) -> list[ApiWarning]:
    """Return a warning if the `good` values of `candidate` are the opposite of those of `live`."""
    # An imported points table has neither rows nor a target.
    if not all(report["rows"] and "target" in report["spec"] for report in (live, candidate)):
        return []
    target = candidate["spec"]["target"]
    if normalize_key(target) != normalize_key(live["spec"]["target"]):
        return []
    live_good, good = _collect_keys(live, "good"), _collect_keys(candidate, "good")
    if live_good & good:
        return []
    is_declared = good & _collect_keys(live, "bad") or live_good & _collect_keys(candidate, "bad")
    # Otherwise, a new file may only spell the same outcome differently.
    live_rate, rate = (report["good_rows"] / report["rows"] for report in (live, candidate))
    is_rate_inverted = abs(1 - live_rate - rate) <= abs(live_rate - rate) + _GOOD_RATE_TOLERANCE
    if not (is_declared or is_rate_inverted):
        return []
    message = Message(
        "good_value_opposite",
        name=truncate(target),
        good=summarize_values(format_spec_values(candidate["spec"]["good"])),
        live_good=summarize_values(format_spec_values(live["spec"]["good"])),
    )
    return [build_warning(message, target)]


def _collect_keys(report: TrainingReport, spec_key: str) -> set[str]:
    return set(map(normalize_key, format_spec_values(report["spec"].get(spec_key))))
