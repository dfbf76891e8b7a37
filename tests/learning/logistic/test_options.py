import pytest
from pydantic import ValidationError

from loandesk.learning.logistic.options import LogisticOptions
from loandesk.messages import Message


def get_validation_error(fields):
    with pytest.raises(ValidationError) as raised:
        LogisticOptions(**fields)
    (error,) = raised.value.errors()
    return error


@pytest.mark.parametrize("shape", ["curves", "linear"])
@pytest.mark.parametrize(
    ("name", "value"), [("learning_rate", 0.1), ("iterations", 10), ("initial_weights", [0])]
)
def test_gradient_descent_option_is_rejected_with_newton(shape, name, value):
    error = get_validation_error({"shape": shape, name: value})
    assert error["ctx"]["error"].message == Message(
        "option_requires_gradient_descent", options=[name]
    )


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"shape": "linear", "pairs": 8}, "pairs_require_curves"),
        ({"solver": "gradient_descent"}, "gradient_descent_requires_linear"),
        ({"standardize": False}, "unstandardized_requires_linear"),
        ({"l2": 0}, "zero_l2_requires_linear"),
    ],
)
def test_option_incompatible_with_shape_is_rejected(fields, code):
    assert get_validation_error(fields)["ctx"]["error"].message.code == code


@pytest.mark.parametrize(("name", "value"), [("l2", -1), ("pairs", True)])
def test_invalid_option_value_is_rejected(name, value):
    assert get_validation_error({name: value})["loc"] == (name,)


@pytest.mark.parametrize("fields", [{}, {"l2": 3}, {"shape": "linear", "pairs": 0, "l2": 0}])
def test_options_round_trip_through_json(fields):
    options = LogisticOptions(**fields)
    stored = options.model_dump_json(exclude_unset=True)
    assert LogisticOptions.model_validate_json(stored).model_dump(exclude_unset=True) == fields
