"""A report in a browser, with the ways in which a reader uses it. Chromium and Firefox take the same calls."""

import base64
import io
import os
import shutil
import socket
import time
from contextlib import contextmanager

import numpy as np
import PIL.Image
import pytest
from chromium import FLAGS

SIZE = {"width": 1000, "height": 640}
FIND = """(selector, text) => {
  const element = [...document.querySelectorAll(selector)].find((one) => one.textContent.includes(text));
  element.scrollIntoView({ block: "nearest" });
  return element.getBoundingClientRect().toJSON();
}"""


def program(name):
    path = shutil.which(name)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    assert path, f"CI must install {name}"
    return path


@contextmanager
def started_chromium():
    path = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def started_firefox(folder):
    """Playwright drives only its own build of Firefox, so Debian's is driven by Mozilla's Marionette."""
    path = program("firefox-esr")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = {"workspace": str(folder), "gecko_log": str(folder / "gecko.log")}
    driver = Marionette(port=port, bin=path, headless=True, app_args=["--offline"], **files)
    try:
        driver.start_session()
        driver.set_window_rect(width=SIZE["width"], height=SIZE["height"] + 100)
        yield driver
    finally:
        driver.cleanup()


class Report:
    """A subclass supplies `go`, `run`, `mouse`, `wheel` and `press`, which act as a real reader would."""

    def open(self, path, address=""):
        self.go("about:blank")
        self.go(path.as_uri() + address)
        self.settle()
        return self

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not self.run(f"() => Boolean({condition})"):
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def settle(self):
        self.until("!document.querySelector('[aria-busy=true]')")

    def get(self, selector, attribute):
        return self.run("(selector, name) => document.querySelector(selector)[name]", selector, attribute)

    def texts(self, selector):
        """Return the text of each such element that is visible."""
        self.settle()
        return self.run(
            "(selector) => [...document.querySelectorAll(selector)]"
            ".filter((one) => one.checkVisibility()).map((one) => one.textContent.trim())",
            selector,
        )

    def box(self, selector, text=""):
        self.settle()
        return self.run(FIND, selector, text)

    def click(self, selector, text="", times=1):
        box = self.box(selector, text)
        self.mouse(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, times)

    def choose(self, name, value):
        self.run(
            "(name, value) => void Object.assign(document.querySelector(`[name=${name}]`), { value })"
            ".dispatchEvent(new Event('change', { bubbles: true }))",
            name,
            value,
        )
        self.settle()

    def pixels(self, pane):
        self.settle()
        url = self.run("(pane) => document.querySelector(`[data-pane=${pane}] canvas`).toDataURL()", pane)
        return np.array(PIL.Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))[::2, ::2, :3] / 1.0

    def where(self, pane, colour):
        """Return where a colour is, however shaded: (x, y) from the middle, in shorter sides."""
        pixels, wanted = self.pixels(pane), np.array(list(bytes.fromhex(colour[1:])), float)
        scaled = pixels / pixels.max(axis=2, keepdims=True).clip(1)
        rows, columns = np.nonzero(np.abs(scaled - wanted / wanted.max()).max(axis=2) < 0.12)
        height, width = pixels.shape[:2]
        return np.column_stack([columns - width / 2, rows - height / 2]) / min(width, height)

    def point(self, pane, x=0.0, y=0.0, clicks=0):
        """Move the mouse to such a place, and return what the pane says is there."""
        box = self.box(f"[data-pane={pane}] canvas")
        side = min(box["width"], box["height"])
        self.mouse(box["x"] + box["width"] / 2 + x * side, box["y"] + box["height"] / 2 + y * side, clicks)
        return self.get(f"[data-pane={pane}] output", "textContent")


class InChromium(Report):
    def __init__(self, page):
        self.page, self.go, self.press = page, page.goto, page.keyboard.press

    def run(self, function, *arguments):
        return self.page.evaluate(f"(given) => ({function})(...given)", list(arguments))

    def mouse(self, x, y, clicks):
        self.page.mouse.click(x, y, click_count=clicks) if clicks else self.page.mouse.move(x, y)

    def wheel(self, down, control=False):
        if control:
            self.page.keyboard.down("Control")
        self.page.mouse.wheel(0, down)
        self.page.keyboard.up("Control")

    def resize(self, width):
        self.page.set_viewport_size(SIZE | {"width": width})

    def table(self, title):
        return self.page.locator(f"h3:text-is('{title}') + .scroll table")


class InFirefox(Report):
    KEYS = (("Escape", "\ue00c"), ("ArrowRight", "\ue014"), ("Control", "\ue009"))  # WebDriver's codes.

    def __init__(self, driver):
        self.driver, self.go, self.place = driver, driver.navigate, (0, 0)

    def run(self, function, *arguments):
        return self.driver.execute_script(f"return ({function})(...arguments)", arguments)

    def mouse(self, x, y, clicks):
        self.place = round(x), round(y)
        moves = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        moves.pointer_move(*self.place, duration=0)
        for _ in range(clicks):
            moves.click()
        moves.perform()

    def wheel(self, down, control=False):
        if control:
            self.driver.actions.sequence("key", "keys").key_down(dict(self.KEYS)["Control"]).perform()
        self.driver.actions.sequence("wheel", "wheel").scroll(*self.place, 0, down).perform()
        self.driver.actions.release()

    def press(self, key):
        self.driver.actions.sequence("key", "keys").send_keys(dict(self.KEYS)[key]).perform()


@contextmanager
def chromium_pages(browser):
    """Give a way to open files. It fails if a page logs anything, opens a dialog or asks for anything else."""
    context = browser.new_context(viewport=SIZE, offline=True)
    complaints = []

    def opened(path, address=""):
        page = context.new_page()
        own = (path.as_uri(), "data:")
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        return InChromium(page).open(path, address)

    yield opened
    context.close()
    assert not complaints
