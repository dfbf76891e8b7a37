"""Columns that must not be scored, and honest inputs that resemble them."""

import numpy as np
import pytest

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.spec import DatasetSpec
from tests.ingest.support import LIMITS, build_csv, get_column, parse_dataset

ROW_COUNT = 300


def draw_integers(low, high):
    return np.random.default_rng(low % 97).integers(low, high, ROW_COUNT).tolist()


def draw_choices(*values):
    return np.random.default_rng(1).choice(values, ROW_COUNT).tolist()


AMOUNTS = draw_integers(500, 90_000)
FLAGS = draw_choices(0, 1)
GIVEN_NAMES = ["An", "Bình", "Cường", "Dũng", "Hà", "Lan", "Mai", "Sơn"]
VIETNAMESE_NAMES = draw_choices(
    *(f"{family} Văn {given}" for family in ("Nguyễn", "Trần", "Lê") for given in GIVEN_NAMES)
)
ENGLISH_NAMES = draw_choices(
    *(f"{given} {family}" for family in GIVEN_NAMES for given in ("John", "Mary", "Zed"))
)


def parse_column(name, cells, **spec_keys):
    return get_column(parse_dataset(build_csv({name: cells, "x": AMOUNTS}), **spec_keys), name)


@pytest.mark.parametrize(
    ("name", "cells", "reason_code"),
    [
        *(
            (name, draw_integers(100_000, 900_000), "column_id_name")
            for name in ("systemloanid", "acctno", "SK_ID_CURR", "SoHD", "makh", "custnum")
        ),
        ("account_number", draw_integers(5000, 5100), "column_id_name"),
        ("v1", draw_integers(301_000_000, 302_000_000), "column_id_values"),
        ("v1", np.random.default_rng(0).permutation(ROW_COUNT).tolist(), "column_id_values"),
        ("v1", [f"KH-{number}" for number in draw_integers(1000, 1100)], "column_id_values"),
        ("ApprovalDate", draw_integers(9000, 19_000), "column_has_dates"),
        ("disbursementdate", draw_integers(9000, 19_000), "column_has_dates"),
        ("maturity", draw_integers(15_000, 25_000), "column_has_dates"),
        ("created_at", draw_integers(1_500_000_000, 1_700_000_000), "column_has_dates"),
        ("v1", draw_integers(43_000, 45_000), "column_has_dates"),
        ("Họ và tên", draw_choices(*GIVEN_NAMES), "column_person_names"),
        ("v1", VIETNAMESE_NAMES, "column_person_names"),
        ("v1", ENGLISH_NAMES, "column_person_names"),
        ("latitude", draw_integers(8, 23), "column_address"),
        *(
            (name, FLAGS, "column_protected_name")
            for name in (
                *("National of", "NACIONALITY", "country_of_origin", "skin_color", "hispanic"),
                *("public_assistance", "gioitinhkh", "birthyear", "custsex", "applicantage"),
            )
        ),
        ("GT", FLAGS, "column_protected_values"),
        ("v1", draw_choices("M", "F", ""), "column_protected_values"),
        ("v1", draw_choices("Ông", "Bà"), "column_protected_values"),
        ("title", draw_choices("Mr.", "Mrs.", "Dr"), "column_protected_values"),
        ("v1", draw_choices("Single", "Married"), "column_protected_values"),
        ("zip", draw_integers(10_000, 99_999), "column_postcode"),
        ("v1", draw_choices("945xx", "100xx"), "column_postcode"),
    ],
)
def test_column_is_not_scored_unless_selected(name, cells, reason_code):
    column = parse_column(name, cells)
    assert (column.reason_code, column.role == "feature") == (reason_code, False)
    assert parse_column(name, cells, features=[name]).role == "feature"
    assert parse_column(name, cells, columns={name: {"scored": True}}).role == "feature"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("loannumber", draw_integers(2, 27)),
        ("DAYS_ID_PUBLISH", draw_integers(-6000, -1)),
        ("amountpaid", draw_integers(100_000, 900_000)),
        ("Thu nhập", draw_integers(10_000_000, 99_000_000)),
        ("v1", [1000 * number for number in draw_integers(10_000, 99_000)]),
        ("v1", draw_integers(9000, 19_000)),
        ("salary", draw_integers(37_000, 47_000)),
        ("days_since_open_date", draw_integers(4000, 9000)),
        ("GT", draw_integers(500, 9000)),
        ("international_calls", FLAGS),
        ("car_colour", draw_choices("White", "Black")),
        ("size", draw_choices("S", "M", "L")),
        ("years_at_address", draw_integers(0, 30)),
        ("vehicle_weight", draw_integers(900, 2500)),
        ("product_code", [f"P{number}" for number in draw_integers(100, 135)]),
    ],
)
def test_honest_input_is_scored_and_changeable(name, cells):
    column = parse_column(name, cells)
    assert (column.role, column.changeable) == ("feature", True)


def test_day_count_with_any_name_is_a_date_beside_a_named_one():
    columns = {"ApprovalDate": draw_integers(9000, 19_000), "xx": draw_integers(12_000, 26_000)}
    dataset = parse_dataset(build_csv({**columns, "income": draw_integers(9001, 19_000)}))
    assert [feature.name for feature in dataset.features] == ["income"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("addr_state", draw_choices("OH", "WA")),
        ("v1", draw_choices("CA", "NY", "TX")),
        ("Mã tỉnh", draw_choices("04", "92", "79")),
        ("postcode", draw_choices(2000, 3000, 4000)),
    ],
)
def test_location_is_an_unchangeable_category(name, cells):
    column = parse_column(name, cells, features=[name])
    assert (column.type, column.changeable) == ("category", False)


def test_declared_type_does_not_select_a_protected_attribute():
    assert parse_column("sex", FLAGS, columns={"sex": {"type": "category"}}).role == "monitor"


@pytest.mark.parametrize(
    ("file", "target", "good", "column_count", "feature_count"),
    [
        ("german_credit.csv", "creditability", "good", None, 17),
        ("UCI_Credit_Card.csv", "default.payment.next.month", 0, None, 20),
        ("SouthGermanCredit.asc", "credit_risk", 1, None, 17),
        ("crx.data", "A16", "+", 16, 15),
        ("australian.dat", "A15", 1, 15, 14),
        ("hmeq.csv", "BAD", 0, None, 12),
        ("heloc_dataset_v1.csv", "RiskPerformance", "Good", None, 23),
        ("gmsc_sample_semicolon.csv", "SeriousDlqin2yrs", 0, None, 6),
    ],
)
def test_public_dataset_keeps_its_inputs_and_has_no_false_repeats(
    public_books_directory, file, target, good, column_count, feature_count
):
    header = column_count and [f"A{number + 1}" for number in range(column_count)]
    spec = DatasetSpec(target=target, good=good, header=header)
    _, dataset = load_dataset(public_books_directory / file, spec, LIMITS)
    assert [feature.changeable for feature in dataset.features] == [True] * feature_count
    assert len(set(dataset.groups)) > 0.999 * len(dataset.good)
