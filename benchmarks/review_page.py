"""How long a reviewer waits, from a key until the page has drawn the result, and the server's memory.

Times are on the clock, in Chromium without a GPU, so they need an idle machine. In brackets is the processor time
of the server and the page together. The brain is named by the atlas that comes with Tubule, or by the one given.
"""

import harness  # isort: skip

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from tubule import Image, io

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from chromium import FLAGS
from reviews import ChromiumReviewer, serving

BRAIN = harness.DATA / "topbrain" / "labelsTr" / "topcow_ct_017.nii.gz"
AIRWAY = harness.DATA / "airways" / "timi" / "ATM_224_0000.nii.gz"
REPEATS = 3
MANY, SEEN = 1000, 24
TIMED = """async (act) => {
  const start = performance.now();
  act();
  while (document.body.ariaBusy === "true") await new Promise((resolve) => setTimeout(resolve, 1));
  return (performance.now() - start) / 1000;
}"""


class Stopwatch:
    def __init__(self, browser, server):
        tab = browser.new_context(viewport={"width": 1440, "height": 800}).new_page()
        self.tools, self.process = tab.context.new_cdp_session(tab), psutil.Process(server.process.pid)
        self.tools.send("Performance.enable")
        self.page = ChromiumReviewer(tab).visit(server)

    def processor_seconds(self):
        metrics = {one["name"]: one["value"] for one in self.tools.send("Performance.getMetrics")["metrics"]}
        return metrics["ThreadTime"] + sum(self.process.cpu_times()[:2])

    def rest(self):
        """Wait for the server's and the page's work ahead, as a person who looks at the case would."""
        while True:
            before = self.processor_seconds()
            time.sleep(0.7)
            if self.processor_seconds() - before < 0.03 and not self.process.children():
                return

    def time(self, script):
        self.rest()
        before = self.processor_seconds()
        seconds = self.page.page.evaluate(f"({TIMED})(() => {script})")
        return seconds, self.processor_seconds() - before

    def key(self, key):
        return self.time(f"dispatchEvent(new KeyboardEvent('keydown', {{ key: '{key}' }}))")


def cell(timings):
    return "{:.2f} ({:.2f})".format(*map(statistics.median, zip(*timings, strict=True)))


def write_cases(folder, source):
    """Five copies of a bare mask, with scans of noise on its whole grid."""
    volume = io.read_labels(source)
    plane = np.random.default_rng(0).integers(0, 200, volume.grid.shape[1::-1], np.int16)
    scan = np.broadcast_to(plane, volume.grid.shape[::-1]).T + volume.array.astype(bool) * np.int16(300)
    io.write_image(folder / "scans" / "0.nii.gz", Image(scan[None], volume.grid))
    for case in range(1, 5):
        (folder / "scans" / f"{case}.nii.gz").hardlink_to(folder / "scans" / "0.nii.gz")
    for case in range(5):  # Each lacks another run, or the page would use one surface for all.
        mask = volume.foreground.relabelled(np.arange(len(volume.foreground.runs)) != case)
        io.write_labels(folder / "masks" / f"{case}.nii.gz", mask, like=volume.grid)


def latencies(browser, folder, title, source, *options):
    write_cases(folder, source)
    with serving(
        folder / "masks",
        "-o",
        folder / "out",
        "--images",
        folder / "scans",
        *options,
        errors=subprocess.DEVNULL,
    ) as server:
        watch = Stopwatch(browser, server)
        following, unprepared = (
            [watch.time("review.open(review.queue.due(review.openId).id)")],
            [
                watch.time(
                    "review.open(review.queue.cases.findLast(({ id }) => !review.queue.visited.has(id)).id)"
                )
            ],
        )
        selections, names, removals, undoings, slices = [], [], [], [], []
        for turn in range(1, REPEATS + 1):
            voxel = f"Math.floor({turn / (REPEATS + 1)} * review.case.count)"
            selections.append(watch.time(f"review.selectAt(voxelIndex(review.case.runs, {voxel}))"))
            names.append(watch.time(f"review.correct('rename', () => ({{ name: 'new {turn}' }}))"))
            watch.page.keys("b")
            removals.append(watch.key("Delete"))
            undoings.append(watch.key("z"))
            slices.append(watch.key("PageUp"))
        harness.print_row(
            title, *map(cell, (unprepared, following, selections, names, removals, undoings, slices))
        )


def many_cases(browser, folder, *options):
    (folder / "masks").mkdir(parents=True)
    for number, path in enumerate(sorted(BRAIN.parent.iterdir())):
        volume = io.read_labels(path)
        io.write_labels(folder / f"{number}.nii.gz", volume.foreground.merged(), like=volume.grid)
    for case in range(MANY):
        shutil.copy(folder / f"{case % (SEEN // 3)}.nii.gz", folder / "masks" / f"{case:04d}.nii.gz")
    start = time.monotonic()
    with serving(folder / "masks", "-o", folder / "out", *options, errors=subprocess.DEVNULL) as server:
        watch = Stopwatch(browser, server)
        opening, sizes = [(time.monotonic() - start, watch.processor_seconds())], []
        for case in range(1, SEEN + 1):
            watch.page.page.evaluate(f"({TIMED})(() => review.open({case}))")
            watch.page.keys("Shift+Enter")
            watch.page.settle()
            if case % (SEEN // 3) == 0:
                watch.tools.send("HeapProfiler.collectGarbage")
                heap = watch.tools.send("Runtime.getHeapUsage")
                page = heap["usedSize"] + heap["backingStorageSize"]
                sizes.append(f"{watch.process.memory_info().rss / 1e6:.0f} and {page / 1e6:.0f}")
    thirds = (f"MB of server and page after {SEEN * part // 3} cases" for part in (1, 2, 3))
    harness.print_header(f"From the command to the first of {MANY:,} cases (s)", *thirds)
    harness.print_row(cell(opening), *sizes)


if __name__ == "__main__":
    atlas = "--atlas", sys.argv[1] if sys.argv[1:] else "brain-arteries"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        titles = "Open a case", "Open the next", "Select", "Rename", "Remove", "Undo", "Next slice"
        harness.print_header("Seconds", *titles)
        latencies(chromium, Path(scratch, "brain"), "Largest TopBrain case", BRAIN, *atlas)
        latencies(chromium, Path(scratch, "airway"), "Airway", AIRWAY)
        many_cases(chromium, Path(scratch, "many"), *atlas)
