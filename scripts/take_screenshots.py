"""Write the screenshots in docs/images, from the README's example on a temporary server.

Run `.venv/bin/python -m scripts.take_screenshots` in the project's root. It needs Chromium on PATH.
"""

import io
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from loandesk.sample_data import write_sample
from tests.harness import PROJECT_ROOT, Server, assert_status

MODEL = "personal"
APPLICANT = {
    "reference": "APP-1042",
    "bureau_score": 640,
    "debt_to_income": 0.25,
    "income": 2400,
    "loan_amount": 18000,
    "employment": "salaried",
}
IMAGE_DIRECTORY = PROJECT_ROOT / "docs/images"
VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1150, 760


def read_example(name: str) -> object:
    return json.loads((PROJECT_ROOT / "examples" / name).read_bytes())


def record_example_decision(server: Server) -> str:
    """Train and activate the README's scorecard, and return the id of its example decision."""
    book = io.StringIO()
    write_sample(book, 20_000, seed=0)
    spec = read_example("spec.json")
    assert_status(server.train(MODEL, book.getvalue(), spec, activate=True), 201)
    policy = read_example("policy.json")
    assert_status(server.admin.put(f"/admin/models/{MODEL}/policy", json=policy))
    return str(server.score(MODEL, APPLICANT)["id"])


def save_screenshot(page: Page, path: str, name: str) -> None:
    """Save the visible part of the page at `path`, without the navigation column."""
    page.goto(path)
    content = page.locator("main").bounding_box()
    assert content
    content["height"] = VIEWPORT_HEIGHT
    page.screenshot(path=IMAGE_DIRECTORY / f"{name}.png", clip=content, animations="disabled")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Server(Path(directory))) as server,
        sync_playwright() as playwright,
    ):
        server.start()
        decision_id = record_example_decision(server)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=["--disable-background-networking", "--disable-component-update"],
        )
        page = browser.new_page(
            base_url=server.url, viewport={"width": VIEWPORT_WIDTH, "height": VIEWPORT_HEIGHT}
        )
        page.goto("/console")
        page.locator("input[name=key]").fill(server.admin_key)
        page.keyboard.press("Enter")
        page.wait_for_url("**/console/models")
        report_path = f"/console/models/{MODEL}/versions/1"
        save_screenshot(page, report_path, "report")
        scorecard_path = page.get_by_role("tab", name="Scorecard").get_attribute("href")
        assert scorecard_path
        save_screenshot(page, scorecard_path, "scorecard")
        save_screenshot(page, f"/console/decisions/{decision_id}", "decision")


if __name__ == "__main__":
    main()
