"""A model's points table as CSV."""

from loandesk.csv_export import write_csv_chunks
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.export.kinds import EXPORTERS, ExportedModel, check_size
from loandesk.scoring.export.notice import POLICY_NOTICE

_MAX_ROWS = 500_000


def write_points_table(model: ExportedModel) -> bytes:
    """Return the table, with the scale and the notice in the `note` column of its first row."""
    iterate_rows = EXPORTERS[type(model.model)].iterate_rows
    if iterate_rows is None:
        raise InvalidInput(Message("export_points_table_unsupported"))
    arguments = model.model, model.features, model.scale
    check_size(iterate_rows(*arguments), _MAX_ROWS)
    header, *rows = iterate_rows(*arguments)
    scale = model.scale
    note = (
        f"{model.title}. {scale.base:.15g} points stand for odds of {scale.odds:.15g} to 1, and "
        f"{scale.double:.15g} more double the odds. {POLICY_NOTICE}"
    )
    padded_rows = (
        [*row, *[None] * (len(header) - len(row)), None if index else note]
        for index, row in enumerate(rows)
    )
    return b"".join(write_csv_chunks([*map(str, header), "note"], padded_rows))
