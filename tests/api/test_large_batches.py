"""A batch of several slices equals its rows scored in a small batch, in every response format."""

import csv
import io

import pytest

from loandesk.inputs import batch
from tests.api.calls import SALARY_MODEL
from tests.harness import assert_status

# An approval, a decline, an invalid cell, a referral, a malformed row and an irregular reference.
LINES = ["9,3,a-{}", "4,0.2,b-{}", "x,1,c-{}", "7000,1,d-{}", "5,1,e-{},surplus", '8,2,"=f, {}"']
ROW_COUNT = batch._MAX_SLICE_ROWS + 2 * len(LINES)


def post_lines(app, row_count, accept):
    lines = (LINES[index % len(LINES)].format(index) for index in range(row_count))
    response = app.admin.post(
        "/score/batch",
        params={"model": SALARY_MODEL, "record": False},
        files={"data": "\n".join(["salary,experience,reference", *lines])},
        headers={"Accept": accept},
    )
    if accept == "application/json":
        return assert_status(response)["results"]
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def summarize_result(result):
    return [result.get(name) for name in ("decision", "probability", "reasons", "warnings")]


@pytest.mark.parametrize(("accept", "prefix"), [("text/csv", "'"), ("application/json", "")])
def test_rows_keep_their_results_and_their_order_across_slices(app, accept, prefix):
    expected = list(map(summarize_result, post_lines(app, len(LINES), accept)))
    results = post_lines(app, ROW_COUNT, accept)
    assert len(results) == ROW_COUNT
    references = ["a-{}", "b-{}", "c-{}", "d-{}", "", prefix + "=f, {}"]
    for index, result in enumerate(results):
        assert summarize_result(result) == expected[index % len(LINES)]
        assert bool(result.get("error")) == (index % len(LINES) in (2, 4))
        assert (result["reference"] or "") == references[index % len(LINES)].format(index)
        assert int(result.get("row", index + 1)) == index + 1
