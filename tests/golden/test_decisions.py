"""Stored models of each kind still give the decisions that `generate.py` pinned."""

import json
import lzma
from pathlib import Path

import pytest

from loandesk.artifact import ModelArtifact
from loandesk.schemas.decisions import RESULT_FIELDS
from loandesk.scoring.policy import Policy
from loandesk.services.models.registry import Deployment

GOLDEN = json.loads(lzma.decompress(Path(__file__).with_name("decisions.json.xz").read_bytes()))


def round_floats(document):
    """Return `document` with 8 significant digits, since `exp` differs between processors."""
    return json.loads(json.dumps(document), parse_float=lambda text: f"{float(text):.8g}")


def decide_rows(engine, rows):
    results = engine.decide_rows(rows, engine.encoder.encode(rows), engine.policy.threshold, "en")
    return [list(values) for values in zip(*results, strict=True)]


@pytest.mark.parametrize("name", GOLDEN["cases"])
def test_decisions_equal_the_pinned_ones_alone_and_in_groups(name):
    case = GOLDEN["cases"][name]
    artifact = ModelArtifact.model_validate(case["artifact"])
    engine = artifact.create_engine(Policy.from_stored_terms(case["policy"]))
    known_names = (*artifact.columns_by_name, "listed")
    validator = Deployment(name, 1, 1, artifact, engine, known_names).validator
    rows = [validator.validate(applicant).values for applicant in GOLDEN["applicants"]]

    results = decide_rows(engine, rows)
    expected = [[result.get(field) for field in RESULT_FIELDS] for result in case["results"]]
    assert round_floats(results) == round_floats(expected)
    assert [decide_rows(engine, [row])[0] for row in rows] == results
    # Large groups take other code paths.
    assert decide_rows(engine, rows * 30) == results * 30
