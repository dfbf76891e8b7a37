"""The inspection of a file, with its characteristic analysis. Imported only by workers."""

from pathlib import Path

from loandesk.ingest.dataset import load_dataset
from loandesk.ingest.inspection import inspect_file
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import DatasetSpec, FileOptions
from loandesk.learning.characteristics import analyze_characteristics
from loandesk.schemas.inspection import Inspection


def run_inspection(path: Path, options: FileOptions, limits: Limits) -> Inspection:
    """Inspect `path`, and analyze its characteristics if `options` is a spec with a target."""
    inspection = inspect_file(path, options, limits)
    if isinstance(options, DatasetSpec):
        # A leak stops training. Here its information value is what the analyst needs to see.
        spec = options.skip_leakage_check()
        _, dataset = load_dataset(path, spec, limits)
        inspection["characteristics"] = analyze_characteristics(dataset, spec)
    return inspection
