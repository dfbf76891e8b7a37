import csv
import io
import json
import subprocess

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import DatasetSpec
from loandesk.sample_data import SAMPLE_SPEC, write_sample
from tests.harness import LOANDESK_COMMAND


def generate_csv(row_count, seed=0, drift=0.0):
    output = io.StringIO()
    write_sample(output, row_count, seed, drift)
    return output.getvalue()


def generate_rows(row_count, **options):
    return list(csv.DictReader(io.StringIO(generate_csv(row_count, **options))))


def test_output_is_deterministic_and_ids_are_unique_across_seeds():
    assert generate_csv(50, seed=1) == generate_csv(50, seed=1)
    ids = {row["loan_id"] for seed in (1, 2) for row in generate_rows(50, seed=seed)}
    assert len(ids) == 100


def test_drift_changes_only_income_and_outcome():
    row_pairs = zip(generate_rows(2000), generate_rows(2000, drift=1), strict=True)
    changed = {name for row, drifted in row_pairs for name in row if row[name] != drifted[name]}
    assert changed == {"income", "outcome"}


def test_sample_has_realistic_bad_rate_and_auc(tmp_path):
    # More rows than one generated block, so that date order is checked across blocks.
    path = tmp_path / "sample.csv"
    path.write_text(generate_csv(60_000), encoding="utf-8")
    spec = DatasetSpec(**{key: value for key, value in SAMPLE_SPEC.items() if key != "algorithm"})
    _, dataset = load_dataset(path, spec, Limits())
    assert (dataset.values.shape, dataset.warnings) == ((60_000, 20), ())
    assert 0.85 < dataset.good.mean() < 0.9
    assert (np.diff(dataset.dates) >= np.timedelta64(0, "D")).all()

    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression())
    model.fit(dataset.values[:5000], dataset.good[:5000])
    probabilities = model.predict_proba(dataset.values[5000:])[:, 1]
    assert 0.72 < roc_auc_score(dataset.good[5000:], probabilities) < 0.85


def test_sample_command_writes_csv_and_spec(tmp_path):
    def run_command(*arguments):
        command = [LOANDESK_COMMAND, "sample", "--rows", "20", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_command("--seed", "3", "--spec", "spec.json").stdout == generate_csv(20, seed=3)
    assert json.loads((tmp_path / "spec.json").read_text(encoding="utf-8")) == SAMPLE_SPEC
    assert "--drift" in run_command("--drift", "nan").stderr
    assert "nowhere/book.csv" in run_command("nowhere/book.csv").stderr


def test_sample_command_overwrites_only_samples(tmp_path):
    def run_command():
        command = [LOANDESK_COMMAND, "sample", "book.csv", "--rows", "5", "--spec", "spec.json"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for name, content in (("book.csv", "loan_id,income\nL-1,5\n"), ("spec.json", '{"good": 1}')):
        (tmp_path / name).write_text(content)
        result = run_command()
        assert (result.returncode, name in result.stderr) == (2, True)
        assert [path.read_text() for path in tmp_path.iterdir()] == [content]
        (tmp_path / name).unlink()
    assert [run_command().returncode, run_command().returncode] == [0, 0]
