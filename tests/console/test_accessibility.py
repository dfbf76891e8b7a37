"""axe-core and a check for horizontal overflow, on every page, in Vietnamese at 390 px."""

import pytest
from starlette.routing import Match

from loandesk.console.app import ROUTERS
from loandesk.sample_data import SAMPLE_SPEC
from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    build_file_payload,
    generate_sample_csv,
    parse_csv,
    wait_until_ready,
)
from tests.harness import PROJECT_ROOT, assert_status, skip_or_fail, wait_until
from tests.webhook_receiver import Receiver

AXE_PATH = PROJECT_ROOT / "tests/console/node_modules/axe-core/axe.min.js"
VIEWPORT = {"width": 390, "height": 844}
MODEL_URL = "/console/models/personal"
WORKBENCH_URL = "/console/train?model=personal&from_version=2"
BOOK = generate_sample_csv(400)

# GET handlers that respond with a redirect, a file, or a fragment of one of the pages below.
NON_PAGE_HANDLERS = {
    "redirect_to_home",
    "set_language",
    "start_single_sign_on",
    "complete_single_sign_on",
    "export_version",
    "download_points_table",
    "compare_version",
    "show_boundary",
    "show_cutoff_effect",
    "show_job_state",
    "show_batch_counts",
    "download_batch_results",
}
PAGE_URLS = [
    "/console/models",
    MODEL_URL,
    f"{MODEL_URL}/versions/1",
    f"{MODEL_URL}/versions/2",
    f"{MODEL_URL}/versions/1/exchange",
    f"{MODEL_URL}/versions/2/activation",
    f"{MODEL_URL}/policy",
    f"{MODEL_URL}/policies/1",
    f"{MODEL_URL}/try",
    f"{MODEL_URL}/monitoring",
    f"{LOGISTIC_URL}/versions/1",
    f"{TREE_URL}/versions/1",
    f"{TREE_URL}/versions/1/tree",
    "/console/train",
    WORKBENCH_URL,
    "/console/import",
    "/console/jobs",
    "/console/jobs/batches/new",
    "/console/jobs/batches/{batch}",
    "/console/jobs/{failed_job}",
    "/console/decisions",
    "/console/decisions/{decline}",
    "/console/decisions/{decline}/notice",
    "/console/queue",
    "/console/outcomes",
    "/console/privacy",
    "/console/events?timestamp=2100-01-01T00:00",
    "/console/keys",
    "/console/webhooks",
    "/console/webhooks/{webhook}",
    "/console/nowhere",
    # Last, because the test signs out to see it.
    "/console/sign-in",
]
EXPAND_SCRIPT = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  for (const panel of document.querySelectorAll("[role=tabpanel]")) panel.classList.add("selected");
}"""
AXE_SCRIPT = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id}: ${nodes.slice(0, 3).map(({ html }) => html.slice(0, 100))}`);
}"""


def submit_form(page, button_selector, result_selector, file=None, **fields):
    for name, value in fields.items():
        page.locator(f"[name='{name}']").first.fill(value)
    if file:
        page.locator("[name=data]").set_input_files(build_file_payload(file))
    if button_selector:
        page.locator(button_selector).first.click()
    page.locator(result_selector).first.wait_for()


# The arguments of `submit_form` for the pages that show a result in place.
SUBMISSIONS = {
    f"{MODEL_URL}/versions/1/exchange": (("main .primary", "#result .chart", BOOK), {}),
    f"{MODEL_URL}/policy": (("main .primary", ".confirmation"), {"threshold": "0,9"}),
    f"{MODEL_URL}/try": (("main .primary", ".decision-card"), {"input:income": "900"}),
    WORKBENCH_URL: (
        (
            "[data-preview-state=current] [data-name=income] [data-action=toggle-column]",
            "[data-name=income] [data-edge]",
        ),
        {},
    ),
    "/console/outcomes": (("main .primary", "#result table", "reference,outcome\nA,bad\n"), {}),
    "/console/privacy": (("main .primary", ".confirmation"), {"reference": "SAMPLE-1-0000002"}),
}


def fill_lists(server, receiver):
    """Fill every list on `server`, and return the ids that PAGE_URLS refers to."""
    webhook_path = receiver.subscribe(server.admin, "version.activated")
    assert_status(server.train("personal", BOOK, SAMPLE_SPEC), 201)
    assert_status(
        server.train("personal", spec=SAMPLE_SPEC | {"options": {"shape": "scorecard"}}), 201
    )
    rule = {"field": "income", "operator": "<", "value": 100, "decision": "decline", "code": "low"}
    policy = {
        "threshold": 0.8,
        "refer_from": 0.7,
        "rules": [rule],
        "grades": [{"name": "A", "from": 0, "rate": 0.1, "max_amount": 20000}],
        "offer": {"amount_field": "loan_amount"},
    }
    assert_status(server.admin.put("/admin/models/personal/policy", json=policy))
    assert_status(server.admin.post("/admin/models/personal/activate", json={"version": 1}))
    applicants = generate_sample_csv(400, seed=1, drift=1)
    query, files = {"model": "personal", "wait": False}, {"data": applicants}
    batch = assert_status(server.admin.post("/score/batch", params=query, files=files), 202)
    wait_until(lambda: assert_status(server.admin.get(f"/jobs/{batch['id']}"))["finished_at"])
    outcomes = [
        {"reference": row["loan_id"], "outcome": row["outcome"]} for row in parse_csv(applicants)
    ]
    assert_status(server.admin.post("/outcomes", json=outcomes))
    assert_status(server.admin.post("/admin/holds", json={"reference": "SAMPLE-1-0000001"}), 201)
    job = assert_status(
        server.train("failing", BOOK, SAMPLE_SPEC | {"target": "absent"}, wait=False), 202
    )
    wait_until(lambda: assert_status(server.admin.get(f"/admin/jobs/{job['id']}"))["error"])
    declines = assert_status(server.admin.get("/decisions?decision=decline"))["items"]
    return {
        "failed_job": job["id"],
        "decline": declines[0]["id"],
        "batch": batch["id"],
        "webhook": webhook_path.rpartition("/")[2],
    }


@pytest.fixture
def server(start_server):
    return start_server(webhook_hosts="127.0.0.1")


@pytest.fixture
def resource_ids(server):
    with Receiver() as receiver:
        yield fill_lists(server, receiver)


def test_every_get_route_is_listed():
    routes = [route for router in ROUTERS for route in router.routes if "GET" in route.methods]

    def find_handler(url):
        scope = {"type": "http", "method": "GET", "path": url.partition("?")[0]}
        return next(route.name for route in routes if route.matches(scope)[0] == Match.FULL)

    page_handlers = set(map(find_handler, PAGE_URLS))
    assert page_handlers == {route.name for route in routes} - NON_PAGE_HANDLERS


def test_no_page_has_a_serious_violation_or_horizontal_overflow(open_page, resource_ids):
    if not AXE_PATH.exists():
        skip_or_fail("`npm install --prefix tests/console`")
    page, faults = open_page(locale="vi", viewport=VIEWPORT), []
    # An init script is exempt from the content security policy.
    page.add_init_script(path=AXE_PATH)
    for url in PAGE_URLS:
        if url == "/console/sign-in":
            page.context.clear_cookies()
        response = page.goto(url.format(**resource_ids))
        assert response.status == (404 if url == "/console/nowhere" else 200), url
        wait_until_ready(page)
        if url in SUBMISSIONS:
            arguments, fields = SUBMISSIONS[url]
            submit_form(page, *arguments, **fields)
            wait_until_ready(page)
        page.evaluate(EXPAND_SCRIPT)
        faults += [f"{url} {violation}" for violation in page.evaluate(AXE_SCRIPT)]
        if (width := page.evaluate("document.documentElement.scrollWidth")) > VIEWPORT["width"]:
            faults.append(f"{url} is {width} px wide")
    assert not faults, "\n".join(faults)

    page.locator("main").evaluate("main => { main.innerHTML = `<input>` }")
    assert page.evaluate(AXE_SCRIPT), "axe-core accepted a field without a label"
