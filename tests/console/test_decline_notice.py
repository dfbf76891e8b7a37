"""The printable notice follows the final decision, and discloses no score."""

import re
from html import unescape

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL
from tests.harness import assert_status


def test_notice_has_the_reasons_and_counter_offer_of_the_final_decision(app, admin):
    policy = {
        "threshold": 0.5,
        "grades": [{"name": "A", "from": 0, "rate": 0.1, "max_amount": 4200}],
        "offer": {"amount_field": "amount"},
        "accept_new_inputs": True,
    }
    assert_status(app.admin.put(f"/admin/models/{SALARY_MODEL}/policy", json=policy))
    decision = app.score(SALARY_MODEL, {**SALARY_APPLICANT, "amount": 9000})
    url = f"/console/decisions/{decision['id']}"
    html = unescape(admin.get_text(f"{url}/notice"))
    assert re.findall(r"<li>(.*?)</li>", html) == [item["text"] for item in decision["reasons"]]
    amount = f"{decision['counter_offer']['amount']:,.0f}"
    assert f"<dd>{amount}</dd>" in html
    assert "Probability" not in html

    admin.post(f"{url}/review", decision="decline", reasons="No payslips.", note="Internal.")
    html = admin.get_text(f"{url}/notice")
    assert re.findall(r"<li>(.*?)</li>", html) == ["No payslips."]
    assert not re.search(f"{amount}|Internal", html)
    admin.post(f"{url}/review", decision="approve", note="Payslips seen.", supersedes="1")
    admin.get_text(f"{url}/notice", 409)
