"""Assertions on message codes and parameters, in JSON responses and in command output."""

from loandesk.messages import Message
from tests.harness import assert_problem


def _iterate_messages(document):
    if isinstance(document, dict):
        if "code" in document and "parameters" in document:
            yield document
        document = list(document.values())
    if isinstance(document, list):
        for item in document:
            yield from _iterate_messages(item)


def assert_message(document, code, /, **parameters):
    """Assert that `document` has, at any depth, a message with `code` and at least `parameters`."""
    messages = [(item["code"], item["parameters"]) for item in _iterate_messages(document)]
    assert any(
        actual_code == code and actual_parameters.items() >= parameters.items()
        for actual_code, actual_parameters in messages
    ), f"Expected {code} {parameters}, got {messages}"


def assert_error(response, status, code, field=None, /, **parameters):
    """Assert that `response` is a problem with `status` that has a message `code`, and return it.

    If `field` is given, the message must belong to an error on that field.
    """
    problem = assert_problem(response, status)
    field_errors = [error for error in problem.get("errors", ()) if error["field"] == field]
    assert field is None or field_errors, f"Expected an error on {field}, got {problem}"
    assert_message(field_errors or problem, code, **parameters)
    return problem


def render_cli_message(code, /, **parameters):
    return Message(code, **parameters).render("en", "cli")


def assert_command_error(result, code, /, **parameters):
    """Assert that a command exited with status 2 and printed the message `code` on one line."""
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert render_cli_message(code, **parameters) in result.stderr
