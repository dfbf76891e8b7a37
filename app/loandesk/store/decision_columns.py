"""New decisions in columnar form, as the bulk insert takes them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple


class DecisionColumns(NamedTuple):
    """A group of decisions by column. A column in neither mapping is null."""

    shared: Mapping[str, Any]
    # One value per decision. JSON columns hold serialized text.
    per_row: Mapping[str, Sequence[Any]]
    # For single requests, one item per decision: the caller keys whose decisions it may repeat.
    # An item is empty if its request has an idempotency key.
    repeat_families: Sequence[Collection[str]] = ()

    def to_rows(self, names: Sequence[str]) -> list[tuple[Any, ...]]:
        """Return one tuple per decision, with the values of the columns `names`."""
        count = len(self.per_row["id"])
        columns = (self.per_row.get(name) or [self.shared.get(name)] * count for name in names)
        return list(zip(*columns, strict=True))

    def exclude_ids(self, ids: Collection[str]) -> DecisionColumns:
        """Return the columns of the decisions whose id is not in `ids`."""
        if not ids:
            return self
        mask = [id not in ids for id in self.per_row["id"]]
        per_row = {name: list(compress(values, mask)) for name, values in self.per_row.items()}
        return DecisionColumns(self.shared, per_row, list(compress(self.repeat_families, mask)))
