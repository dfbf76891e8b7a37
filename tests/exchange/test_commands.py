"""The command line's export, import and evaluation, against a server."""

import json

from tests.exchange.calls import CARDS_DIRECTORY


def test_card_is_imported_evaluated_and_exported(server, tmp_path):
    def run_command(*arguments, exit_code=0):
        process = server.run_command(*map(str, arguments), url=server.url, key=server.admin_key)
        assert process.returncode == exit_code, process.stderr
        return process.stdout + process.stderr

    card, book = CARDS_DIRECTORY / "scorecardpy.csv", CARDS_DIRECTORY / "applicants.csv"
    output = run_command("import-model", "card", card, "--points", 600, 50, 20, "--note", "Bureau")
    assert "Bureau" in output
    output = run_command(
        "evaluate", "card", 1, book, "--target", "bad", "--good", 0, "--monitor", "home"
    )
    assert "AUC" in output
    assert "nhà trọ" in output
    fields = ("income=10", "debt=0.5", "months=3", "home=own")
    explanation = json.loads(run_command("explain", "card", *fields, "--version", 1, "--json"))
    assert explanation["version"] == 1
    run_command("export-model", "card", 1, tmp_path / "card.sql", "--table", "loans")
    assert 'FROM "loans"' in (tmp_path / "card.sql").read_text()
    run_command("export-model", "card", 1, tmp_path / "card.json")
    run_command("import-model", "copy", tmp_path / "card.json", "--activate")
