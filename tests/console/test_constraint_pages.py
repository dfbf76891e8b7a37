"""The report and activation pages show directions, blanks and an opposite good value."""

from tests.api.calls import train_version
from tests.api.test_constraints import SPEC, generate_book
from tests.console.browsing import find_message_codes

BLANKS_HEADING = "Declines that a blank would turn into approvals"


def test_pages_show_constraints(app, admin):
    train_version(app, "constrained", generate_book(), SPEC, activate=True)
    train_version(app, "constrained", None, SPEC | {"good": "lost"})
    report = admin.get_text("/console/models/constrained/versions/1")
    assert "A higher value never raises the score." in report
    assert BLANKS_HEADING in report
    activation = admin.get_text("/console/models/constrained/versions/2/activation")
    assert BLANKS_HEADING in activation
    assert "good_value_opposite" in find_message_codes(activation)
