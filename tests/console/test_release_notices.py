"""The activation and policy pages warn wherever the API rejects a release."""

import pytest

from tests.console.browsing import find_message_codes
from tests.harness import assert_problem, assert_status

ACCEPT_CHECKBOX = 'name="accept_new_inputs"'
RULE = {"field": "debt", "operator": ">", "value": 50, "decision": "decline", "code": "high_debt"}


def train_version(app, model, monitored_columns, **query):
    """Train a version whose only feature is `income`, on a book that also has a `debt` column."""
    rows = [f"{n},{n % 9 * 10},{int(n % 10 < n // 4)}" for n in range(1, 41)]
    spec = {"algorithm": "logistic", "target": "y", "good": 1, "features": ["income"]}
    spec["monitor"] = monitored_columns
    assert_status(app.train(model, "\n".join(["income,debt,y", *rows]), spec, **query), 201)


def set_rules(app, model, rules):
    url = f"/admin/models/{model}/policy?accept_new_inputs=true"
    assert_status(app.admin.put(url, json={"threshold": 0.5, "rules": rules}))


def get_rejection_codes(app, model, status, **request):
    """Return the field errors' codes with which the API rejects the activation `request`."""
    problem = assert_problem(
        app.admin.post(f"/admin/models/{model}/activate", json=request), status
    )
    assert problem["errors"]
    return {error["code"] for error in problem["errors"]}


@pytest.fixture
def model(app, request):
    """The name of a new model whose version 1 is live."""
    name = request.node.name
    train_version(app, name, ["debt"], activate=True)
    return name


def test_pages_warn_if_a_version_changes_a_rule_field(app, admin, model):
    url = f"/console/models/{model}"
    # Version 2 leaves `debt` out, so it has no range to check the rule's field against.
    train_version(app, model, [])
    assert ACCEPT_CHECKBOX not in admin.get_text(f"{url}/versions/2/activation")

    set_rules(app, model, [RULE])
    assert get_rejection_codes(app, model, 409, version=2) == {"input_scale_unknown"}
    html = admin.get_text(f"{url}/versions/2/activation")
    assert "input_scale_unknown" in find_message_codes(html)
    assert ACCEPT_CHECKBOX in html
    assert "input_scale_unknown" in find_message_codes(admin.get_text(f"{url}/policy", version=2))
    assert admin.post(f"{url}/versions/2/activate").status_code == 409
    assert admin.post(f"{url}/versions/2/activate", accept_new_inputs="on").status_code == 303


def test_pages_warn_if_a_stored_policy_adds_an_input(app, admin, model):
    url = f"/console/models/{model}"
    train_version(app, model, ["debt"])
    set_rules(app, model, [RULE])
    set_rules(app, model, [])
    assert get_rejection_codes(app, model, 409, policy=2) == {"input_added"}
    assert find_message_codes(admin.post(f"{url}/policies/2/activate").text) == ["input_added"]
    fieldset = admin.get_text(f"{url}/versions/2/activation").partition('data-case="2"')[2]
    assert find_message_codes(fieldset) == ["input_added"]
    assert ACCEPT_CHECKBOX in fieldset


def test_pages_open_if_the_policy_is_invalid_for_a_version(app, admin, model):
    url = f"/console/models/{model}"
    set_rules(app, model, [RULE])
    spec = {"algorithm": "logistic", "target": "y", "good": 1}
    book = "debt,y\n" + "high,0\nlow,1\nlow,1\nhigh,1\n" * 10
    assert_status(app.train(model, book, spec), 201)
    expected_codes = get_rejection_codes(app, model, 422, version=2)
    for path in ("versions/2/activation", "policy?version=2"):
        assert expected_codes <= set(find_message_codes(admin.get_text(f"{url}/{path}")))
