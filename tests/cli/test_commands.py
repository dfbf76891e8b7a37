import json
import re
import shutil
from pathlib import Path

import pytest

from loandesk import Client
from loandesk.messages import Message
from tests.harness import assert_status, find_free_port

MODEL = "salary-experience"
APPLICANT = ("salary=7", "experience=1")


@pytest.fixture
def restore_policy(run_cli):
    """Reactivate the first policy of MODEL after the test, because the server is shared."""
    yield
    run_cli("activate", MODEL, "--policy", 1, "--accept-new-inputs")


def test_json_output_equals_the_api_response(run_cli, server):
    fields = ("salary=7.125", "experience=", "reference=1.10")
    decision_id = run_cli("score", MODEL, *fields, "--json").json["id"]
    detail = assert_status(server.admin.get(f"/decisions/{decision_id}"))
    assert detail["reference"] == "1.10"
    assert detail["applicant"] == {"salary": 7.125, "experience": None}
    assert run_cli("decisions", decision_id, "--json").json == detail
    assert run_cli("decisions", "--awaiting-review", "--limit", 1, "--json").json == [detail]


def test_explain_prints_tree_path_and_counterfactuals(run_cli):
    fields = ("savings=high", "assets=medium", "income=25")
    decision_id = run_cli("score", "savings-assets-income", *fields, "--json").json["id"]
    stdout = run_cli("explain", "--decision", decision_id).stdout
    assert re.search(r"├─ assets = medium +66.7% +\+6.7 +█+│█+·+ +4\n└─ savings", stdout)
    assert "savings = low (66.7%)" in stdout


def test_probability_just_below_threshold_is_printed_as_lower(run_cli):
    stdout = run_cli("explain", MODEL, *APPLICANT, "--threshold", 0.7323).stdout
    assert "73.227% of a good outcome; the threshold is 73.230%" in stdout
    assert stdout.split("└─")[1].split("│")[0].endswith("·")


def test_batch_with_row_error_exits_with_1_and_is_replayed_by_idempotency_key(run_cli):
    Path("in.csv").write_text("reference;salary;experience\nbad;much;1\n" + "batch;7,5;1\n" * 120)
    score_file = ("score", MODEL, "--file", "in.csv")
    stdout = run_cli(*score_file, exit_code=1).stdout
    assert "121 rows: 120 approved, 0 referred, 0 declined, 1 in error." in stdout
    key_arguments = stdout.split()[-2:]
    counts = run_cli(*score_file, "--output", "out.csv", *key_arguments, "--json", exit_code=1).json
    assert counts == {"approve": 120, "refer": 0, "decline": 0, "error": 1}
    run_cli(*score_file, "--dry-run", exit_code=1)
    assert len(run_cli("decisions", "--reference", "batch", "--limit", 500, "--json").json) == 120
    result = run_cli(*score_file, "--output", "in.csv", exit_code=2)
    assert result.error == Message("output_overwrites_input")


@pytest.mark.parametrize("arguments", [(), ("--output", "out.csv")])
def test_file_warnings_are_printed_on_standard_error(run_cli, arguments):
    Path("in.csv").write_text("reference,salary,experience\nI. North,,\nA1,7,1\n")
    result = run_cli("score", MODEL, "--file", "in.csv", "--dry-run", *arguments)
    assert Message("label_rows_skipped", row_count=1, rows="2").render() in result.stderr


def test_row_error_is_rendered_in_the_requested_language(run_cli):
    Path("in.csv").write_text("salary,experience\nmuch,1\n7,1\n")
    score_file = ("score", MODEL, "--file", "in.csv", "--dry-run")
    message = Message.from_json(run_cli(*score_file, "--json", exit_code=1).json[0]["error"])
    stdout = run_cli(*score_file, "--language", "vi", exit_code=1).stdout
    assert message.render("vi", "cli") in stdout
    assert message.render("en", "cli") not in stdout


@pytest.mark.parametrize(
    "arguments", [("score", MODEL), ("score", "unknown", *APPLICANT), ("explain", MODEL, "x=1")]
)
def test_error_is_rendered_in_the_requested_language(run_cli, arguments):
    exit_code = 4 if "unknown" in arguments else 2
    result = run_cli(*arguments, "--language", "vi", exit_code=exit_code)
    assert result.stderr == f"loandesk: {result.error.render('vi', 'cli')}\n"
    assert result.error.render("en", "cli") not in result.stderr


def test_rejected_outcome_is_labelled_by_reference(run_cli):
    run_cli("score", MODEL, *APPLICANT, "reference=known")
    arguments = ("outcomes", "--bad", "known", "--good", "unknown")
    stdout = run_cli(*arguments, exit_code=1).stdout
    assert stdout.startswith("1 recorded, 0 corrected, 0 unchanged, 1 rejected.")
    [rejection] = run_cli(*arguments, "--json", exit_code=1).json["rejected"]
    assert rejection["code"] == "no_match"
    assert f"- unknown: {Message.from_json(rejection).render('en', 'cli')}" in stdout


@pytest.mark.usefixtures("restore_policy")
def test_policy_options_preserve_unspecified_terms(run_cli):
    def get_terms():
        return run_cli("policy", MODEL, "--json").json["terms"]

    original_terms = get_terms()
    run_cli("policy", MODEL, "--refer-from", 0.4)
    assert "no_salary" in run_cli("policy", MODEL, "--threshold", 0.6).stdout
    assert get_terms() == {**original_terms, "threshold": 0.6, "refer_from": 0.4}
    run_cli("policy", MODEL, "--no-refer-band")
    assert get_terms() == {**original_terms, "threshold": 0.6}
    Path("minimal.json").write_text('{"threshold": 0.7}', encoding="utf-16")
    assert "Rules\n- None." in run_cli("policy", MODEL, "--replace", "minimal.json").stdout
    run_cli("activate", MODEL, "--policy", 1)
    run_cli("policy", MODEL, "--threshold", 0.5)
    assert get_terms() == original_terms


@pytest.mark.usefixtures("restore_policy")
@pytest.mark.parametrize(
    ("operator", "value", "expected_condition", "expected_input_type", "matching_input"),
    [
        ("==", True, "== true", "true, false", "true"),
        ("!=", True, "!= true", "true, false", "false"),
        ("in", [False], "in false", "true, false", "false"),
        ("==", "true", '== "true"', "text", "true"),
        ("==", "007", '== "007"', "text", "007"),
        ("in", ["Huế, VN", "b"], 'in "Huế, VN", "b"', "text", "Huế, VN"),
        ("in", [True, 7, "x"], 'in true, 7, "x"', "text", "x"),
        ("==", 0, "== 0", "a number", "0"),
        ("==", 1234567890123456, "== 1234567890123456", "a number", "1234567890123456"),
        ("<", 0.1234567890123, "< 0.1234567890123", "a number", "0.1"),
        ("not in", [1, -2.5], "not in 1, -2.5", "a number", "3"),
    ],
)
def test_rule_value_is_printed_in_every_view(
    run_cli, operator, value, expected_condition, expected_input_type, matching_input
):
    rule = {"field": "flag", "operator": operator, "value": value}
    policy = {"threshold": 0.5, "rules": [rule | {"decision": "decline", "code": "flagged"}]}
    Path("policy.json").write_text(json.dumps(policy))
    expected_rule = f"- decline if flag {expected_condition} (flagged)\n"

    result = run_cli("policy", MODEL, "--replace", "policy.json", "--accept-new-inputs")
    assert expected_rule in result.stdout
    assert expected_rule in run_cli("policy", MODEL).stdout
    assert "in force" in run_cli("policy", MODEL, "--history").stdout
    assert re.search(rf"^flag .*  {expected_input_type}$", run_cli("models", MODEL).stdout, re.M)

    fields = (*APPLICANT, f"flag={matching_input}")
    assert re.match(r"Decision +decline", run_cli("explain", MODEL, *fields).stdout)
    assert re.match(r"Decision +decline", run_cli("score", MODEL, *fields).stdout)
    decision_id = run_cli("decisions", "--json").json[0]["id"]
    assert re.search(rf"^flag +{matching_input}$", run_cli("decisions", decision_id).stdout, re.M)


def test_proposed_policy_prints_the_approval_command(run_cli, start_server):
    server = start_server(require_second_approver=True)
    result = run_cli("policy", MODEL, "--threshold", 0.6, url=server.url, key=server.admin_key)
    assert f"Another admin must run: loandesk activate {MODEL} --policy 2" in result.stdout


def test_key_secret_is_printed_once_and_key_can_be_revoked(run_cli):
    secret = run_cli("keys", "create", "shop", "--role", "client").stdout.strip()
    run_cli("models", key=secret)
    assert "client" in run_cli("keys", key=secret, exit_code=3).error.parameters.values()
    list_result = run_cli("keys", "--json")
    revoke_result = run_cli("keys", "revoke", secret, exit_code=2)
    assert revoke_result.error == Message("secret_passed_as_key_id")
    assert secret not in list_result.stdout + revoke_result.stderr
    run_cli("keys", "revoke", list_result.json[-1]["id"])
    run_cli("models", key=secret, exit_code=3)


def test_keys_create_sets_limits_and_end_sessions_counts_sessions(run_cli):
    limits = ("--model", MODEL, "--expires-at", "2100-01-01", "--rate-limit", "2.5")
    key_id = run_cli("keys", "create", "kiosk", "--role", "client", *limits, "--json").json["id"]
    assert f"{MODEL}, 2.5/s, until 2100-01-01 00:00 UTC" in run_cli("keys").stdout
    assert run_cli("keys", "end-sessions", key_id, "--json").json == {"sessions": 0}


def test_keys_create_with_the_same_idempotency_key_creates_one_key(run_cli):
    arguments = ("keys", "create", "branch", "--role", "client", "--idempotency-key", "branch-1")
    key_id = run_cli(*arguments, "--json").json["id"]
    repeated_result = run_cli(*arguments, exit_code=5)
    assert key_id in repeated_result.stderr
    assert not repeated_result.stdout
    keys = run_cli("keys", "--json").json
    assert [key["id"] for key in keys if key["name"] == "branch"] == [key_id]


def test_train_with_the_same_idempotency_key_creates_one_version(run_cli):
    def count_versions():
        return len(run_cli("models", MODEL, "--history", "--json").json)

    initial_count = count_versions()
    arguments = ("train", MODEL, "--idempotency-key", "quarterly", "--json")
    assert run_cli(*arguments).json == run_cli(*arguments).json
    assert count_versions() == initial_count + 1


def test_local_admin_key_is_used_only_for_a_loopback_url(run_cli, server, monkeypatch):
    assert run_cli("models", key="", exit_code=3).error == Message("key_not_configured")
    Path("data").mkdir()
    Path("data/admin.key").write_text(f"{server.admin_key}\n")
    run_cli("models", key="")
    shutil.copy("data/admin.key", "copy.key")
    run_cli("models", key="", key_file="copy.key")
    result = run_cli("models", key="", key_file=server.admin_key, exit_code=3)
    assert result.error.code == "key_file_unreadable"
    monkeypatch.setattr(Client, "__init__", lambda *_, **__: pytest.fail("The key was used."))
    result = run_cli("models", key="", url="http://127.0.0.1.invalid", exit_code=3)
    assert result.error == Message("key_not_configured")


def assert_single_error_line(result):
    assert result.stderr.splitlines() == [f"loandesk: {result.error.render('en', 'cli')}"]
    assert not result.stdout


@pytest.mark.parametrize(
    ("settings", "exit_code", "expected_code", "expected_parameters"),
    [
        ({"key": "wrong"}, 3, "configured_key_rejected", {"source": "LOANDESK_KEY"}),
        ({"url": "127.0.0.1"}, 2, "invalid_server_url", {}),
        ({"retry_seconds": "long"}, 2, "invalid_retry_seconds", {}),
    ],
)
def test_invalid_environment_variable_prints_one_error_line(
    run_cli, settings, exit_code, expected_code, expected_parameters
):
    result = run_cli("models", exit_code=exit_code, **settings)
    assert result.error.code == expected_code
    assert expected_parameters.items() <= result.error.parameters.items()
    assert_single_error_line(result)


@pytest.mark.parametrize(
    ("arguments", "expected_code", "expected_parameters"),
    [
        (["score", MODEL], "applicant_argument_missing", {}),
        (["score", MODEL, "in.csv"], "invalid_assignment_argument", {"argument": "in.csv"}),
        (["score", MODEL, *APPLICANT, "salary=8"], "duplicate_argument_name", {"name": "salary"}),
        (
            ["score", MODEL, *APPLICANT, "--dry-run"],
            "option_requires_option",
            {"option": "--dry-run", "required_option": "--file"},
        ),
        (
            ["score", MODEL, "--file", "none.csv"],
            "file_access_failed",
            {"path": "none.csv", "cause": "No such file or directory"},
        ),
        (["score", MODEL, "--applicant", __file__], "json_file_invalid", {"source": __file__}),
        (
            ["score", MODEL, "--file", __file__, "--output", "/dev/null"],
            "output_not_regular_file",
            {},
        ),
        (
            ["outcomes", "--good", "A", "--sheet", "March"],
            "option_requires_option",
            {"option": "--sheet", "required_option": "FILE"},
        ),
        (
            ["decisions", "1", "--model", MODEL],
            "conflicting_options",
            {"option": "--model", "other_option": "ID"},
        ),
        (
            ["train", MODEL, "--algorithm", "c45"],
            "spec_options_incomplete",
            {"option": "--algorithm"},
        ),
    ],
)
def test_invalid_argument_prints_one_error_line(
    run_cli, arguments, expected_code, expected_parameters
):
    result = run_cli(*arguments, exit_code=2)
    assert result.error.code == expected_code
    assert expected_parameters.items() <= result.error.parameters.items()
    assert_single_error_line(result)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_remedy"),
    [(["models", "salary"], 4, "`loandesk models`"), (["train", "new"], 2, "--spec")],
)
def test_server_error_states_the_remedy_in_cli_terms(
    run_cli, arguments, exit_code, expected_remedy
):
    result = run_cli(*arguments, exit_code=exit_code)
    assert expected_remedy in result.stderr
    assert expected_remedy not in result.error.render("en", "api")
    assert_single_error_line(result)


def test_stopped_server_prints_one_error_line(run_cli):
    url = f"http://127.0.0.1:{find_free_port()}"
    result = run_cli("score", MODEL, *APPLICANT, url=url, exit_code=6)
    assert (result.error.code, result.error.parameters["url"]) == ("connection_failed", url)
    assert_single_error_line(result)


def test_keyboard_interrupt_cancels_the_training_job(run_cli, server, monkeypatch):
    job_ids = []

    def raise_interrupt(client, job, progress):
        job_ids.append(job)
        raise KeyboardInterrupt

    monkeypatch.setattr(Client, "wait_for_training", raise_interrupt)
    stderr = run_cli("train", MODEL, exit_code=130).stderr
    assert Message("training_job_cancelled").render() in stderr
    assert assert_status(server.admin.get(f"/admin/jobs/{job_ids[0]}"))["state"] == "cancelled"


def test_markup_and_control_characters_are_printed_literally(run_cli):
    raw_text = "[red]<b>x</b>[/no]:smile:\x1b[2J\x9b\u202e"
    escaped_text = r"[red]<b>x</b>[/no]:smile:\x1b[2J\x9b\u202e"
    column, category, reference = f"c{raw_text}c", f"v{raw_text}v", f"r{raw_text}r"
    rows = [(category, "n")] * 30 + [(category, "y"), ("plain", "n")] * 10 + [("plain", "y")] * 30
    Path("book.json").write_text(json.dumps([{column: value, "ok": ok} for value, ok in rows]))
    Path("in.json").write_text(json.dumps([{column: category, "reference": reference}]))
    rule = {"field": column, "operator": "==", "value": category, "decision": "refer", "code": "x"}
    Path("policy.json").write_text(json.dumps({"threshold": 0.5, "rules": [rule]}))
    fields = (f"{column}={category}", f"reference={reference}")

    results = [
        run_cli("train", "markup", "book.json", "--target", "ok", "--good", "y", "--activate"),
        run_cli("models", "markup"),
        run_cli("explain", "markup", *fields),
        run_cli("score", "markup", *fields),
        run_cli("score", "markup", "--file", "in.json"),
        run_cli("decisions", "--model", "markup"),
        run_cli("decisions", run_cli("decisions", "--json").json[0]["id"]),
        run_cli("policy", "markup", "--replace", "policy.json"),
        run_cli("outcomes", "--good", reference, exit_code=1),
        run_cli("score", "markup", "other=1", exit_code=2),
    ]
    for result in results:
        assert escaped_text in result.stdout + result.stderr
    for result in [*results, run_cli("models", "markup", "--json"), run_cli("monitor", "markup")]:
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
