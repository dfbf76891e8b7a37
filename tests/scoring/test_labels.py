import pytest

from loandesk.inputs.columns import Column, NumberRange
from loandesk.scoring.labels import build_label, is_plural_label, lowercase_label
from loandesk.scoring.reasons import AdverseCause, build_adverse_reason

BINARY_RANGE = NumberRange(lowest=0, median=0, highest=1, small=1, large=1, whole=True)


def create_column(name, **fields):
    return Column(name=name, role="feature", **fields)


@pytest.mark.parametrize(
    ("name", "english", "vietnamese"),
    [
        ("MonthlyIncome", "Monthly income", "Thu nhập hằng tháng"),
        ("annual_inc", "Annual income", "Thu nhập hằng năm"),
        ("YOJ", "Length of employment", "Thời gian làm việc"),
        ("dti", "Debt-to-income ratio", "Tỷ lệ nợ trên thu nhập"),
        ("FICOScore", "FICO score", "Điểm FICO"),
        ("late_payment_count", "Number of late payments", "Số lần trả chậm"),
        ("NumberOfTimes90DaysLate", "Number of times 90 days late", "Số lần trễ hạn 90 ngày"),
        ("bureau_score", "Bureau score", "Điểm tín dụng"),
        ("card_utilisation", "Card utilisation", "Tỷ lệ sử dụng thẻ"),
        ("SO_TIEN_VAY", "Loan amount", "Số tiền vay"),
        ("dư_nợ_CIC", "Dư nợ CIC", "Dư nợ CIC"),
        ("ThuNhậpTháng", "Thu nhập tháng", "Thu nhập tháng"),
        ("Thu nhập (triệu đồng)", "Thu nhập (triệu đồng)", "Thu nhập (triệu đồng)"),
        ("herd_size", "Herd size", "Herd size"),
        ("A11", "A11", "A11"),
        ("_", "_", "_"),
    ],
)
def test_label_is_derived_from_the_name(name, english, vietnamese):
    column = create_column(name)
    assert (build_label(column, "en"), build_label(column, "vi")) == (english, vietnamese)


def test_declared_label_overrides_the_name():
    column = create_column("YOJ", label={"en": "Annual income"})
    assert build_label(column, "en") == "Annual income"
    assert build_label(column, "vi") == "Thu nhập hằng năm"
    assert build_label(create_column("YOJ", label={"vi": "thâm niên"}), "vi") == "Thâm niên"


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *[(label, True) for label in ("Savings", "Years employed", "Debts in USD", "Children")],
        *[(label, False) for label in ("Number of loans", "Housing status", "Address", "A1")],
    ],
)
def test_plural_follows_the_head_noun(label, expected):
    assert is_plural_label(label) is expected


def test_lowercase_label_keeps_an_acronym():
    assert list(map(lowercase_label, ["Loan term", "FICO score"])) == ["loan term", "FICO score"]


@pytest.mark.parametrize(
    ("column", "cause", "expected"),
    [
        (create_column("MonthlyIncome"), "TOO_LOW", "Monthly income is too low."),
        (create_column("savings"), "TOO_LOW", "Savings are too low."),
        (create_column("debts"), "TOO_HIGH", "Debts are too high."),
        (create_column("YOJ"), "MISSING", "Length of employment was not provided."),
        (create_column("assets"), "MISSING", "Assets were not provided."),
        (create_column("JOB"), "CATEGORY", "Occupation counted against the application."),
        (
            create_column("credit_score"),
            "SPECIAL_CODE",
            "No usable figure is on record for the credit score.",
        ),
        (
            create_column("guarantor", categories=("No", "Yes")),
            "CATEGORY",
            "The answer to “Guarantor” counted against the application.",
        ),
        (
            create_column("has_car", range=BINARY_RANGE),
            "TOO_LOW",
            "The answer to “Has car” counted against the application.",
        ),
        (
            create_column("num_defaults", range=BINARY_RANGE),
            "TOO_HIGH",
            "Number of defaults is too high.",
        ),
    ],
)
def test_sentence_fits_the_column_and_the_cause(column, cause, expected):
    reason = build_adverse_reason(column, AdverseCause[cause], "en")
    assert reason == {"code": column.name, "feature": column.name, "text": expected}
