"""Console clients: an HTTP client with a session, and a browser page that records errors."""

import csv
import io
import re
from contextlib import ExitStack, contextmanager

from loandesk.sample_data import write_sample

LOGISTIC_URL = "/console/models/salary-experience"
TREE_URL = "/console/models/savings-assets-income"

# The timeout only prevents a hang.
TIMEOUT_MILLISECONDS = 120_000
# A job's progress display is excluded, because it polls until the job ends.
READY_SELECTOR = "html[data-ready]:not(:has([aria-busy=true], [data-load]:not([hidden] *, #job *)))"

_CSP_LISTENER_SCRIPT = """
document.addEventListener("securitypolicyviolation", (event) =>
  console.error(`Violation of ${event.violatedDirective}`));
"""


def generate_sample_csv(row_count, **options):
    output = io.StringIO()
    write_sample(output, row_count, **options)
    return output.getvalue()


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def build_file_payload(text):
    """Return `text` as an argument for Playwright's `set_input_files`."""
    return {"name": "book.csv", "mimeType": "text/csv", "buffer": text.encode()}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow_link(page, name):
    page.get_by_role("link", name=name).first.click()
    wait_until_ready(page)


def wait_until_ready(page):
    """Wait until the page's scripts have run, and every request for a fragment has finished."""
    page.wait_for_load_state()
    page.wait_for_selector(READY_SELECTOR, state="attached")


def find_message_codes(html):
    """Return the codes of the errors, warnings and findings in `html`, in order."""
    return re.findall(r'data-code="(\w+)"', html)


def sign_in_from_new_tab(page, key):
    """Follow the link that `page` shows after its session has ended, and sign in with `key`."""
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Sign in in a new tab").click()
    popup.value.locator("[name=key]").fill(key)
    popup.value.keyboard.press("Enter")
    popup.value.wait_for_url("**/models")


class MonitoredPage:
    """`errors` collects script errors, CSP violations, 5xx responses and external requests."""

    def __init__(self, context, base_url):
        self.errors = []
        context.add_init_script(_CSP_LISTENER_SCRIPT)
        context.route(lambda url: not url.startswith(f"{base_url}/"), self._abort_request)
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._record_log_message)
        page.on("dialog", self._accept_dialog)

    def sign_in(self, key):
        """Sign in with `key`, and return the Playwright page."""
        self.page.goto("/console/sign-in")
        self.page.locator("[name=key]").fill(key)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(lambda url: "sign-in" not in url)
        wait_until_ready(self.page)
        return self.page

    def _abort_request(self, route):
        self.errors.append(f"External request to {route.request.url}")
        route.abort()

    def _record_log_message(self, message):
        # The browser also logs 4xx responses, which are expected for invalid input.
        if message.type in ("error", "warning") and not re.search(r"status of 4\d\d", message.text):
            self.errors.append(message.text)

    def _accept_dialog(self, dialog):
        if dialog.type != "confirm":
            self.errors.append(f"Unexpected {dialog.type} dialog: {dialog.message}")
        dialog.accept()


@contextmanager
def open_pages(browser, base_url):
    """Yield a function that returns a page signed in with a key. Assert that none had an error."""
    monitored_pages = []
    with ExitStack() as contexts:

        def open_page(key, **options):
            context = contexts.enter_context(browser.new_context(base_url=base_url, **options))
            context.set_default_timeout(TIMEOUT_MILLISECONDS)
            monitored_pages.append(MonitoredPage(context, base_url))
            return monitored_pages[-1].sign_in(key)

        yield open_page
    errors = [error for page in monitored_pages for error in page.errors]
    assert not errors, errors


class ConsoleClient:
    """An HTTP client with a console session, signed in if `key` is set."""

    def __init__(self, installation, key=None, language="en"):
        self.http = installation.create_http_client(None)
        self.http.headers["Accept-Language"] = language
        self.load_csrf_token("/console/sign-in")
        if key:
            assert self.post("/console/sign-in", key=key).status_code == 303
            self.load_csrf_token("/console/models")

    def get_text(self, path, status=200, **query):
        """Assert that GET `path` responds with `status`, and return the body."""
        response = self.http.get(path, params=query or None)
        assert response.status_code == status, response.text
        return response.text

    def post(self, path, file=None, **fields):
        """Submit `fields` and the CSRF token as a form, with `file` as the field `data`."""
        files = None if file is None else {"data": ("book.csv", file)}
        return self.http.post(path, data={"csrf_token": self.csrf_token, **fields}, files=files)

    def load_csrf_token(self, path):
        self.csrf_token = re.search(r'name="csrf_token" value="([^"]+)"', self.get_text(path))[1]

    def post_confirmed(self, path, **fields):
        """Submit `fields`, and submit them again with the confirmation from the response."""
        html = self.post(path, **fields).text
        digest = re.search(r'name="confirmation" value="(\w+)"', html)
        assert digest, html
        return self.post(path, confirmation=digest[1], **fields)
