"""Inspection, scorecards and outcome classes on the command line."""

import json
import re
from pathlib import Path

from tests.scorecards import generate_book

TARGET = ("--target", "status", "--good", "paid")


def test_inspect_train_and_print_a_card(run_cli):
    Path("book.csv").write_text(generate_book(600))
    assert "status: late, lost, paid" in run_cli("inspect", "book.csv").stdout
    stdout = run_cli("inspect", "book.csv", *TARGET, "--bad", "lost", "--bins").stdout
    assert re.search(r"farm +\d+ +\d+\.\d% +-\d\.\d{3}", stdout)

    options = ("--shape", "scorecard", "--multiclass", "--activate")
    stdout = run_cli("train", "card", "book.csv", *TARGET, *options).stdout
    assert re.search(r"Base points +\d+\nincome +\[-inf, [\d.]+\) +-\d+\n", stdout)
    assert "Weight of evidence" in run_cli("models", "card", 1, "--characteristics").stdout
    stdout = run_cli("score", "card", "income=40", "arrears=0", "sector=tech", "noise=1.5").stdout
    assert re.search(r"Outcomes +paid 9\d\.\d%, late", stdout)


def test_exclude_option_adds_to_the_exclusions_of_the_spec(run_cli):
    Path("book.csv").write_text(generate_book(200))
    spec = {"algorithm": "c45", "target": "status", "good": "paid", "bad": ["late", "lost"]}
    Path("spec.json").write_text(json.dumps(spec | {"exclude": ["sector"]}))
    options = ("--spec", "spec.json", "--exclude", "noise", "--json")
    columns = run_cli("train", "exclusions", "book.csv", *options).json["columns"]
    assert [each["name"] for each in columns if each["role"] == "feature"] == ["income", "arrears"]
