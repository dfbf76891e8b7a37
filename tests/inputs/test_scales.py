"""Numbers whose unit or scale differs from that of the training data."""

import pytest

from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.columns import Column, NumberRange
from loandesk.inputs.recorded import RecordedApplicantConverter
from tests.ingest.support import parse_batch, serialize_csv


def build_column(small, median, large, name="x", unit=None):
    number_range = NumberRange(
        lowest=small, median=median, highest=large, small=small, large=large, whole=False
    )
    return Column(name=name, role="feature", type="number", range=number_range, unit=unit)


UTILISATION = build_column(1, 50, 99, unit="%")
FEE_RATE = build_column(0.2, 1.5, 3, unit="%")
DOLLARS = build_column(20_000, 60_000, 250_000)
DONG = build_column(4e6, 15e6, 80e6)


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        (UTILISATION, 0.95, "percentage_ambiguous"),
        (UTILISATION, 1, "percentage_ambiguous"),
        (UTILISATION, "1.05", "percentage_ambiguous"),
        (build_column(5, 12, 25, name="rate_pct"), 0.12, "percentage_ambiguous"),
        (FEE_RATE, 0.02, "percentage_ambiguous"),
        (UTILISATION, "0.95%", 0.95),
        (UTILISATION, 0, 0),
        (UTILISATION, 2, 2),
        (FEE_RATE, 0.5, 0.5),
        (DOLLARS, "4.000.000 ₫", "number_unit_implausible"),
        (DOLLARS, "60000%", "number_unit_unexpected"),
        (DOLLARS, "100.50 DR", "number_has_debit_credit_marker"),
        (DONG, "$900", "number_unit_implausible"),
        (DOLLARS, "$60000", 60_000),
        (DONG, "4.000.000 ₫", 4e6),
    ],
)
def test_request_and_file_accept_only_the_training_scale(column, cell, expected):
    validator = ApplicantValidator([column], [], [], None)
    [file_row] = parse_batch(serialize_csv([[column.name], [cell]]), validator)
    for row in (validator.try_validate({column.name: cell}), file_row):
        if isinstance(expected, str):
            assert row.problem.errors[0].message.code == expected
        else:
            assert row.values == {column.name: expected}


def test_small_percentage_is_accepted_among_larger_ones():
    cells = [95, 40, 12, 71, 0.5]
    validator = ApplicantValidator([UTILISATION], [], [], None)
    rows = parse_batch(serialize_csv([["x"], *zip(cells)]), validator)
    assert [row.values["x"] for row in rows] == cells


def test_recorded_small_percentage_converts_to_another_version():
    converter = RecordedApplicantConverter([UTILISATION])
    assert converter.convert([{"X": 0.5}], [UTILISATION]) == [{"x": 0.5}]
