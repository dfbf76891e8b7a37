"""Forms and Back in Firefox, which restores pages and fields differently from Chromium."""

import shutil

import pytest
from selenium.common.exceptions import JavascriptException, StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.console.browsing import LOGISTIC_URL, READY_SELECTOR
from tests.harness import assert_status, build_environment, skip_or_fail

# The timeout only prevents a hang.
TIMEOUT_SECONDS = 120
OFFLINE_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,",
    "toolkit.telemetry.unified": False,
}


class GeckodriverService(FirefoxService):
    def send_remote_shutdown_command(self):
        """Do nothing: geckodriver rejects the command, and Selenium leaves that response open."""


class FirefoxPage:
    """Each method waits for its element, and for the page's scripts and requests to finish."""

    def __init__(self, driver):
        self.driver = driver
        transient_errors = [JavascriptException, StaleElementReferenceException]
        self._wait = WebDriverWait(driver, TIMEOUT_SECONDS, 0.05, transient_errors)

    def find_element(self, selector, text=""):
        """Return the first element that matches `selector`, and has `text` in its text or value."""
        script = """
            const [selector, text] = arguments;
            const getText = (item) => (item.matches("input") ? item.value : item.textContent);
            return [...document.querySelectorAll(selector)].find(
              (item) => getText(item).includes(text));
        """
        return self._wait.until(
            lambda driver: driver.execute_script(script, f"{READY_SELECTOR} {selector}", text),
            f"No element matches {selector!r} with text {text!r}",
        )

    def fill_field(self, name, *keys):
        field = self.find_element(f"[name='{name}']")
        field.clear()
        field.send_keys(*keys)

    def get_value(self, name):
        return self.find_element(f"[name='{name}']").get_property("value")

    def leave_and_go_back(self):
        self.find_element("nav a[href='/console/events']").click()
        self.find_element("[name=timestamp]")
        self.driver.back()


@pytest.fixture
def page(server, monkeypatch):
    """A Firefox page that is signed in as the admin."""
    browser_path = shutil.which("firefox") or shutil.which("firefox-esr") or skip_or_fail("firefox")
    driver_path = shutil.which("geckodriver") or skip_or_fail("geckodriver")
    # Selenium Manager does not run if both paths are given. These disable its network access too.
    monkeypatch.setenv("SE_OFFLINE", "true")
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    options = FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("-headless")
    options.preferences.update(OFFLINE_PREFERENCES | {"intl.accept_languages": "en"})
    # Without the first variable, a release build ignores `services.settings.server`.
    variables = {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    service = GeckodriverService(driver_path, env=build_environment() | variables)
    with Firefox(options, service) as driver:
        page = FirefoxPage(driver)
        driver.get(f"{server.url}/console/sign-in")
        page.fill_field("key", server.admin_key, Keys.ENTER)
        page.find_element("h1", "Models")
        yield page


def test_forms_keep_their_values_and_show_nothing_stale_after_back(server, page):
    def list_policies():
        return assert_status(server.admin.get("/admin/models/salary-experience/policies"))["items"]

    page.driver.get(f"{server.url}{LOGISTIC_URL}/policy")
    initial_boundary = page.find_element("path.boundary").get_dom_attribute("d")
    page.fill_field("threshold", "0.95", Keys.ENTER)
    page.find_element("[data-term=threshold]", "95%")
    assert len(list_policies()) == 1
    page.leave_and_go_back()
    assert page.get_value("threshold") == "0.95"
    assert page.find_element("path.boundary").get_dom_attribute("d") != initial_boundary
    page.find_element("button", "Review the change").click()
    page.find_element("button[name=confirmation]").click()
    page.find_element("[role=status]", "The policy is in force.")
    assert list_policies()[0]["terms"]["threshold"] == 0.95
    page.leave_and_go_back()
    page.find_element("[name=threshold]", "0.95")
    assert page.driver.find_elements(By.CSS_SELECTOR, "[role=status]") == []

    page.driver.get(f"{server.url}{LOGISTIC_URL}/try")
    page.fill_field("input:salary", "4,200")
    page.find_element("a", "Tiếng Việt").click()
    page.find_element("a", "English")
    page.fill_field("input:experience", "0,6")
    page.leave_and_go_back()
    assert page.get_value("input:salary") == "4.200"
    page.find_element("button[formaction$=decide]").click()
    page.find_element("[role=status]")
    [decision] = assert_status(server.admin.get("/decisions"))["items"]
    assert decision["applicant"] == {"salary": 4200, "experience": 0.6}
    page.driver.back()
    assert page.get_value("input:salary") == ""
