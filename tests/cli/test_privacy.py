"""The `erase`, `holds` and `books` commands, and through them the client's methods."""

from loandesk.cli.exit_codes import ExitCode


def test_applicant_is_held_previewed_and_erased(run_cli):
    run_cli("score", "salary-experience", "salary=7", "experience=1", "reference=APP-1")
    assert "matches nothing" in run_cli("holds", "create", "--reference", "app-1").stderr
    hold = run_cli("holds", "create", "--reference", "APP-1", "--note", "Dispute.", "--json").json
    assert run_cli("holds", "list", "--json").json[0] == hold
    assert "Dispute." in run_cli("holds", "list").stdout

    erase = ("erase", "--reference", "APP-1")
    preview = run_cli(*erase, "--dry-run").stdout
    assert all(text in preview for text in ("1 decision", "salary-experience", hold["id"]))
    assert run_cli(*erase, exit_code=ExitCode.CONFLICT).error.code == "applicant_on_hold"
    run_cli("holds", "release", hold["id"])
    run_cli(*erase, "--model", "other", exit_code=ExitCode.NOT_FOUND)
    assert run_cli(*erase).stdout == "Erased 1 decision and 0 book rows.\n"
    assert run_cli(*erase, exit_code=ExitCode.NOT_FOUND).error.code == "erasure_no_match"
    run_cli("erase", exit_code=ExitCode.INVALID_INPUT)


def test_book_is_listed_and_deleted(run_cli):
    deleted, *remaining = run_cli("books", "list", "--json").json
    assert deleted["id"] in run_cli("books", "list").stdout
    run_cli("books", "delete", deleted["id"])
    assert run_cli("books", "list", "--json").json == remaining
    run_cli("books", "delete", deleted["id"], exit_code=ExitCode.NOT_FOUND)
