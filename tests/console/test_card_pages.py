"""The report of a scorecard."""

from tests.api.calls import train_version
from tests.scorecards import SPEC, generate_book


def test_report_shows_the_card_and_characteristics_as_text(app, admin):
    book = generate_book(600).replace("farm", "<i>farm")
    summary = train_version(app, "card", book, SPEC, activate=True)["summary"]
    report = admin.get_text("/console/models/card/versions/1")
    assert f"Start from {summary['base_points']} points" in report
    assert "Weight of evidence" in report
    assert "&lt;i&gt;farm" in report
    assert "<i>farm" not in report
