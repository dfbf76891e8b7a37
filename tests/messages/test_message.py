import json
import pickle

from loandesk.messages import Message, suggest_name, summarize_values, truncate
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.errors import deserialize_problem, serialize_problem


def test_remedy_depends_on_the_interface():
    message = Message("model_not_found", model="x", suggestion=suggest_name("x1", ["x12"]))
    assert "GET /models" in message.render("en", "api")
    assert "loandesk models" in message.render("en", "cli")
    assert "models" not in message.render("en", "console")
    assert all("'x12'" in message.render("vi", name) for name in ("api", "cli", "console"))


def test_numbers_take_the_separators_of_the_language():
    assert "1,000,000" in Message("too_many_outcomes", max_rows=10**6).render("en")
    assert "1.000.000" in Message("too_many_outcomes", max_rows=10**6).render("vi")
    assert "0,85" in Message("threshold_below_policy", policy_threshold=0.85).render("vi")


def test_parameter_text_is_never_interpreted_as_a_template():
    assert Message("verbatim", text="{text} %s {0.__class__}").render() == "{text} %s {0.__class__}"


def test_problem_survives_json_and_pickle_with_nested_messages():
    errors = [FieldError(f"f{n}", summarize_values(map(str, range(30)))) for n in range(5)]
    problem = InvalidInput.from_errors(errors)
    received = deserialize_problem(json.loads(json.dumps(serialize_problem(problem, "vi"))))
    assert received.detail == problem.message.render("vi")
    for copy in (received, pickle.loads(pickle.dumps(problem))):
        assert (copy.message, copy.errors) == (problem.message, problem.errors)
        assert copy.message.render("en", "cli") == problem.message.render("en", "cli")


def test_unknown_code_or_missing_parameter_falls_back_to_the_received_text():
    for document in (
        {"code": "from_a_later_release", "parameters": {}, "detail": "Sent text."},
        {"code": "model_not_found", "parameters": {}, "detail": "Sent text."},
        {"code": "rows_left_out", "text": "Sent text."},
    ):
        assert Message.from_json(document).render("vi") == "Sent text."


def test_unserializable_parameters_become_valid_json():
    message = Message("value_list", values=["\ud800", float("nan"), 10**30])
    assert message.serialize_parameters() == {"values": ["?", "nan", str(10**30)]}
    assert message.render().encode().startswith(b"'?'")


def test_excerpt_is_bounded_and_printable():
    assert truncate("a\x1b" + "b" * 100) == "a " + "b" * 58 + "…"
