import random

import pytest

from loandesk.ingest.file_reader import read_rows
from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.columns import Column
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from tests.ingest.support import (
    LIMITS,
    decode_values,
    get_cell_texts,
    parse_batch,
    parse_dataset,
    parse_table,
    serialize_csv,
    serialize_xlsx,
    write_temporary_file,
)

HEADER = ["STT", "Chi nhánh", "Nghề", "Dư nợ", "Lãi suất", "repaid"]
NORTH = [
    [1, "Hà Nội", "Kỹ sư", 120.5, 9.5, "yes"],
    [2, "Hà Nội", "Cộng tác viên", 80, 11, "no"],
    [3, "Hà Nội", "Kỹ sư", 45.25, None, "yes"],
]
SOUTH = [
    [4, "Cần Thơ", "Kỹ sư", 300, 8, "no"],
    [5, "Cần Thơ", "Tổng giám đốc", 60, 12, "yes"],
    [6, "Cần Thơ", "Kỹ sư", 15, 10, "no"],
]


def build_total_row(label, loans, label_index=1):
    """Return a row with `label`, the sum of the balances of `loans`, and an average rate."""
    row = [None, None, None, sum(loan[3] for loan in loans), 10.1, None]
    row[label_index] = label
    return row


def build_report(north_label, south_label, *footer_rows):
    return [
        HEADER,
        *NORTH,
        build_total_row(north_label, NORTH),
        *SOUTH,
        build_total_row(south_label, SOUTH),
        *footer_rows,
    ]


ALL_LOANS = NORTH + SOUTH
REPORTS = {
    "by branch": build_report(
        "Cộng CN Hà Nội", "Cộng CN Cần Thơ", build_total_row("Tổng cộng", ALL_LOANS)
    ),
    "Excel subtotals": build_report(
        "Hà Nội Total", "Cần Thơ Total", build_total_row("Grand Total", ALL_LOANS)
    ),
    "one label": build_report(
        "Subtotal", "Subtotal", build_total_row("Total", ALL_LOANS), [], ["Printed on 3 March"]
    ),
    "no grand total": build_report("Hà Nội", "Cần Thơ"),
    "grand total label in first column": build_report(
        "Hà Nội", "Cần Thơ", build_total_row("Tổng cộng", ALL_LOANS, label_index=0)
    ),
    "no labels": build_report(None, None, build_total_row(None, ALL_LOANS)),
    "unlabelled final sum": [HEADER, *ALL_LOANS, [None, None, None, 621, None, None]],
}
SERIALIZERS = {
    "CSV": serialize_csv,
    "decimal commas": lambda rows: serialize_csv(rows, ";").replace(".", ","),
    "xlsx": serialize_xlsx,
}


@pytest.mark.parametrize("file_format", SERIALIZERS)
@pytest.mark.parametrize("layout", REPORTS)
def test_total_rows_are_removed_from_datasets_and_batches(layout, file_format):
    content = SERIALIZERS[file_format](REPORTS[layout])
    dataset, expected = parse_dataset(content), parse_dataset(serialize_csv([HEADER, *ALL_LOANS]))
    assert decode_values(dataset) == decode_values(expected)
    assert "totals_skipped" in [warning["code"] for warning in dataset.warnings]
    applicants = parse_batch(content, ApplicantValidator(expected.features, [], [], None))
    assert [applicant.values["Dư nợ"] for applicant in applicants] == [
        loan[3] for loan in ALL_LOANS
    ]


def test_warning_cites_first_subtotal_row():
    warning = parse_table(serialize_csv(REPORTS["by branch"])).warnings[0]
    assert (warning["code"], warning["parameters"]["first_row"]) == ("totals_skipped", 5)


def test_sum_is_detected_with_point_as_thousands_separator():
    rows = [["id", "amount"], *[[f"A{row}", "1.500"] for row in range(6)], [None, "9.000"]]
    assert get_cell_texts(parse_table(serialize_csv(rows, ";")))["amount"] == ["1.500"] * 6


def test_unlabelled_row_with_wrong_sum_is_kept():
    rows = build_report("Hà Nội", "Cần Thơ")
    rows[4][3] += 1
    assert len(parse_table(serialize_csv(rows))) == 8


def test_rows_with_missing_values_are_not_detected_as_totals():
    rng = random.Random(0)
    for _ in range(300):
        rows = [
            [f"A{row}", *(rng.choice([None, 0, 0, 1, 1, 2, 3, -1]) for _ in range(3))]
            for row in range(rng.randint(1, 12))
        ]
        assert len(parse_table(serialize_csv([["id", "late", "cards", "children"], *rows]))) == len(
            rows
        )


NARROW_HEADER = "reference,income,amount\n"
GROUPS_TEMPLATE = "A1,10,50\nA2,20,100\n{}\nB1,30,70\nB2,40,80\n{}\n"


@pytest.mark.parametrize(
    "text",
    [
        GROUPS_TEMPLATE.format("Cộng CN A,30,150", "Cộng CN B,70,150"),
        GROUPS_TEMPLATE.format("Cộng,,150", "Cộng,,150\nTổng cộng,,300"),
        "Chi nhánh A,,\n" + GROUPS_TEMPLATE.format("Cộng,30,150\nChi nhánh B,,", "Cộng,70,150"),
        GROUPS_TEMPLATE.format(
            "", "Tổng cộng,100,300\n\nNgười lập,Kế toán trưởng,Giám đốc\nAn,Bình,Lan"
        ),
        GROUPS_TEMPLATE.format("", "Total,100,300\nAverage,25,75"),
    ],
)
def test_full_width_total_row_is_removed(text):
    assert get_cell_texts(parse_table(NARROW_HEADER + text))["reference"] == [
        "A1",
        "A2",
        "B1",
        "B2",
    ]


@pytest.mark.parametrize(
    "names", [("An", "Tong", "Lan"), ("An", "Lan", "Sum"), ("TOTAL-1", "TOTAL-2", "SUM-3")]
)
@pytest.mark.parametrize("cells", ["20,50", "20,", "good,"])
def test_name_or_id_with_total_keyword_is_kept(names, cells):
    text = NARROW_HEADER + "".join(f"{name},{cells}\n" for name in names)
    assert get_cell_texts(parse_table(text))["reference"] == list(names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A1,10,50\nA2,20,100\nCộng,35,160\nB1,30,70\n", Message("total_row_mismatch", row=4)),
        (
            "HD 1,10,50\nHD 2,20,100\nHD 3\n",
            Message("row_too_short", row=4, cell_count=1, column_count=3),
        ),
    ],
)
def test_ambiguous_row_becomes_invalid_row(text, message):
    validator = ApplicantValidator(
        [Column(name="income", role="feature", type="number")], [], [], None
    )
    results = parse_batch(NARROW_HEADER + text, validator)
    assert len(results) == text.count("\n")
    assert results[2].problem.errors[0].message == message


def test_labelled_subtotals_need_only_one_sum_column():
    groups = "A1,10,50,6\nA2,20,100,18\nCộng CN A,15,150,12\nB1,30,70,6\nCộng CN B,30,70,6\n"
    table = parse_table("reference,income,amount,term\n" + groups)
    assert get_cell_texts(table)["reference"] == ["A1", "A2", "B1"]


@pytest.mark.parametrize(
    "text",
    [
        "reference,outcome\nAn,good\nBình,good\nTổng cộng,2\nLan,bad\n",
        "name,income,amount,job\nAn,1,5,a\nBình,2,6,b\nCộng,3,11,\nLan,,7,c\n",
        "reference,income,amount,job\nA1,1,5,a\nA2,2,6,b\nCộng,3,11,\nB1,,,c\n",
    ],
)
def test_data_row_below_total_is_kept(text):
    with write_temporary_file(text) as path:
        assert read_rows(path, FileOptions(), LIMITS, ()).rows[-1] == 5
