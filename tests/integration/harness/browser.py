# SPDX-License-Identifier: MIT
"""Headless Chromium, on the pages that `jitdumpctl report --format html` writes."""
import contextlib
import os
import pathlib
import shutil
import tempfile

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .site import wait_until
from .stock import require

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"]
CELLS = """
    const rows = document.querySelectorAll(`table[aria-label="${arguments[0]}"] tbody tr`);
    return [...rows].map(row => [...row.cells].map(cell => cell.textContent));
"""


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, width=1440, height=900, dark=False):
        """Returns the seconds from when loading began until the page was drawn and usable."""
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [
            {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]})
        self.driver.get(pathlib.Path(path).resolve().as_uri())

        def ready():
            self.assert_no_errors()
            return self.find("html").get_attribute("data-ready")

        return float(wait_until(ready)) / 1000

    def assert_no_errors(self):
        """Exceptions, and whatever the page's policy has refused."""
        messages = self.driver.get_log("browser")
        assert not messages, messages

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).get_property("textContent").strip()

    def table(self, label):
        """The texts of its cells, by row."""
        return self.driver.execute_script(CELLS, label)

    def press(self, *keys):
        """Wherever the focus is."""
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def mouse_to(self, selector, x, y):
        """The start of a chain of actions. `x` is a part of the width, and `y` is in pixels."""
        box = self.driver.execute_script("return arguments[0].getBoundingClientRect()",
                                         self.find(selector))
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(box["x"] + x * box["width"],
                                                            box["y"] + y)
        actions.w3c_actions.key_action.pause()
        return actions


@contextlib.contextmanager
def chromium():
    require("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # Its sandbox refuses to start as root.
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with tempfile.TemporaryDirectory() as home:
        service = Service(shutil.which("chromedriver"),
                          env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home})
        with webdriver.Chrome(service=service, options=options) as driver:
            yield Browser(driver)


def seconds_until_usable(path):
    """In a new browser, whose own start does not count."""
    with chromium() as browser:
        browser.driver.get("data:text/html,<p>Started")
        browser.driver.get_screenshot_as_png()
        return browser.open(path)
