"""Pages describe the selected or the recorded policy, and each version's real history."""

import re

from tests.console.browsing import LOGISTIC_URL, TREE_URL
from tests.harness import assert_status

TREE_MODEL = "savings-assets-income"
APPLICANT = {"savings": "low", "assets": "low", "income": 25}


def test_pages_follow_the_policy_that_is_selected_or_recorded(app, admin):
    decision = app.score(TREE_MODEL, APPLICANT)
    assert decision["decision"] == "decline"
    assert_status(app.admin.put(f"/admin/models/{TREE_MODEL}/policy", json={"threshold": 0}))

    html = admin.get_text(f"/console/decisions/{decision['id']}")
    leaf_url = re.findall(r'aria-current="step">.*?href="(.*?)"', html, re.DOTALL)[-1]
    assert "badge decline" in admin.get_text(leaf_url.replace("&amp;", "&"))

    html = admin.get_text(f"{TREE_URL}/versions/2/activation")
    assert 'data-term="threshold"' in html.partition('data-case="1"')[2]
    replays = [admin.get_text(url) for url in re.findall(r'data-load="(.*?)"', html)]
    assert [re.search(r"applicants, (\d+) would", text)[1] for text in replays] == ["0", "1"]


def test_version_that_was_never_live_is_a_candidate(app, admin):
    assert_status(app.train("salary-experience", activate=True), 201)
    html = admin.get_text(LOGISTIC_URL)
    assert re.findall(r"(Live|Candidate|Earlier)</span>", html) == ["Live", "Candidate", "Earlier"]
    assert "Roll back" not in admin.get_text(f"{LOGISTIC_URL}/versions/2/activation")


def test_banner_is_shown_only_on_the_first_load_of_its_url(admin):
    url = admin.post(f"{TREE_URL}/versions/2/activate").headers["location"]
    assert ['role="status"' in admin.get_text(url) for _ in range(2)] == [True, False]
