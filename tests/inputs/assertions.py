"""Assertions on the codes and parameters of validation errors."""

from contextlib import contextmanager

import pytest

from loandesk.problems import InvalidInput


def assert_message(message, code, **expected_parameters):
    """Assert that `message` has `code` and `expected_parameters`, and renders in each language."""
    assert message.code == code
    assert {name: message.parameters[name] for name in expected_parameters} == expected_parameters
    assert message.render("en").encode()
    assert message.render("vi").encode()


def get_cited_cells(error):
    """Return the (row, value) pairs that the `cells` parameter of `error` cites."""
    citations = error.parameters["cells"].parameters["cells"]
    return [(citation.parameters["row"], citation.parameters["value"]) for citation in citations]


@contextmanager
def raises_field_error(field, code, cited_cells=None, **expected_parameters):
    """Assert that the block raises `InvalidInput` with one error on `field`, and yield its info."""
    with pytest.raises(InvalidInput) as raised:
        yield raised
    [error] = raised.value.errors
    assert error.field == field
    assert_message(error.message, code, **expected_parameters)
    if cited_cells is not None:
        assert get_cited_cells(error) == cited_cells
