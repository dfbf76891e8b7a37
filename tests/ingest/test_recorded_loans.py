import numpy as np
import pytest

from loandesk.ingest.dataset import load_dataset
from loandesk.ingest.recorded_loans import append_recorded_loans
from loandesk.inputs.limits import Limits
from loandesk.inputs.recorded import RecordedLoan, RecordedLoanGroup, has_different_scale
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message, summarize_values
from tests.ingest.support import build_csv, parse_dataset

SPEC = DatasetSpec(
    target="repaid",
    good="yes",
    date="day",
    features=["rate", "job"],
    columns={"rate": {"max": 50.0}},
)
CSV_TEXT = """day;rate;job;repaid
2024-01-01;1,25%;Nurse;yes
2024-01-02;12,5%;;no
2024-01-03;;Nurse;yes
2024-01-04;3%;Nurse;no
"""


def test_recorded_loans_are_appended_in_the_dataset_format(tmp_path):
    (tmp_path / "dataset.csv").write_text(CSV_TEXT)
    _, dataset = load_dataset(tmp_path / "dataset.csv", SPEC, Limits())
    applicants = [
        {"rate": 1.234, "job": "Baker", "retired_input": 1.0},
        {"Rate": 0.1, "job": "NURSE"},
        {"rate": 51.0, "job": "Baker"},
        {"rate": 2.0},
        {"rate": 0.03, "job": "Baker"},
    ]
    loans = [RecordedLoan(None, applicant, good=False) for applicant in applicants]
    extended = append_recorded_loans(
        dataset, set(), [RecordedLoanGroup((), group) for group in (loans[:1], [], loans[1:])]
    )

    rate, job = extended.features
    assert (rate.unit, rate.range.lowest, job.categories) == ("%", 0.1, ("Baker", "Nurse"))
    expected = [[1.25, 1], [12.5, np.nan], [np.nan, 1], [3, 1], [1.234, 0], [0.1, 1]]
    np.testing.assert_array_equal(extended.values, expected)
    assert extended.good.tolist() == [True, False, True, False, False, False]
    warning = Message.from_json(extended.warnings[-1])
    assert warning.code == "outcomes_added"
    assert warning.parameters["summary"] == [
        Message("recorded_loans_added", count=2),
        Message("recorded_loans_invalid", count=3, inputs=summarize_values(["job", "rate"])),
    ]
    assert append_recorded_loans(dataset, set(), []).warnings[-1]["code"] == "no_outcomes_added"


@pytest.mark.parametrize(
    ("previous", "current", "expected"),
    [
        (["20 triệu", "30 triệu"], ["20 tr", "35 tr"], False),
        (["20 triệu", "30 triệu"], [20_000_000, 30_000_000], True),
        (["12 months", "36 months"], ["1 year", "3 years"], True),
        (["$20", "$30"], ["€20", "€30"], True),
        ([0, 0, 0, 150_000], [0, 0, 0, 30_000_000], False),
    ],
)
def test_scale_change_is_detected_from_magnitudes(previous, current, expected):
    [previous], [current] = (
        parse_dataset(build_csv({"x": cells})).features for cells in (previous, current)
    )
    assert (
        has_different_scale(current, previous) == has_different_scale(previous, current) == expected
    )
