"""The directions and scales that column names imply. The expected values are model-labelled."""

import pytest

from loandesk.inputs.name_semantics import infer_direction, is_nominal_name, is_ordered_name

INCREASING = """
MonthlyIncome annual_inc AMT_INCOME_TOTAL ApplicantIncome salary savings_balance fico_range_low
mths_since_last_delinq MSinceMostRecentInqexcl7days PercentTradesNeverDelq LIMIT_BAL credit_limit
total_rev_hi_lim YOJ CLAGE emp_length years_at_job income_to_debt property_value income_amount
income_per_dependent NumSatisfactoryTrades thunhap ThuNhapThang lương tiền_tiết_kiệm thâm_niên
điểm_tín_dụng hạn_mức_tín_dụng số_tháng_kể_từ_lần_quá_hạn chưa_từng_quá_hạn giá_trị_tài_sản
pct_tl_nvr_dlq
"""
DECREASING = """
LOAN loan_amnt AMT_CREDIT LoanAmount requested_amount DEBTINC dti debt_to_income debttoincome
DebtRatio loan_percent_income loan_income_ratio payment_to_income loan_to_value ltv revol_util
balance_to_limit DELINQ DEROG NINQ delinq_2yrs inq_last_6mths pub_rec max_dpd12 term int_rate
NumberOfTime30-59DaysPastDueNotWorse NumberOfTimes90DaysLate no_of_defaults monthly_expenses
nợ_quá_hạn noquahan số_tiền_vay sotienvay nhóm_nợ dư_nợ nợ/thu_nhập số_người_phụ_thuộc
số_lần_trễ_hạn tỷ_lệ_nợ_trên_thu_nhập số_lượng_khoản_vay non_mortgage_delinquencies
"""
UNDIRECTED = "A11 x3 ExternalRiskEstimate latitude province plate số_lượng inquiries_since_january"


@pytest.mark.parametrize(
    ("names", "expected"),
    [(INCREASING, "increasing"), (DECREASING, "decreasing"), (UNDIRECTED, None)],
    ids=["increasing", "decreasing", "undirected"],
)
def test_name_implies_direction(names, expected):
    actual = {name: getattr(infer_direction(name), "trend", None) for name in names.split()}
    assert actual == dict.fromkeys(names.split(), expected)


def test_only_unambiguous_names_can_overrule_data():
    unambiguous = ["LOAN", "income", "arrears", "debt_to_income", "số tiền vay"]
    ambiguous = ["credit_limit", "term", "total_debt", "income_band", "no_arrears", "loan_count"]
    assert [n for n in unambiguous + ambiguous if infer_direction(n).is_unambiguous] == unambiguous


def test_counts_and_statuses_are_ordered_and_codes_are_nominal():
    nominal = ["Job", "loan_purpose", "region_code", "income_type", "mục đích vay", "nghề nghiệp"]
    ordered = ["years_at_job", "PAY_0", "delinquency_code", "nhóm nợ", "num_products"]
    assert [name for name in nominal + ordered if is_nominal_name(name)] == nominal
    assert [name for name in nominal + ordered if is_ordered_name(name)] == ordered
