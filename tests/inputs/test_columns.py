import json

import pytest

from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.schemas.models import ColumnReport

COLUMN = Column(name="x", role="feature")


def test_column_report_has_the_keys_of_column_json():
    assert COLUMN.model_dump(mode="json").keys() == ColumnReport.__annotations__.keys()


def test_reason_message_survives_json_round_trip():
    reason = Message("column_protected_name", attribute=Message("protected_attribute_age"))
    column = Column.model_validate_json(COLUMN.assign_role("monitor", reason).model_dump_json())
    assert (column.role, column.reason) == ("monitor", reason.render())
    assert column.reason_message == reason
    assert column.reason_message.render("vi") == reason.render("vi") != column.reason
    assert COLUMN.reason_message is None


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("The spec excludes it.", Message("column_excluded")),
        ("It is not among the spec's `features`.", Message("column_not_in_features")),
        ("It is empty.", Message("verbatim", text="It is empty.")),
    ],
)
def test_reason_stored_without_code_is_loaded(reason, expected):
    stored = json.dumps({"name": "x", "role": "left_out", "reason": reason})
    column = Column.model_validate_json(stored)
    assert (column.reason, column.reason_message) == (reason, expected)
