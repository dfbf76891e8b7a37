"""The content and effects of pages, compared with the API."""

import random
import re
from typing import get_args

import pytest

from loandesk.console.model_views.kinds import VIEW_CLASSES
from loandesk.console.model_views.tree import TreeView
from loandesk.scoring.kinds import FittedModel
from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    ConsoleClient,
    find_message_codes,
    generate_sample_csv,
    parse_csv,
)
from tests.exchange.points_tables import sum_points
from tests.harness import assert_status, wait_until


def test_every_model_kind_has_a_view():
    model_union, _ = get_args(FittedModel.__value__)
    assert set(VIEW_CLASSES) == set(get_args(model_union))


def test_points_table_sums_to_the_scored_points(app, admin):
    spec = {"algorithm": "logistic", "target": "outcome", "good": "good"}
    assert_status(app.train("card", generate_sample_csv(1500), spec, activate=True), 201)
    table = parse_csv(admin.get_text("/console/models/card/versions/1/points.csv"))
    file = generate_sample_csv(1500, drift=1)
    batch = assert_status(app.admin.post("/score/batch?model=card", files={"data": file}))
    for applicant, result in zip(parse_csv(file)[:25], batch["results"], strict=False):
        assert round(sum_points(table, applicant)) == result["points"]

    html = admin.get_text("/console/models/card/monitoring")
    assert re.search(r'data-code="input_drift">\s*<strong>[^<]*: Income\s*<', html)
    assert html.index('id="findings"') < html.index("<svg")


def test_highlighted_path_ends_at_the_decided_leaf(app, admin):
    for savings, assets in (("high", "medium"), ("low", "medium"), ("low", "low")):
        applicant = {"savings": savings, "assets": assets, "income": 25}
        explanation = app.score("savings-assets-income", applicant, "/explain")
        fields = {f"input:{name}": value for name, value in applicant.items()}
        html = admin.post(f"{TREE_URL}/try", **fields).text
        path_rows = re.findall(r'aria-current="step">.*?</div>', html, re.DOTALL)
        assert len(path_rows) == 1 + len(explanation["path"])
        assert f"{explanation['probability']:.1%}" in path_rows[-1]
        assert f"badge {explanation['decision']}" in path_rows[-1]


def test_large_tree_is_paginated_and_links_every_child(app, admin, monkeypatch):
    monkeypatch.setattr(TreeView, "page_size", 200)
    rng, category_count = random.Random(0), 450
    rows = [
        f"p{index % category_count},{rng.random():.4f},{int(rng.random() < (0.2, 0.8)[index % 2])}"
        for index in range(20 * category_count)
    ]
    options = {"preset": "classic", "prune": False}
    spec = {"algorithm": "c45", "target": "y", "good": 1, "validation": "none", "options": options}
    version = assert_status(app.train("large", "\n".join(["district,x,y", *rows]), spec), 201)
    tree = version["summary"]["tree"]
    parent = next(node["node"] for node in tree if node["feature"] == "district")
    children = {node["node"] for node in tree if node["parent"] == parent}
    url = "/console/models/large/versions/1"
    assert admin.get_text(url).count('class="row"') <= 201 < len(children)
    offsets = range(0, category_count, 200)
    html = "".join(admin.get_text(f"{url}/tree", node=parent, offset=offset) for offset in offsets)
    assert set(map(int, re.findall(r"tree\?node=(\d+)", html))) >= children


def test_boundary_chart_omits_erased_loans(app, admin):
    rows = [f"L{index},{index % 7 + 1},{index % 5 + 1},{int(index % 3 > 0)}" for index in range(30)]
    spec = {"algorithm": "logistic", "target": "y", "good": 1, "id": "loan"}
    version = assert_status(app.train("two", "\n".join(["loan,a,b,y", *rows]), spec), 201)

    def count_markers():
        html = admin.get_text("/console/models/two/versions/1")
        return "".join(re.findall(r'class="(?:dots good|crosses bad)" d="(.*?)"', html)).count("M")

    assert count_markers() == 30
    assert_status(app.admin.post("/admin/erasures", json={"reference": "L4"}))
    assert count_markers() == 29
    assert_status(app.admin.delete(f"/admin/books/{version['book']}"), 204)
    assert count_markers() == 0


def test_resubmitted_form_is_idempotent_unless_a_value_changes(app, admin):
    def submit_applicant(salary):
        fields = {"input:salary": salary, "input:experience": "1", "reference": "TWICE"}
        return admin.post(f"{LOGISTIC_URL}/decide", form_id="a", **fields).headers["location"]

    decision_url = submit_applicant("7")
    assert submit_applicant("7") == decision_url != submit_applicant("8")
    assert len(parse_csv(admin.post("/console/decisions/export", reference="TWICE").text)) == 2
    assert_status(app.admin.post("/admin/erasures", json={"reference": "TWICE"}))
    assert "data was erased" in admin.get_text(decision_url)
    assert "TWICE" not in admin.get_text(decision_url) + admin.get_text("/console/events")


def test_resubmitted_file_is_recorded_once(app, admin):
    file = "reference,salary,experience\nVALID,7,1\nINVALID,seven,1\n"
    for form_id in ("before reload", "after reload"):
        response = admin.post(f"{LOGISTIC_URL}/batch", file, form_id=form_id, record="on")
    assert "Approved: 1. Referred: 0. Declined: 0. Failed: 1." in response.headers["x-summary"]
    valid_row, invalid_row = parse_csv(response.text)
    [decision] = assert_status(app.admin.get("/decisions?reference=VALID"))["items"]
    assert decision["id"] == valid_row["id"]
    assert "'seven'" in invalid_row["error"]


def test_finished_job_redirects_to_the_new_report(admin):
    html = admin.post("/console/retrain", model="savings-assets-income").text
    job_url = re.search(r'data-load="(.*?)"', html)[1]
    location = wait_until(lambda: admin.http.get(job_url).headers.get("location"))
    assert location == f"{TREE_URL}/versions/3"


def test_resubmitted_training_is_one_job_unless_it_failed(app, admin):
    def submit_training(target):
        book = "x,y\n" + "".join(f"{index % 9},{index % 2}\n" for index in range(40))
        fields = {"model": "once", "target": target, "good": "1", "method": "linear"}
        admin.post("/console/train", book, form_id="a", **fields)

    def count_events(kind):
        query = {"model": "once", "kind": kind}
        return len(assert_status(app.admin.get("/admin/events", params=query))["items"])

    for failure_count in (1, 2):
        submit_training("absent")
        wait_until(lambda expected=failure_count: count_events("training_failed") == expected)
    submit_training("y")
    submit_training("y")
    wait_until(lambda: count_events("version_trained"))
    assert count_events("training_requested") == 3


def test_training_form_maps_target_values_to_good_and_bad(app, admin):
    states = ("paid", "prepaid", 'written "off"', "current")
    book = "x,state\n" + "".join(f"{index % 9},{states[index % 4]}\n" for index in range(40))
    assert 'name="outcome:written%20%22off%22"' in admin.post("/console/train/inspect", book).text
    outcomes = {"paid": "good", "prepaid": "good", "written%20%22off%22": "bad", "current": ""}
    fields = {f"outcome:{state}": outcome for state, outcome in outcomes.items()}
    admin.post("/console/train", book, model="states", target="state", method="linear", **fields)
    url = "/admin/models/states/versions/1"
    wait_until(lambda: app.admin.get(url).is_success)
    version = assert_status(app.admin.get(url))
    assert (version["rows"], version["good_rows"], version["rows_left_out"]) == (30, 20, 10)


def test_chosen_input_overrules_role_inference(app, admin):
    book = "sex,gender,state\n" + "f,f,paid\nm,m,paid\nf,m,lost\nm,f,lost\nf,m,paid\n" * 4
    fields = {"target": "state", "good": "paid", "method": "linear", "role:sex": "input"}
    admin.post("/console/train", book, model="chosen", **fields)
    url = "/admin/models/chosen/versions/1"
    wait_until(lambda: app.admin.get(url).is_success)
    assert assert_status(app.admin.get(url))["features"] == ["sex"]


@pytest.mark.parametrize(
    ("fields", "expected_code"),
    [
        ({"good": ""}, "outcome_not_chosen"),
        ({"role:y": "input"}, "column_has_two_uses"),
        ({"model": "SALARY-experience"}, "model_name_differs_in_case"),
    ],
)
def test_conflicting_training_choices_are_rejected(admin, fields, expected_code):
    fields = {"model": "conflict", "target": "y", "good": "1", "method": "linear", **fields}
    response = admin.post("/console/train", "a,b,y\n1,2,1\n3,4,0\n", **fields)
    assert response.status_code == 422
    assert f'data-code="{expected_code}"' in response.text


def test_created_key_is_shown_once_and_authenticates(app, admin):
    html = admin.post("/console/keys", name="audit", role="analyst").text
    key = re.search(r"ld_[\w-]+", html)[0]
    assert_status(app.create_http_client(key).get("/admin/events"))
    assert key not in admin.get_text("/console/keys")


def test_events_page_shows_the_live_state_at_a_timestamp(admin):
    link = f'<td><a href="{LOGISTIC_URL}/versions/1">'
    assert link in admin.get_text("/console/events", timestamp="9000-01-01T00:00")
    assert link not in admin.get_text("/console/events", timestamp="2000-01-01T00:00")


def test_second_admin_activates_a_proposed_policy(start_app):
    app = start_app(require_second_approver=True)
    author, approver = (ConsoleClient(app, app.create_key("admin")["key"]) for _ in range(2))
    rule = {"field": "assets", "operator": "in", "value": "low\r\n7", "decision": "refer"}
    rule |= {"code": "few_assets", "text_en": "", "text_vi": "Ít tài sản."}
    fields = {"threshold": "0.7", **{f"rule_{name}": value for name, value in rule.items()}}
    fields |= {"rule_when": "", "rule_overrides_decline": "false"}
    assert (
        "policy_proposed"
        in author.post_confirmed(f"{TREE_URL}/policy", **fields).headers["location"]
    )
    html = approver.get_text(f"{TREE_URL}/policy")
    assert all(text in html for text in ("few_assets", "Ít tài sản.", "600 / 50 / 20"))
    assert author.post_confirmed(f"{TREE_URL}/policies/2/activate").status_code == 403
    assert approver.post_confirmed(f"{TREE_URL}/policies/2/activate").status_code == 303
    policies = assert_status(app.admin.get("/admin/models/savings-assets-income/policies"))["items"]
    [stored_rule] = policies[0]["terms"]["rules"]
    assert policies[0]["in_force"]
    assert (stored_rule["value"], stored_rule["text"]) == (["low", "7"], {"vi": "Ít tài sản."})
    assert find_message_codes(approver.get_text(f"{TREE_URL}/policy")) == ["unseen_rule_value"]


def test_probability_near_the_threshold_has_more_decimals(app, admin):
    decision = app.score("salary-experience", {"salary": 7, "experience": 1}, threshold=0.7323)
    html = admin.get_text(f"/console/decisions/{decision['id']}")
    assert re.search(r"73\.226994%.*73\.230000%", html, re.DOTALL)


def test_policy_page_of_a_candidate_names_the_live_version(admin):
    warning = "applies at once to version 1"
    assert warning in admin.get_text(f"{LOGISTIC_URL}/policy", version=2)
    assert warning not in admin.get_text(f"{LOGISTIC_URL}/policy")
