"""The workbench's fields as a training spec, and a spec as its fields."""

import pytest

from loandesk.console.formatting import Formatter
from loandesk.console.number_fields import NumberParser
from loandesk.console.workbench.parsing import parse_spec
from loandesk.console.workbench.prefill import build_fields, build_file_option_fields
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.problems import InvalidInput
from loandesk.web.uploads import Upload

BASE_FIELDS = {"method": "scorecard", "target": "y", "good": "paid"}
BASE_SPEC = {"algorithm": "logistic", "target": "y", "good": "paid"}
INSPECTION = {
    "columns": [{"name": name} for name in ("Income", "a:b", "home", "day", "w", "n", "y", "z")],
    "possible_targets": [
        {"name": "y", "values": {"paid": 9, "lost": 3}},
        {"name": "z", "values": {"1": 4, "2": 4, "3": 2, "4": 2}},
    ],
}


def parse_fields(fields, language="en"):
    options = Upload(None, {}).parse_file_options(fields)
    return parse_spec(fields, options, NumberParser(language))


@pytest.mark.parametrize(
    ("language", "text", "expected_codes"),
    [
        ("en", "-7, -8, -9", [-9, -8, -7]),
        ("vi", "-7, -8, -9", [-9, -8, -7]),
        ("vi", "−7,-8 -9;", [-9, -8, -7]),
        ("en", "9,999; 99.5", [99.5, 9999]),
        ("vi", "9.999; 99,5", [99.5, 9999]),
    ],
)
def test_codes_are_parsed_in_the_language_of_the_page(language, text, expected_codes):
    fields = BASE_FIELDS | {"column_defaults.special": text, "special:a:b": text}
    spec = parse_fields(fields, language)
    assert spec.column_defaults.special == spec.columns["a:b"].special == expected_codes


def test_edges_are_sorted_and_apply_only_to_a_scorecard():
    fields = BASE_FIELDS | {"edges:Income": "4.200;0,6;0,60", "options.max_bins": "4"}
    spec = parse_fields(fields, "vi")
    assert (spec.columns["Income"].bins, spec.options.max_bins) == ([0.6, 4200], 4)
    assert parse_fields(fields | {"method": "credit"}, "vi").columns == {}


@pytest.mark.parametrize(
    ("fields", "expected_code"),
    [
        ({"edges:Income": "0.6"}, "form_number_ambiguous"),
        ({"edges:Income": "1 500"}, "form_value_not_number"),
        ({"edges:Income": "1e999"}, "form_value_not_number"),
        ({"special:Income": "-7; unknown"}, "form_value_not_number"),
        ({"population_bad_rate": "5%"}, "form_value_not_number"),
        ({"options.max_bins": "2,5"}, "value_not_integer"),
        ({"special:Income": "-7", "no_special:Income": "on"}, "setting_given_twice"),
        ({"validation": "2024-01-01", "no_validation": "on"}, "setting_given_twice"),
        ({"extra_spec": '{"target": "z"}'}, "setting_given_twice"),
        ({"validation": "2024-01-01"}, "validation_date_column_required"),
        ({"weight": "w", "role:w": "input"}, "column_has_two_uses"),
        ({"role:y": "exclude"}, "column_has_two_uses"),
        ({"role:w": "weight"}, "value_not_in_choices"),
        ({"id": "w", "weight": "w"}, "spec_column_role_conflict"),
        ({"type:home": "category", "monotonic:home": "increasing"}, "spec_numeric_key_on_category"),
        ({"derived_name:0": "ratio"}, "derived_input_incomplete"),
    ],
)
def test_invalid_or_conflicting_settings_are_rejected(fields, expected_code):
    with pytest.raises(InvalidInput) as raised:
        parse_fields(BASE_FIELDS | fields, "vi")
    assert expected_code in [raised.value.code, *(error.code for error in raised.value.errors)]


def test_form_without_a_good_value_has_no_spec():
    assert parse_fields({"method": "curves", "target": "y"}) is None


CONTROLLED_SPEC = BASE_SPEC | {
    "options": {"shape": "scorecard", "max_features": 9, "points": {"base": 1500, "odds": 2.5}},
    "header": ["a,b", "c"],
    "decimal": ",",
    "id": "n",
    "date": "day",
    "date_order": "dmy",
    "weight": "w",
    "validation": {"from": "2024-07-01"},
    "exclude": ["n"],
    "monitor": ["z"],
    "derived": {"ratio": "Income / 1.5"},
    "column_defaults": {"special": [-9, 9999.5], "monotonic": "none", "blank": "worst"},
    "columns": {
        "Income": {"bins": [0.1 + 0.2, 1234.5], "label": {"vi": "Thu nhập"}, "special": []},
        "home": {"bins": [["own", 'a "b"; c'], ["rent"]], "type": "category", "blank": "refer"},
        "a:b": {"scored": True, "known_at_application": True, "monotonic": "auto"},
        "ratio": {"monotonic": "decreasing"},
    },
}


@pytest.mark.parametrize("language", ["en", "vi"])
@pytest.mark.parametrize(
    ("spec", "expected_json_fields"),
    [
        (CONTROLLED_SPEC, []),
        (BASE_SPEC | {"population_bad_rate": 0.025, "validation": "none"}, []),
        (BASE_SPEC | {"target": "z", "good": ["1", "2"], "bad": ["4"]}, []),
        (BASE_SPEC | {"target": "Income", "good": 5, "bad": 7}, ["extra_spec"]),
        (
            BASE_SPEC | {"features": ["home", "n"], "columns": {"n": {"min": 0, "blank": "worst"}}},
            ["extra_spec"],
        ),
        (
            BASE_SPEC | {"algorithm": "c45", "options": {"preset": "classic", "prune": False}},
            ["extra_options:classic"],
        ),
    ],
)
def test_spec_round_trips_through_the_form(spec, expected_json_fields, language):
    fields = build_fields(spec, INSPECTION, Formatter(language)) | build_file_option_fields(spec)
    assert [name for name in fields if name.startswith("extra_")] == expected_json_fields
    assert parse_fields(fields, language) == TRAINING_SPEC_ADAPTER.validate_python(spec)


def test_prefill_matches_names_and_values_as_training_does():
    spec = BASE_SPEC | {"target": "Z", "good": 1, "multiclass": True, "exclude": ["INCOME"]}
    fields = build_fields(spec, INSPECTION, Formatter("en"))
    assert (fields["target"], fields["role:Income"]) == ("z", "exclude")
    assert [fields[f"outcome:{value}"] for value in "1234"] == ["good", "bad", "bad", "bad"]


def test_listed_feature_can_be_given_another_use():
    fields = {"extra_spec": '{"features": ["income", "home", "W"]}', "role:Income": "monitor"}
    assert parse_fields(BASE_FIELDS | fields | {"weight": "w"}).features == ["home"]
