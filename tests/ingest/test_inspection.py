from operator import itemgetter

from loandesk.ingest.inspection import inspect_file
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from tests.ingest.support import LIMITS, build_csv, write_temporary_file
from tests.inputs.assertions import get_cited_cells


def test_inspection_reports_type_and_role_of_each_column():
    columns = {
        "loan_id": ["001", "002", "003", "004"],
        "rate": ["7.5%", "NA", "9%", "8%"],
        "income": [1, 2, "lots", 4],
        "opened": ["2024-01-31", "", "2024-02-01", "2024-02-02"],
        "sex": [*"ffmm"],
    }
    with write_temporary_file("Loans\n" + build_csv(columns)) as path:
        inspection = inspect_file(path, FileOptions(), LIMITS)
    assert inspection["rows"] == 4
    assert list(map(itemgetter("name", "type", "blanks", "role"), inspection["columns"])) == [
        ("repaid", "category", 0, "feature"),
        ("loan_id", "text", 0, "id"),
        ("rate", "number", 1, "feature"),
        ("income", "number", 0, "feature"),
        ("opened", "date", 1, "left_out"),
        ("sex", "category", 0, "monitor"),
    ]
    _, loan_id, rate, income, opened, _ = inspection["columns"]
    assert loan_id["examples"] == columns["loan_id"]
    assert (rate["examples"], rate["unit"], rate["problem"]) == (["7.5%", "9%", "8%"], "%", None)
    assert opened["reason_code"] == "column_has_dates"
    problem = Message.from_json(
        {"code": income["problem_code"], "parameters": income["problem_parameters"]}
    )
    assert (problem.code, problem.render()) == ("column_cells_not_numeric", income["problem"])
    assert get_cited_cells(problem) == [(5, "lots")]
    assert inspection["possible_targets"][0] == {"name": "repaid", "values": {"no": 2, "yes": 2}}
