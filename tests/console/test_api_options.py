"""Forms that pass an option of their API route: a candidate, a metadata filter, special codes."""

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, get_json
from tests.console.browsing import LOGISTIC_URL, ConsoleClient, find_message_codes, parse_csv


def test_candidate_is_tried_but_never_recorded(app, admin):
    url = f"{LOGISTIC_URL}/try"
    assert f"{url}?version=2" in admin.get_text(f"{LOGISTIC_URL}/versions/2")
    form = admin.get_text(url, version=2)
    assert 'name="version" value="2"' in form
    assert "/decide" not in form
    assert 'name="record"' not in form
    fields = {f"input:{name}": value for name, value in SALARY_APPLICANT.items()} | {"version": 2}
    expected = app.score(SALARY_MODEL, SALARY_APPLICANT, "/explain", version=2)["probability"]
    assert f"{expected:.1%}" in admin.post(url, **fields).text
    response = admin.post(f"{LOGISTIC_URL}/batch", "salary,experience\n7,1\n", version=2)
    assert [row["version"] for row in parse_csv(response.text)] == ["2"]
    client = ConsoleClient(app, app.create_key("client")["key"])
    client.get_text(url, 403, version=2)
    assert client.post(url, **fields).status_code == 403


def test_decisions_are_searched_and_exported_by_metadata(app, admin):
    for branch in ("north", "south"):
        applicant = SALARY_APPLICANT | {"reference": branch.upper(), "metadata": {"branch": branch}}
        app.score(SALARY_MODEL, applicant)
    html = admin.get_text("/console/decisions", metadata="branch:north")
    assert ("NORTH" in html, "SOUTH" in html) == (True, False)
    rows = parse_csv(admin.post("/console/decisions/export", metadata="branch:south").text)
    assert [row["reference"] for row in rows] == ["SOUTH"]
    html = admin.get_text("/console/decisions", 422, metadata="north")
    assert "metadata_filter_invalid" in find_message_codes(html)


def test_points_table_is_imported_with_special_codes_and_a_note(app, admin):
    table = 'Variable,Bin,Points\nage,"(-inf, 30)",500\nage,"[30, inf)",600\nage,Special,450\n'
    fields = {"model": "codes", "base": "600", "odds": "50", "double": "20", "note": "Vendor card"}
    assert admin.post("/console/import", table, special="-9; -8", **fields).status_code == 303
    assert get_json(app, "/admin/models/codes/versions/1")["note"] == "Vendor card"
    assert app.score("codes", {"age": -8}, "/explain", version=1)["points"] == 450
