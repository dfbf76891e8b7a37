"""`StoredTable`: the table of a stored dataset, whose ids are no longer available as text."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.table import RawTable


@dataclass(frozen=True, eq=False)
class StoredTable(RawTable):
    # Shape (rows,): the grouping by loan and customer, as computed when the file was uploaded.
    groups: NDArray[np.intp] = field(kw_only=True)

    def filter_rows(self, mask: NDArray[np.bool_]) -> StoredTable:
        table = super().filter_rows(mask)
        return replace(self, columns=table.columns, rows=table.rows, groups=self.groups[mask])
