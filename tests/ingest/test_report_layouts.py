"""Headers, label rows, formulas and containers of exported reports."""

import io
import json
import zipfile

import pytest
import xlsxwriter

from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.columns import Column
from loandesk.inputs.limits import Limits
from loandesk.messages import Message
from loandesk.problems import TooLarge
from tests.ingest.support import (
    capture_field_error,
    decode_values,
    get_cell_texts,
    get_column,
    parse_batch,
    parse_dataset,
    parse_table,
    serialize_csv,
    serialize_xls,
    serialize_xlsx,
)

HEADER = "reference,income,amount,job\n"
NORTH, SOUTH = "A1,10,50,clerk\nA2,20,100,nurse\n", "B1,30,70,clerk\nB2,40,80,clerk\n"
DTI_VALIDATOR = ApplicantValidator(
    [Column(name="dti", role="feature", type="number")], [], [], None
)


@pytest.mark.parametrize(
    "body",
    [
        f"I. Chi nhánh A,,,\n{NORTH}II. Chi nhánh B,,,\n{SOUTH}",
        f"I. Chi nhánh A\n{NORTH}II. Chi nhánh B\n{SOUTH}",
        f"I,Hà Nội,,\n{NORTH}II,Huế,,\n{SOUTH}",
        f"Branch: North,,,\n{NORTH}Branch: South,,,\n{SOUTH}",
        f"Hà Nội,,,\n{NORTH}Huế,,,\n{SOUTH}",
        f",Personal loans,,\n{NORTH},Mortgages,,\n{SOUTH}",
        f"1,2,3,4\n{NORTH}{HEADER}1,2,3,4\n{SOUTH}",
        f"-,USD,(triệu đồng),-\n{NORTH}{SOUTH}",
        f",-,-,\n{NORTH}{SOUTH}",
        f"A,1,2,3\n{NORTH}{SOUTH}",
        f"-1,-2,-3,-4\n{NORTH}{SOUTH}",
        f"[1],[2],[3]=[2]x5,[4]\n{NORTH}{SOUTH}",
        f"Chi nhánh A,30,150,\n{NORTH}Chi nhánh B,70,150,\n{SOUTH}",
        f"Hà Nội,30,150,\n{NORTH}Huế,70,150,\n{SOUTH}",
        f"Tổng cộng,100,300,\nI. Huế,30,150,\n{NORTH}II. Vinh,70,150,\n{SOUTH}",
        f'{NORTH}{SOUTH},,,\n,,"Huế, ngày 31 tháng 12 năm 2024",\nNgười lập biểu,,,Giám đốc\n',
        f'{NORTH}{SOUTH}Người lập,Kế toán trưởng,,Giám đốc\n"(Ký, họ tên)",,,\nAn,Bình,,Lan\n',
        f"{NORTH}{SOUTH}Prepared by,,Approved by,\nAn,,Lan,\n",
    ],
)
def test_label_rows_are_skipped_with_a_warning(body):
    table = parse_table(HEADER + body)
    assert get_cell_texts(table)["reference"] == ["A1", "A2", "B1", "B2"]
    assert "label_rows_skipped" in [warning["code"] for warning in table.warnings]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,2,3\n4,5,6\n",
        f"{HEADER}{NORTH}A3,,,\n",
        f"{HEADER}{NORTH},,,nurse\n",
        f"{HEADER}{NORTH}A3,,,Branch manager\n",
        f"{HEADER}A0,30,150,\n{NORTH}",
        "name,income,job\nA. Smith,10,clerk\nB. Jones,20,clerk\n",
        "name,income,job,city\nAn,1,clerk,Huế\nB. Jones,20,,\n",
        "reference,outcome\nA1,good\nA2,\n,bad\n",
    ],
)
def test_sparse_or_unusual_applicant_is_kept(text):
    assert len(parse_table(text)) == text.count("\n") - 1


@pytest.mark.parametrize("serialize", [serialize_csv, serialize_xlsx, serialize_xls])
@pytest.mark.parametrize("expected_names", [(), ("repaid",)])
@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        ("Debt,,Pay,,repaid", "own,spouse,own,spouse,", "Debt own,Debt spouse,Pay own,Pay spouse"),
        ("Debt,Debt,Pay,Pay,repaid", "a,b,a,b,repaid", "Debt a,Debt b,Pay a,Pay b"),
        ("age,Pay,,term,repaid", ",2023,2024,,", "age,Pay 2023,Pay 2024,term"),
        ("age,Late,,,repaid", "age,30,60,90,repaid", "age,Late 30,Late 60,Late 90"),
    ],
)
def test_repeated_or_numeric_lower_names_take_their_group_name(
    serialize, expected_names, upper, lower, names
):
    rows = [upper.split(","), lower.split(","), [7, 2, 3, 4, "yes"], [5, 6, 7, 8, "no"]]
    table = parse_table(serialize(rows), expected_names)
    assert (table.names, len(table)) == ((*names.split(","), "repaid"), 2)


def test_value_equal_to_absent_target_is_not_a_header():
    error = capture_field_error(parse_dataset, "a,b,status\n1,2,late\n3,3,repaid\n")
    assert (error.field, error.message.code) == ("target", "spec_column_not_found")


def build_formula_workbook(results):
    """Return a workbook whose `dti` formulas have the cached `results`. Row 3 is hidden."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["reference", "debt", "dti"])
        for index, result in enumerate(results, 1):
            sheet.write_row(index, 0, [f"A{index}", 880])
            sheet.write_formula(index, 2, f"=B{index + 1}/1000", value=result)
        sheet.set_row(2, options={"hidden": True})
    return buffer.getvalue()


@pytest.mark.parametrize("result", ["", 0], ids=["no result", "placeholder"])
def test_uncalculated_formula_fails_its_row_and_the_book(result):
    content = build_formula_workbook([result, result])
    errors = [row.problem.errors[0] for row in parse_batch(content, DTI_VALIDATOR)]
    assert [error.message.code for error in errors] == ["cell_not_calculated"] * 2
    error = capture_field_error(parse_table, content)
    assert (error.field, error.message) == ("dti", Message("formula_not_calculated", row=2))


def test_calculated_formulas_and_hidden_rows_are_read():
    content = build_formula_workbook([0.88, 0])
    assert [row.values["dti"] for row in parse_batch(content, DTI_VALIDATOR)] == [0.88, 0]
    [warning] = parse_table(content).warnings
    assert warning["code"] == "hidden_rows_read"
    assert warning["parameters"] == {"row_count": 1, "first_row": 3}


@pytest.mark.parametrize(
    "content",
    [
        "reference,dti\n4.68769E+15,1\n",
        'reference,dti\n"4,68769E+11",1\n',
        serialize_xlsx([["reference", "dti"], [4687690123456780, 1]]),
    ],
    ids=["point", "comma", "workbook"],
)
def test_rounded_reference_fails_its_row(content):
    [row] = parse_batch(content, DTI_VALIDATOR)
    assert row.problem.errors[0].message.code == "reference_rounded"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("serialize", [serialize_csv, serialize_xlsx])
def test_zip_with_one_table_is_read(serialize):
    content = build_zip({"out/": "", "out/book": serialize([["x"], [1]]), "__MACOSX/._book": "?"})
    assert get_cell_texts(parse_table(content)) == {"x": ["1"]}


def test_zip_member_counts_against_byte_limit():
    with pytest.raises(TooLarge):
        parse_table(build_zip({"book": "x\n" + "1\n" * 9000}), limits=Limits(file_bytes=9000))


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (build_zip({"a.csv": "x\n1\n", "b.csv": "x\n2\n"}), "zip_has_several_files"),
        ("<html><body><table>\n<tr><th>repaid</th></tr>\n</table>", "file_is_markup"),
        ('<?xml version="1.0"?>\n<Workbook/>'.encode("utf-16"), "file_is_markup"),
        (b"income,repaid\n" + b"10,yes\n20,no\n" * 20 + bytes(300), "file_has_nul_padding"),
        ("x,repaid\n100.50 DR,yes\n137.50 CR,no\n", "column_has_debit_credit_markers"),
        ("x,repaid\nDr 100.50,yes\nCr 137.50,no\n", "column_has_debit_credit_markers"),
        ("x,repaid\n100.50,yes\n137.50CR,no\n", "column_has_debit_credit_markers"),
    ],
    ids=lambda value: value if str(value).isidentifier() else "file",
)
def test_unreadable_file_is_rejected_with_its_cause(content, code):
    assert capture_field_error(parse_dataset, content).message.code == code


def test_code_page_is_detected_after_a_long_ascii_prefix():
    text = "job,age\n" + "clerk,30\n" * 30_000 + "Ky\u0303 sư,40\n" * 30
    assert get_cell_texts(parse_table(text.encode("cp1258")))["job"][-1] == "Kỹ sư"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("fee", ("135.000 đ", "989.000 đ")),
        ("fee", ("135.000 đ", "989.000")),
        ("fee", ("€135.000", "€989.000")),
        ("Phí (đồng)", ("135.000", "989.000")),
    ],
)
def test_currency_outranks_decimal_separator_of_file(name, cells):
    dataset = parse_dataset(f"{name};rate;repaid\n{cells[0]};9.5;yes\n{cells[1]};12.5;no\n")
    assert decode_values(dataset) == {name: [135_000, 989_000], "rate": [9.5, 12.5]}


def test_nested_json_is_flattened_and_arrays_are_left_out():
    records = [
        {"person": {"pay": 5, "spouse": {"pay": 2}}, "tags": [1], "repaid": "yes"},
        {"person": {"pay": 7, "spouse": None}, "tags": [2], "repaid": "no"},
    ]
    dataset = parse_dataset(json.dumps(records))
    assert decode_values(dataset) == {"person.pay": [5, 7], "person.spouse.pay": [2, None]}
    assert get_column(dataset, "tags").reason_code == "column_holds_arrays"
    validator = ApplicantValidator(dataset.features, [], ["tags", "repaid"], None)
    assert validator.has_required_fields(records[0])
    applicants = list(map(validator.validate, records))
    assert applicants == parse_batch(json.dumps(records), validator)
    assert applicants[1].values == {"person.pay": 7, "person.spouse.pay": None}
    invalid = validator.try_validate({**records[0], "person.pay": 6})
    assert invalid.problem.errors[0].message.code == "duplicate_input"
