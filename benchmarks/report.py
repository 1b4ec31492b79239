"""The size of a report, and the time to write, open and use it in Chromium without a GPU.

The first set is 100 cases made of TopBrain's 18 label maps with 40 classes. Each prediction is its truth,
shifted by a voxel, with slices cut out and two classes swapped. The others are single large cases.

`report.py measurements` times the page of `tubule measure` instead. Its 1,000 brains repeat the 18.
"""

from harness import DATA, print_header, print_row  # isort: skip

import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import tubule
from tubule import io
from tubule.execution.workers import Workers
from tubule.foreground import Foreground
from tubule.jobs.evaluate import CaseFiles, ScoringOptions, score_methods
from tubule.jobs.evaluate.page import report_scores
from tubule.report.measurements import pack_case, write_measurements

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from chromium import FLAGS

TURN_ONCE = """async () => {
  const frame = () => new Promise(requestAnimationFrame), start = performance.now();
  const key = new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true });
  document.querySelector("canvas").dispatchEvent(key);
  await frame();
  return performance.now() - start;
}"""


def damaged(labels, seed):
    rng = np.random.default_rng(seed)
    values = labels.values.copy()
    one, other = rng.choice(labels.classes, 2)
    values[labels.values == one], values[labels.values == other] = other, one
    shifted = labels.runs + np.int32([0, 1, 0, 0])
    kept = (shifted[:, 1] < labels.shape[1]) & ((shifted[:, 0] + rng.integers(60)) % 60 > 1)
    return Foreground(labels.shape, shifted, values).relabelled(values * kept)


def write_cases(truths, count, folder):
    volumes, cases = [io.read_labels(path) for path in truths], {}
    for number in range(count):
        volume, path = volumes[number % len(truths)], folder / f"case_{number}.nii.gz"
        io.write_labels(path, damaged(volume.foreground, number), like=volume)
        cases[f"case_{number}"] = CaseFiles(truths[number % len(truths)], {"model": path})
    return cases


def cpu_seconds(function):
    start = time.process_time()
    return function(), time.process_time() - start


def use(browser, path):
    """Return the wall seconds until the page shows, until the first case is drawn, and of a frame."""
    page = browser.new_page(viewport={"width": 1280, "height": 860})
    page.goto(path.as_uri())
    page.wait_for_selector("[aria-busy=false]", timeout=120_000)
    drawn = page.evaluate("performance.now()")
    shown = page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime")
    frame = statistics.median(page.evaluate(TURN_ONCE) for _ in range(15))
    page.close()
    return shown / 1000, drawn / 1000, frame / 1000


def measure(title, cases, browser, path):
    settings = ScoringOptions(findings=True)
    result, scoring = cpu_seconds(lambda: score_methods(cases, settings, Workers(1)))
    writing = cpu_seconds(lambda: report_scores(path, result, cases, settings, threads=1))[1]
    shown, drawn, frame = np.min([use(browser, path) for _ in range(2)], axis=0).tolist()
    print_row(title, path.stat().st_size / 1e6, scoring, writing, shown, drawn, round(1000 * frame))


def measurements(brains, browser, path):
    def packed(labels, scan=None):
        volume = io.read_labels(labels)
        tables, image = tubule.measure(volume, threads=1), scan and io.read_image(scan)
        return cpu_seconds(lambda: pack_case(tables, volume, image))

    some = list(map(packed, brains))
    sets = {
        "1 aorta with its CT": [packed(DATA / "aorta" / "labels.nii.gz", DATA / "aorta" / "ct.nii.gz")],
        "1 airway tree": [packed(DATA / "airways" / "timi" / "ATM_224_0000.nii.gz")],
        "18 brains": some,
        "1,000 brains": [some[number % len(some)] for number in range(1000)],
    }
    print_header("Cases", "MB", "Pack (s)", "Write (s)", "Page shows (s)", "Case drawn (s)", "Frame (ms)")
    for title, own in sets.items():
        cases = {f"case_{number}": case for number, (case, _) in enumerate(own)}
        writing = cpu_seconds(partial(write_measurements, path, title, cases, {}))[1]
        shown, drawn, frame = use(browser, path)
        packing = sum(seconds for _, seconds in own)
        print_row(title, path.stat().st_size / 1e6, packing, writing, shown, drawn, round(1000 * frame))


def main():
    brains = sorted((DATA / "topbrain" / "labelsTr").iterdir())
    sets = {
        "100 brains, 40 classes": (brains, 100),
        "1 airway tree": ([DATA / "airways" / "timi" / "ATM_224_0000.nii.gz"], 1),
        "1 capillary mesh": (list((DATA / "trees").glob("capillaries*")), 1),
    }
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        if sys.argv[1:] == ["measurements"]:
            return measurements(brains, browser, folder / "report.html")
        warm_up = ScoringOptions(findings=True)
        score_methods(write_cases(brains[:1], 1, folder), warm_up, Workers(1))
        print_header(
            "Cases", "MB", "Score (s)", "Write (s)", "Page shows (s)", "Case drawn (s)", "Frame (ms)"
        )
        for title, (truths, count) in sets.items():
            measure(title, write_cases(truths, count, folder), browser, folder / "report.html")


if __name__ == "__main__":
    main()
