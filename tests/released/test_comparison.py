import pytest

from tests.released.comparison import find_differences

EXPECTED = {"detail": "No.", "items": [{"p": 0.5, "erased": False}], "reasons": [{"text": "Low."}]}


def test_added_members_and_reworded_sentences_are_permitted():
    actual = EXPECTED | {"detail": "Not found.", "code": "new", "reasons": [{"text": "Too low."}]}
    assert list(find_differences(EXPECTED, actual)) == []


@pytest.mark.parametrize(
    ("change", "expected_path"),
    [
        ({"detail": None}, "$.detail"),
        ({"items": []}, "$.items"),
        ({"items": [{"p": 0.5}]}, "$.items[0].erased"),
        ({"items": [{"p": 0.5, "erased": 0}]}, "$.items[0].erased"),
        ({"items": [{"p": 0.5000001, "erased": False}]}, "$.items[0].p"),
        ({"reasons": [{"text": "Too low."}]}, "$.reasons"),
    ],
)
def test_any_other_change_is_reported(change, expected_path):
    (message,) = find_differences(
        EXPECTED, EXPECTED | change, tolerance=1e-9, exact_keys={"reasons"}
    )
    assert message.startswith(f"{expected_path}: ")
