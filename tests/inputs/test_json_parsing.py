import pytest

from loandesk.inputs.json_parsing import parse_json
from loandesk.problems import Malformed
from tests.inputs.assertions import assert_message, raises_field_error


@pytest.mark.parametrize(
    ("text", "code", "parameters"),
    [
        (b'{"a":\n }', "json_cause_syntax", {"line": 2, "column": 2}),
        (b" ", "json_cause_empty", {}),
        (b'"caf\xe9"', "json_cause_encoding", {}),
        (b"9" * 5000, "json_cause_number_length", {}),
    ],
    ids=["syntax", "empty", "encoding", "number_length"],
)
def test_malformed_json_reports_source_and_cause(text, code, parameters):
    with pytest.raises(Malformed) as raised:
        parse_json(text, "spec")
    assert_message(raised.value.message, "malformed_json", source="spec")
    assert_message(raised.value.parameters["cause"], code, **parameters)


def test_duplicate_key_is_rejected():
    with raises_field_error("a", "json_key_duplicated"):
        parse_json(b'{"a": 1, "b": 2, "a": 3}')
