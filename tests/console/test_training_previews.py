"""A preview shows what training gives, for an upload and for a version's stored book."""

import io
import json
import random
import re

import pytest

from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.services.models.training_previews import VersionBook
from tests.console.browsing import ConsoleClient, find_message_codes
from tests.harness import assert_status

SPEC = {
    "algorithm": "logistic",
    "options": {"shape": "scorecard"},
    "target": "y",
    "good": "paid",
    "exclude": ["note"],
    "columns": {"score": {"special": [-9]}},
}
FIELDS = {"method": "scorecard", "target": "y", "good": "paid"}


def generate_book(row_count=600):
    rng, lines = random.Random(1), ["score,home,note,y"]
    for _ in range(row_count):
        score, home = rng.choice([-9, *[rng.uniform(0, 100)] * 9]), rng.choice("ABC")
        is_good = rng.random() < 0.3 + score / 200 + 0.2 * (home == "A")
        lines.append(f"{score:.4f},{home},{rng.choice('xz')},{'paid' if is_good else 'lost'}")
    return "\n".join(lines)


BOOK = generate_book()


@pytest.fixture(scope="module")
def version(app):
    return assert_status(app.train("card", BOOK, SPEC), 201)


def preview_training(app, source, spec=SPEC, **options):
    spec = TRAINING_SPEC_ADAPTER.validate_python(spec)
    return app.services.training_previews.preview_training(source, spec, **options)


def test_preview_has_the_card_and_validation_of_the_trained_version(app, version):
    preview = preview_training(app, io.BytesIO(BOOK.encode()), is_validated=True)
    assert preview.validation["auc"] == version["validation"]["auc"]
    card = {(row["feature"], row["bin"]): row["points"] for row in version["summary"]["card"]}
    points = {
        (name, item.definition["bin"]): item.points
        for name, input_preview in preview.inputs.items()
        for item in input_preview.bins
    }
    # No loan is blank or has another category.
    assert points == {key: card[key] for key in card if not key[1].startswith("(")}
    assert preview_training(app, VersionBook("card", 1)).inputs == preview.inputs


def test_bin_figures_and_auc_match_a_direct_count(app, version):
    spec = SPEC | {
        "features": ["score"],
        "columns": {"score": {"special": [-9], "bins": [50, 200]}},
    }
    preview = preview_training(app, VersionBook("card", 1), spec)
    rows = [line.split(",") for line in BOOK.splitlines()[1:]]
    indices = [3 if float(row[0]) == -9 else int(float(row[0]) >= 50) for row in rows]
    bins = preview.inputs["score"].bins
    assert [item.row_count for item in bins] == [indices.count(index) for index in range(4)]
    assert (bins[2].bad_rate, bins[2].split_edge) == (None, None)
    assert 15 <= bins[0].split_edge <= 35
    good, bad = (
        [bins[index].points for index, row in zip(indices, rows, strict=True) if row[3] == outcome]
        for outcome in ("paid", "lost")
    )
    concordance = sum((g > b) + (g == b) / 2 for g in good for b in bad) / len(good) / len(bad)
    assert preview.training_auc == pytest.approx(concordance)


def test_leak_and_absent_codes_are_reported_beside_the_figures(admin):
    header, *lines = BOOK.splitlines()
    book = "\n".join([f"{header},x", *(f"{line},{int('paid' in line)}" for line in lines)])
    fields = FIELDS | {"special:score": "-9; -8", "column_defaults.special": "-9; 77"}
    html = admin.post("/console/train/preview", book, **fields).text
    assert set(find_message_codes(html)) == {
        "leakage_pure_group",
        "special_codes_absent",
        "default_special_codes_absent",
    }
    fields = FIELDS | {"known_at_application:x": "on"}
    html = admin.post("/console/train/preview", book, **fields).text
    assert "leakage_pure_group" not in html
    assert "AUC in training" in html


def test_stored_book_is_listed_with_its_spec_and_without_its_cells(admin, version):
    assert 'name="from_version" value="1"' in admin.get_text("/console/train", model="card")
    html = admin.post("/console/train/inspect", model="card", from_version=1).text
    assert 'name="special:score" value="-9"' in html
    assert re.search(
        r'value="scorecard" checked.*name="role:note".*?"exclude" selected', html, re.S
    )
    assert re.findall(r"\d\.\d{4}", html) == []


def test_deleted_book_can_be_replaced_by_a_file(app, admin):
    book_id = assert_status(app.train("deleted", BOOK, SPEC | {"validation": "none"}), 201)["book"]
    assert app.admin.delete(f"/admin/books/{book_id}").is_success
    fields = {"model": "deleted", "from_version": 1}
    response = admin.post("/console/train/preview", **fields, **FIELDS)
    assert find_message_codes(response.text) == ["book_deleted"]
    html = admin.post("/console/train/inspect", BOOK, **fields).text
    assert 'name="no_validation" checked' in html


def test_stored_book_is_outside_the_scope_of_another_model(app, version):
    body = {"name": "scoped", "role": "analyst", "models": ["salary-experience"]}
    key = assert_status(app.admin.post("/admin/keys", json=body), 201)["key"]
    visitor = ConsoleClient(app, key)
    for path in ("/console/train/inspect", "/console/train/preview"):
        fields = {"model": "card", "from_version": 1, "extra_spec": json.dumps(SPEC)}
        assert visitor.post(path, **fields).status_code == 403
