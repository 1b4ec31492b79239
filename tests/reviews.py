"""A running `tubule review`, and its page in either browser."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

from browsers import InChromium, InFirefox

# WebDriver's codes.
CODES = {"Shift": "\ue008", "Control": "\ue009", "Enter": "\ue006", "Escape": "\ue00c", "Delete": "\ue017"}
CODES |= {"PageUp": "\ue00e", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
WHERE = """(point) => {
  const { review } = window, { canvas, camera, plane } = review.mainView, box = canvas.getBoundingClientRect();
  const world = plane ? [0, ...review.case.fromIndex(point).toSpliced(plane.axis, 1)] : point;
  const place = (plane ?? review.case).matrix.map((row) => row.reduce((sum, one, at) => sum + one * world[at], 0));
  return camera.onto(box.width, box.height).slice(0, 2)
    .map((row, axis) => row[0] * place[0] + row[1] * place[1] + row[2] * place[2] + row[3] + [box.x, box.y][axis]);
}"""


class Server:
    """The command, in a process of its own."""

    def __init__(self, *arguments, errors=None):
        command = [sys.executable, "-m", "tubule", "review", *map(str, arguments), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:")

    def ask(self, path, posted=None, *, headers=(), method=None):
        """Return the status, and the answer as JSON if it is that. A path that starts with / lacks the key."""
        data = None if posted is None else json.dumps(posted).encode()
        root = "/".join(self.address.split("/")[:3]) if path.startswith("/") else self.address
        request = urllib.request.Request(root + path, data, dict(headers), method=method)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content, is_json = response.read(), response.headers["content-type"] == "application/json"
            return response.status, json.loads(content) if is_json else content

    def limit_files(self, size):
        """Let no file grow past `size` bytes, as on a full disk; None lifts that. This needs Linux."""
        import resource

        limit = resource.RLIM_INFINITY if size is None else size
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    def end(self):
        """Press Ctrl-C, and return the exit status with the rest of the output."""
        self.process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        return self.process.wait(60), self.process.stdout.read()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@contextmanager
def serving(*arguments, **options):
    server = Server(*arguments, **options)
    try:
        yield server
    finally:
        server.kill()


class Reviewer:
    """What a reviewer does on the page. A subclass supplies `keys`, `type`, `shift_click`, `front` and `close`."""

    def visit(self, server):
        self.go(server.address)
        self.settle()
        return self

    def text(self, selector):
        return " ".join(self.texts(selector))

    def pick(self, *point, shift=False):
        """Click the place in the main view at which an array index is drawn."""
        self.settle()
        x, y = self.run(WHERE, [int(at) for at in point])
        self.shift_click(x, y) if shift else self.mouse(x, y, 1)

    def name(self, text):
        self.keys("n")
        self.type(text)
        self.keys("Enter")


class ChromiumReviewer(Reviewer, InChromium):
    def front(self):
        self.page.bring_to_front()

    def close(self):
        self.page.close()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def shift_click(self, x, y):
        self.page.keyboard.down("Shift")
        self.page.mouse.click(x, y)
        self.page.keyboard.up("Shift")


class FirefoxReviewer(Reviewer, InFirefox):
    """Each has a tab of its own, which `front` brings forward."""

    def __init__(self, driver):
        super().__init__(driver)
        self.tab = driver.open(type="tab", focus=True)["handle"]
        self.front()

    def run(self, function, *arguments):
        """Outside a sandbox, so that the page's camera can say where a voxel is drawn."""
        return self.driver.execute_script(f"return ({function})(...arguments)", arguments, sandbox=None)

    def front(self):
        self.driver.switch_to_window(self.tab)

    def close(self):
        self.driver.close()
        self.driver.switch_to_window(self.driver.window_handles[0])

    def _keyboard(self):
        return self.driver.actions.sequence("key", "keys")

    def keys(self, *keys):
        presses = self._keyboard()
        for key in keys:
            codes = [CODES.get(part, part) for part in key.split("+")]
            for code in codes:
                presses.key_down(code)
            for code in reversed(codes):
                presses.key_up(code)
        presses.perform()

    def type(self, text):
        self._keyboard().send_keys(text).perform()

    def shift_click(self, x, y):
        self._keyboard().key_down(CODES["Shift"]).perform()
        self.mouse(x, y, 1)
        self.driver.actions.release()
