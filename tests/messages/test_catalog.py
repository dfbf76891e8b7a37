"""The catalog and the `Message(...)` calls in the source must agree."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.pofile import read_po

import loandesk
from loandesk.messages import LANGUAGES
from loandesk.messages.catalog import LOCALE_DIRECTORY


@cache
def load_templates(language):
    """Return the catalog of `language` as a dict from (code, context) to template."""
    with (LOCALE_DIRECTORY / f"{language}.po").open("rb") as source:
        return {(entry.id, entry.context): entry.string for entry in read_po(source) if entry.id}


@cache
def find_message_calls():
    """Return a dict from each code in the source to the keyword names of each of its calls."""
    calls = defaultdict(list)
    for path in Path(loandesk.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
            if is_call and node.func.id == "Message":
                assert isinstance(node.args[0], ast.Constant), f"{path}:{node.lineno}"
                calls[node.args[0].value].append({keyword.arg for keyword in node.keywords})
    # `Message.from_json` builds this one.
    calls["verbatim"].append({"text"})
    return dict(calls)


def get_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def test_catalog_has_exactly_the_codes_that_the_source_uses():
    codes = {code for code, context in load_templates("en") if context is None}
    assert codes == set(find_message_calls())


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_call_supplies_the_placeholders_of_every_variant(language):
    templates, calls = load_templates(language), find_message_calls()
    missing = [
        (code, context, get_placeholders(templates[code, context]) - keywords)
        for code, context in load_templates("en")
        for keywords in calls[code]
        if not get_placeholders(templates[code, context]) <= keywords
    ]
    assert missing == []


def test_vietnamese_templates_have_the_english_placeholders():
    vietnamese = load_templates("vi")
    for key, template in load_templates("en").items():
        assert vietnamese[key], key
        assert get_placeholders(vietnamese[key]) == get_placeholders(template), key
