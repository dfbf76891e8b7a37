"""A release that changes a model's inputs requires accept_new_inputs."""

import pytest

from tests.api.calls import activate_version, train_version
from tests.api.messages import assert_error
from tests.books import APPLICANT, FAST_SPEC, generate_book, scale_incomes
from tests.harness import assert_status

BOOK = generate_book()
AGE_RULE = {"field": "age", "operator": "<", "value": 18, "decision": "decline", "code": "minor"}
SPECIAL_CODE_SPEC = {**FAST_SPEC, "columns": {"debt": {"special": [-9]}}}


def test_new_input_requires_acceptance(app):
    train_version(app, "extended", BOOK, FAST_SPEC, activate=True)
    train_version(app, "extended", generate_book(extra_column="children"))
    assert app.score("extended", {**APPLICANT, "children": 2})["version"] == 1
    for method, path, body, new_field in (
        ("POST", "activate", {"version": 2}, "children"),
        ("PUT", "policy", {"threshold": 0.5, "rules": [AGE_RULE]}, "age"),
    ):
        url = f"/admin/models/extended/{path}"
        response = app.admin.request(method, url, json=body)
        assert len(assert_error(response, 409, "input_added", new_field)["errors"]) == 1
        assert_status(app.admin.request(method, url, json={**body, "accept_new_inputs": True}))
    decision = app.score("extended", {**APPLICANT, "children": 2, "age": 17})
    assert (decision["decision"], decision["reasons"][0]["code"]) == ("decline", "minor")


@pytest.fixture(scope="module")
def model(app):
    """A model with a rule on `debt`. Its live version 2 has the same inputs as version 1."""
    train_version(app, "changed", BOOK, SPECIAL_CODE_SPEC, activate=True)
    policy = {"threshold": 0.5, "rules": [AGE_RULE | {"field": "debt", "operator": "=="}]}
    assert_status(app.admin.put("/admin/models/changed/policy", json=policy))
    train_version(app, "changed", generate_book(seed=1), SPECIAL_CODE_SPEC, activate=True)
    return "changed"


@pytest.mark.parametrize(
    ("book", "spec_changes", "field", "code", "parameters"),
    [
        (
            BOOK.replace("loan_id", "contract_id"),
            {},
            "loan_id",
            "id_column_changed",
            {"fields": ["contract_id", "reference"]},
        ),
        (scale_incomes(BOOK), {}, "income", "input_scale_changed", {}),
        (BOOK, {"columns": {}}, "debt", "input_special_code_dropped", {"special_code": -9}),
        (BOOK, {"exclude": ["debt"]}, "debt", "input_scale_unknown", {}),
        (
            BOOK.replace(",M,", ",1,").replace(",F,", ",2,"),
            {},
            "sex",
            "input_type_changed",
            {"old_type": "category", "new_type": "number"},
        ),
        (
            BOOK.replace(",M,", ",Nam,").replace(",F,", ",Nữ,"),
            {},
            "sex",
            "input_categories_changed",
            {},
        ),
        (
            BOOK,
            {"columns": {"debt": {"type": "category"}}},
            "debt",
            "input_type_changed",
            {"old_type": "number", "new_type": "category"},
        ),
    ],
    ids=["id", "scale", "special-code", "excluded", "to-number", "categories", "to-category"],
)
def test_changed_input_requires_acceptance(app, model, book, spec_changes, field, code, parameters):
    activate_version(app, model, 2, accept_new_inputs=True)
    version = train_version(app, model, book, SPECIAL_CODE_SPEC | spec_changes)["version"]
    response = app.admin.post(f"/admin/models/{model}/activate", json={"version": version})
    assert len(assert_error(response, 409, code, field, **parameters)["errors"]) == 1
    activate_version(app, model, version, accept_new_inputs=True)
