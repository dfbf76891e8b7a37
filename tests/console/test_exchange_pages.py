"""Export, import and evaluation through the console."""

from tests.console.browsing import generate_sample_csv
from tests.harness import assert_status


def test_exported_version_is_imported_and_evaluated_as_by_the_api(app, admin):
    spec = {"algorithm": "c45", "target": "outcome", "good": "good", "validation": "none"}
    assert_status(app.train("source", generate_sample_csv(600), spec), 201)
    document = admin.get_text("/console/models/source/versions/1/export", format="json")
    response = admin.post("/console/import", document, model="copy")
    assert "The version is imported." in admin.get_text(response.headers["location"])

    book = generate_sample_csv(400, seed=1)
    response = app.admin.post("/admin/models/source/versions/1/evaluate", files={"data": book})
    url = "/console/models/copy/versions/1/evaluate"
    html = admin.post(url, book, target="outcome", good="good").text
    assert f"<dd>{assert_status(response)['auc']:.3f}" in html


def test_points_table_requires_its_whole_scale(admin):
    table = 'Variable,Bin,Points\nage,"(-inf, 30)",500\nage,"[30, inf)",600\n'
    fields = {"model": "table", "base": "600", "odds": "50"}
    assert admin.post("/console/import", table, **fields).status_code == 422
    assert admin.post("/console/import", table, double="20", **fields).status_code == 303
