"""Take the tutorial's pictures of `tubule review`, by doing in Chromium what it says."""

import io
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from playwright.sync_api import sync_playwright

from tubule.jobs.anatomy import write_generated
from tubule.phantoms.demo import NAMES, demo_case

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))
from reviews import ChromiumReviewer, serving  # noqa: E402

CASES = 12
SHOWN_BRANCH = 2
TUBES_PER_BRANCH = 3
"""A stem and two twigs."""


def save(page: Any, name: str) -> None:
    page.until(
        "!document.querySelector('#said').textContent && !document.querySelector('.outdated:not([hidden])')"
    )
    page.page.mouse.move(0, 0)
    page.settle()
    picture = PIL.Image.open(io.BytesIO(page.page.screenshot())).convert("RGB")
    picture.quantize(method=PIL.Image.Quantize.FASTOCTREE, dither=PIL.Image.Dither.NONE).save(
        HERE / f"{name}.png", optimize=True
    )


def walk(page: Any) -> None:
    trunk, *tubes = demo_case(0)[1].tubes
    stems = tubes[::TUBES_PER_BRANCH]

    def select(tube: Any, share: float) -> None:
        point = np.rint(tube.points[int(share * len(tube.points))]).astype(int).tolist()
        page.run("(point) => review.selectAt(point)", point)

    select(trunk, 0.05)
    page.keys("s")
    page.name(NAMES[1])
    page.keys("a", "a", "ArrowRight", "ArrowRight", "ArrowDown", "-")
    for number, stem in enumerate(stems):
        select(stem, 0.7)
        if number == SHOWN_BRANCH:
            save(page, "review_naming")
        page.name(NAMES[stem.labels[0]])
    page.keys("Shift+Enter", "l")
    page.until(f"review.queue.cases.filter(({{ expected }}) => expected !== null).length === {CASES - 1}")
    page.click("#cases button")
    page.settle()
    page.keys("ArrowRight", "ArrowRight", "ArrowDown", "-")
    save(page, "review_learned")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        data = Path(scratch, "demo_data")
        write_generated(data, {f"tree_{seed:02d}": partial(demo_case, seed) for seed in range(CASES)}, NAMES)
        options = "--bare", "--images", data / "imagesTr", "-o", Path(scratch, "checked")
        with serving(data / "labelsTr", *options) as server:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            walk(ChromiumReviewer(browser.new_page(viewport={"width": 1240, "height": 620})).visit(server))
