"""Form fields are parsed with the separators of their page's language."""

import re

import pytest

from loandesk.console.formatting import Formatter
from loandesk.console.number_fields import NumberParser
from loandesk.problems import InvalidInput
from tests.api.calls import get_json
from tests.console.browsing import LOGISTIC_URL, ConsoleClient, find_message_codes


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("vi", "0,6", 0.6),
        ("vi", "4.200", 4200),
        ("vi", "−1.234.567,5", -1234567.5),
        ("vi", "4.200 ₫", "4200 ₫"),
        ("vi", "4,125%", "4.1250%"),
        ("en", "4,200", 4200),
        ("en", "4.200", 4.2),
        ("en", "$1,200.5", "$1200.5"),
        ("en", "n/a", "n/a"),
    ],
)
def test_quantity_is_parsed_by_language(language, text, expected):
    assert NumberParser(language).parse_quantity("x", text) == expected


@pytest.mark.parametrize(
    ("language", "text"),
    [("vi", "0.6"), ("vi", "0.600"), ("vi", "1,234.5"), ("vi", "4.20%"), ("en", "0,6")],
)
def test_separators_of_another_language_are_rejected(language, text):
    with pytest.raises(InvalidInput):
        NumberParser(language).parse_quantity("x", text)


@pytest.mark.parametrize("language", ["en", "vi"])
def test_field_value_is_parsed_back_exactly(language):
    for number in (0.0, 600, 4200.0, -1234.125, 0.1 + 0.2, 1e-7, 1.5e22):
        text = Formatter(language).format_field_value(number)
        assert NumberParser(language).parse_number("x", text) == number


def test_applicant_is_recorded_as_the_form_wrote_it(app):
    visitor = ConsoleClient(app, app.admin_key, "en")
    fields = {"input:salary": "7,5", "input:experience": "0,6"}
    response = visitor.post(f"{LOGISTIC_URL}/decide", **fields)
    assert "form_number_ambiguous" in find_message_codes(response.text)
    visitor.post(f"{LOGISTIC_URL}/decide", form_language="vi", **fields)
    [decision] = get_json(app, "/decisions")["items"]
    assert decision["applicant"] == {"salary": 7.5, "experience": 0.6}


def test_applicant_form_starts_empty(admin):
    html = admin.get_text(f"{LOGISTIC_URL}/try")
    assert re.findall(r'name="input:\w+" value="(.*?)"', html) == ["", ""]
