"""What a verification reports."""

from dataclasses import dataclass
from typing import Self

from loandesk.messages import Message


@dataclass(frozen=True)
class Difference:
    # A decision's id, or else a table's name and a row key, such as "policies/consumer/2".
    id: str
    message: Message

    @classmethod
    def for_row(cls, table_name: str, row_key: object, message: Message) -> Self:
        return cls(
            f"{row_key}" if table_name == "decisions" else f"{table_name}/{row_key}", message
        )
