"""Translations, number and date formats, and the escapes of control characters."""

import html
import re
from datetime import datetime
from typing import get_args

import pytest
from babel.messages.pofile import read_po
from jinja2 import nodes

from loandesk.console.control_characters import (
    escape_control_characters,
    unescape_control_characters,
)
from loandesk.console.findings import format_bin_label
from loandesk.console.formatting import Formatter
from loandesk.console.rendering import get_environment
from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.messages.catalog import LOCALE_DIRECTORY, find_template
from loandesk.schemas.admin import EventKind
from loandesk.schemas.common import Role
from tests.console.browsing import LOGISTIC_URL, ConsoleClient, generate_sample_csv, parse_csv
from tests.harness import assert_status, wait_until
from tests.webhook_receiver import Receiver

ENVIRONMENT = get_environment("en")
TEMPLATE_TREES = [
    ENVIRONMENT.parse(ENVIRONMENT.loader.get_source(ENVIRONMENT, name)[0])
    for name in ENVIRONMENT.list_templates()
]
TEMPLATE_MSGIDS = {
    arguments if isinstance(arguments, str) else arguments[0]
    for tree in TEMPLATE_TREES
    for _, _, arguments in ENVIRONMENT.extract_translations(tree)
}
UNTRANSLATED_WORDS = {"Loandesk", "AUC", "PSI", "v"}


@pytest.fixture
def vietnamese_admin(app):
    return ConsoleClient(app, app.admin_key, "vi")


def assert_shown_in_vietnamese(page_html, items):
    """Assert that `page_html` has the Vietnamese text of all JSON `items`, and not the English."""
    assert items
    page_text = html.unescape(page_html)
    for message in map(Message.from_json, items):
        assert message.render("vi", "console") in page_text
        assert message.render("en", "console") not in page_text


def list_column_reasons(columns):
    return [
        {"code": column["reason_code"], "parameters": column["reason_parameters"]}
        for column in columns
        if column["role"] == "left_out"
    ]


def test_catalog_translates_exactly_the_template_msgids():
    with (LOCALE_DIRECTORY / "en.po").open("rb") as file:
        message_codes = {entry.id for entry in read_po(file)}
    with (LOCALE_DIRECTORY / "vi.po").open("rb") as file:
        translations = {e.id: e.string for e in read_po(file) if e.id not in message_codes}
    assert set(translations) == TEMPLATE_MSGIDS
    placeholder = re.compile(r"%(?:\(\w+\)s|.)")
    for msgid, translation in translations.items():
        assert translation, msgid
        assert sorted(placeholder.findall(msgid)) == sorted(placeholder.findall(translation)), msgid


def test_no_template_msgid_is_a_message_code():
    assert [msgid for msgid in TEMPLATE_MSGIDS if find_template(msgid, "en", "console")] == []


def test_templates_have_no_text_outside_gettext_calls():
    for tree in TEMPLATE_TREES:
        markup = " ".join(node.data for node in tree.find_all(nodes.TemplateData))
        text = re.sub(r"<[^>]*>|&\w+;", " ", markup)
        assert set(re.findall(r"[^\W\d]+", text)) <= UNTRANSLATED_WORDS


def test_every_event_kind_and_role_has_a_label():
    labels = ENVIRONMENT.globals["labels"]
    assert set(labels.events) == set(get_args(EventKind.__value__))
    assert set(labels.roles) == set(get_args(Role.__value__))


def test_numbers_and_timestamps_use_the_format_of_the_language():
    english, vietnamese = Formatter("en"), Formatter("vi")
    assert english.format_exact(-1234.5) == "−1,234.5"
    assert vietnamese.format_exact(-1234.5) == "−1.234,5"
    assert english.format_compact(2_500_000) == "2.5m"
    assert vietnamese.format_compact(2_500_000) == "2,5 tr"
    assert vietnamese.format_percent(0.1234) == "12,3%"
    assert vietnamese.format_signed(-0.01, 1) == "+0,0"
    assert (
        english.format_timestamp(datetime.fromisoformat("2025-12-31T17:05:59.5Z"))
        == "2025-12-31 17:05:59 UTC"
    )
    assert (
        vietnamese.format_timestamp(datetime.fromisoformat("2025-12-31T17:05:59Z"))
        == "31/12/2025 17:05:59 UTC"
    )


def test_control_characters_round_trip_through_escapes():
    text = "a\x1b[2J\x9b\u202eb ⟨U+0041⟩ Lương\n"
    assert escape_control_characters(text) == "a⟨U+001B⟩[2J⟨U+009B⟩⟨U+202E⟩b ⟨U+0041⟩ Lương\n"
    assert unescape_control_characters(escape_control_characters(text)) == text


def test_field_errors_and_row_errors_are_localized(app, vietnamese_admin):
    applicant = {"salary": "seven", "experience": 1}
    problem = assert_status(app.admin.post("/explain?model=salary-experience", json=applicant), 422)
    fields = {f"input:{name}": value for name, value in applicant.items()}
    page_html = vietnamese_admin.post(f"{LOGISTIC_URL}/try", **fields).text
    assert_shown_in_vietnamese(page_html, problem["errors"])
    response = vietnamese_admin.post(f"{LOGISTIC_URL}/batch", "salary,experience\nseven,1\n")
    assert_shown_in_vietnamese(parse_csv(response.text)[0]["error"], problem["errors"])


def test_warnings_and_column_reasons_are_localized(app, vietnamese_admin):
    book = "x,constant,y\n" + "".join(f"{index % 5},same,{index % 2}\n" for index in range(12))
    inspection = assert_status(app.admin.post("/admin/inspect", files={"data": book}))
    page_html = vietnamese_admin.post("/console/train/inspect", book).text
    assert_shown_in_vietnamese(page_html, list_column_reasons(inspection["columns"]))

    spec = {"algorithm": "logistic", "target": "y", "good": 1}
    version = assert_status(app.train("small", book, spec), 201)
    page_html = vietnamese_admin.get_text("/console/models/small/versions/1")
    assert_shown_in_vietnamese(page_html, list_column_reasons(version["columns"]))
    assert_shown_in_vietnamese(page_html, version["warnings"])
    page_html = vietnamese_admin.get_text("/console/models/small/versions/1/activation")
    assert_shown_in_vietnamese(page_html, version["warnings"])


def test_job_errors_are_localized(app, vietnamese_admin):
    spec = {"algorithm": "logistic", "target": "absent", "good": 1}
    job_id = assert_status(app.train("failing", "x,y\n1,0\n2,1\n", spec, wait=False), 202)["id"]
    error = wait_until(lambda: assert_status(app.admin.get(f"/admin/jobs/{job_id}"))["error"])
    page_html = vietnamese_admin.get_text(f"/console/jobs/{job_id}")
    assert_shown_in_vietnamese(page_html, error["errors"])


def test_findings_and_notes_are_localized(app, vietnamese_admin):
    spec = {"algorithm": "c45", "target": "outcome", "good": "good", "validation": "none"}
    assert_status(app.train("drifting", generate_sample_csv(800), spec, activate=True), 201)
    files = {"data": generate_sample_csv(800, drift=1)}
    assert_status(app.admin.post("/score/batch?model=drifting", files=files))
    report = assert_status(app.admin.get("/admin/models/drifting/monitoring"))
    page_html = vietnamese_admin.get_text("/console/models/drifting/monitoring")
    assert_shown_in_vietnamese(page_html, report["notes"])
    # The sample's drift lowers income.
    [finding] = [item for item in report["findings"] if item.get("feature") == "income"]
    assert "Values are lower than in the training data." in finding["text"]
    assert re.search(
        r"Phân phối của Thu nhập đã thay đổi: PSI \d,\d\d\. Giá trị thấp hơn.*\s.*Việc cần làm:",
        page_html,
    )


@pytest.mark.parametrize(
    ("label", "column_type", "expected"),
    [
        ("-0.5 – < 12500", "number", "−0,5 – < 12.500"),
        ("(blank)", "number", "để trống"),
        ("1.5", "category", "1.5"),
        ("any", "category", "any"),
        ("0.8 – < 0.91234", None, "80,0–91,2%"),
    ],
)
def test_bin_labels_use_the_format_of_the_language(label, column_type, expected):
    column = column_type and Column(name="x", type=column_type, role="feature")
    assert format_bin_label(Formatter("vi"), label, column) == expected


def test_list_shows_reasons_in_the_language_of_the_page(app, vietnamese_admin):
    decision = app.score("salary-experience", {"salary": 4, "experience": 0.1})
    url = f"/decisions/{decision['id']}/explanation"
    explanation = assert_status(app.admin.get(url, headers={"Accept-Language": "vi"}))
    page_html = vietnamese_admin.get_text("/console/decisions", model="salary-experience")
    assert explanation["reasons"][0]["text"] in page_html
    assert decision["reasons"][0]["text"] not in page_html


def test_event_details_are_labelled_and_formatted(start_app):
    app = start_app(webhook_hosts="127.0.0.1")
    key = {"name": "a", "role": "client", "expires_at": "2099-01-31T00:00:00Z", "rate_limit": 1.5}
    assert_status(app.admin.post("/admin/keys", json=key), 201)
    with Receiver() as receiver:
        receiver.subscribe(app.admin)
    admin = ConsoleClient(app, app.admin_key, "vi")
    admin.post("/console/decisions/export", decision="refer", **{"from": "2020-01-30"})
    events = assert_status(app.admin.get("/admin/events"))["items"]
    detail_names = {name for event in events for name in event["details"]}
    assert detail_names <= set(ENVIRONMENT.globals["labels"].event_details)
    page_html = admin.get_text("/console/events")
    for text in ("31/01/2099", "1,5", "50%", "30/01/2020", "Quyết định cuối cùng: Xem xét"):
        assert text in page_html


def test_unexpected_exception_is_a_localized_page(app, vietnamese_admin, monkeypatch):
    applicant_value = "private-5582"

    def raise_error(*_):
        raise ValueError(applicant_value)

    monkeypatch.setattr(type(app.services.books), "list_books", raise_error)
    page_html = vietnamese_admin.get_text("/console/privacy", 500)
    assert_shown_in_vietnamese(page_html, [{"code": "internal_error", "parameters": {}}])
    assert "ValueError" in app.log
    assert applicant_value not in app.log + page_html
