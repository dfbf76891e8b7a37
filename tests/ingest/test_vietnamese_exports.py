"""Layouts, values and column names that occur in Vietnamese lenders' exports."""

import numpy as np
import pytest

from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.column_names import find_protected_attribute
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message
from tests.ingest.support import (
    build_csv,
    capture_field_error,
    decode_values,
    get_cell_texts,
    get_column,
    parse_batch,
    parse_dataset,
    parse_table,
    serialize_csv,
    serialize_xlsx,
)

DEBT_RATIOS = [round(0.1 + row * 7 % 14 / 10.5, 2) / 2 * (1 + (row > 115)) for row in range(120)]


@pytest.mark.parametrize("serialize", [serialize_csv, serialize_xlsx])
@pytest.mark.parametrize("expected_names", [(), ["Kết quả"], ["Tuổi", "Thu nhập"]])
def test_two_row_header_uses_lower_names(serialize, expected_names):
    rows = [
        ["Số HĐ", "Khách hàng", None, "Tài chính", None, "Kết quả"],
        [None, "Tuổi", "Giới tính", "Thu nhập", "Số tiền vay", None],
        *[[f"HD{row}", 30 + row, "Nữ", 12, 50, "Tốt"] for row in range(4)],
    ]
    columns = get_cell_texts(parse_table(serialize(rows), expected_names))
    assert list(columns) == ["Số HĐ", "Tuổi", "Giới tính", "Thu nhập", "Số tiền vay", "Kết quả"]
    assert columns["Tuổi"] == ["30", "31", "32", "33"]


def test_numbering_row_and_balance_total_are_skipped():
    text = "Số HĐ,Dư nợ,Kỳ hạn\n(1),(2),(3)\nA,5,12\nB,7,24\nTổng dư nợ,12,\n"
    assert get_cell_texts(parse_table(text))["Dư nợ"] == ["5", "7"]


@pytest.mark.parametrize(
    ("cells", "hint"),
    [
        (["-", "-", "10.000.000", "-", "5.000.000"], Message("accounting_dash_hint")),
        (["10tr5", "11tr", "9tr2"], None),
    ],
)
def test_amounts_with_invalid_cells_are_rejected(cells, hint):
    error = capture_field_error(parse_dataset, build_csv({"Dư nợ khác": cells * 10}))
    assert (error.code, error.parameters["hint"]) == ("column_cells_not_numeric", hint)


def test_annual_rate_is_parsed_as_number():
    dataset = parse_dataset(build_csv({"Lãi suất": ["12,5%/năm", "9%/năm", "9%/năm"]}))
    assert decode_values(dataset)["Lãi suất"] == [12.5, 9, 9]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("debt", "15%"), ("Thu nhập (triệu đồng)", "20 USD"), ("Thu nhập (tỷ)", "20 ₫")],
)
def test_unit_that_changes_scale_is_rejected(name, cell):
    validator = ApplicantValidator(
        parse_dataset(build_csv({name: DEBT_RATIOS})).features, [], [], None
    )
    error = capture_field_error(validator.validate, {name: cell})
    assert (error.code, error.parameters["value"]) == ("number_unit_unexpected", cell)


def test_batch_with_mixed_currencies_is_rejected():
    validator = ApplicantValidator(
        parse_dataset(build_csv({"income": DEBT_RATIOS})).features, [], [], None
    )
    error = capture_field_error(parse_batch, "income,x\n20 USD,a\n500 ₫,b\n30 USD,c\n", validator)
    assert error.code == "batch_mixed_currencies"
    [citation] = error.parameters["cells"].parameters["cells"]
    assert (citation.parameters["row"], citation.parameters["value"]) == (3, "500 ₫")


@pytest.mark.parametrize(
    "name",
    [
        *("Tình trạng gia đình", "TTHN", "TINHTRANGHONNHAN", "Độc thân", "Phái", "Nam/Nữ"),
        *("TUOIKH", "age_of_customer_at_loan", "age_when_loan_taken"),
    ],
)
def test_protected_column_name_is_detected(name):
    assert find_protected_attribute(name)


@pytest.mark.parametrize(
    "name",
    [
        *("Số năm sinh sống", "Tuổi TSBĐ", "Tuổi DN", "Tuổi SIM", "sim_age", "Số tiền phải trả"),
        *("Diện tích tưới", "Doanh thu hoa tươi", "Phí môi giới"),
    ],
)
def test_similar_unprotected_name_is_not_detected(name):
    assert find_protected_attribute(name) is None


def test_numeric_identifiers_and_dates_are_not_features():
    digits = np.random.default_rng(0).integers(10**8, 10**9, (3, 120))
    columns = {
        "Liên hệ": [f"0{number}" for number in digits[0]],
        "Số CMT": digits[1],
        "Số khế ước": digits[2],
        "Ngày vay": [f"{1 + row % 28:02}{1 + row % 12:02}2023" for row in range(120)],
        "Tháng giải ngân": [202301 + row % 12 for row in range(120)],
        "GT": ["Nam", "Nữ", "Nữ"] * 40,
        "debt": DEBT_RATIOS,
    }
    assert [column.name for column in parse_dataset(build_csv(columns)).features] == ["debt"]


def test_oracle_timestamps_are_parsed_as_dates():
    cells = ["25-JAN-23 12.00.00.000000 AM", "03-FEB-23 01.30.00.000000 PM"]
    dataset = parse_dataset(build_csv({"opened": cells, "debt": [1, 2]}), date="opened")
    assert dataset.dates.astype(str).tolist() == ["2023-01-25", "2023-02-03"]
    assert get_column(dataset, "opened").role == "date"


@pytest.mark.parametrize(
    ("variant", "standard"), [("Hoà Bình", "Hòa Bình"), ("THUÝ", "Thúy"), ("Ðà Nẵng", "Đà Nẵng")]
)
def test_spelling_variants_have_equal_keys(variant, standard):
    assert normalize_key(variant) == normalize_key(standard) != normalize_key("Hoa Bình")
