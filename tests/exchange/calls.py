"""Calls to the routes that export, import and evaluate a version."""

import csv
import io
import json
from pathlib import Path

from tests.harness import assert_status

CARDS_DIRECTORY = Path(__file__).parent / "cards"
SCALE = {"base": 600, "odds": 50, "double": 20}


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def format_rows(rows):
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def request_export(app, model, export_format, **query):
    path = f"/admin/models/{model}/versions/1/export"
    return app.admin.get(path, params={"format": export_format, **query})


def export_text(app, model, export_format, **query):
    response = request_export(app, model, export_format, **query)
    assert response.status_code == 200, response.text
    return response.text


def post_file(client, path, data, spec=None, **query):
    parts = {"data": ("file", data)} | ({"spec": (None, json.dumps(spec))} if spec else {})
    return client.post(path, params=query, files=parts)


def import_file(app, model, data, spec=None, **query):
    return post_file(app.admin, f"/admin/models/{model}/import", data, spec, **query)


def import_card(app, model, data, **spec):
    return assert_status(
        import_file(app, model, data, {"points": SCALE, **spec}, activate=True), 201
    )


def score_rows(app, model, rows, **query):
    query = {"model": model, "record": False, **query}
    return assert_status(app.admin.post("/score/batch", params=query, json=rows))["results"]
