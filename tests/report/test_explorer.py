"""The page of `tubule measure` as a reader uses it, in Chromium and in Firefox."""

import base64
import csv
import io

import numpy as np
import PIL.Image
import pytest
from report_cases import save, tubule

from tubule import Grid, measure, write_labels
from tubule.io import write_image
from tubule.report.measurements import pack_case, page, write_measurements
from tubule.volume import Image, as_volume

VOXEL, RADIUS = 0.5, 4.0
AFFINE = np.diag([VOXEL, VOXEL, VOXEL, 1])
LESION, LESION_ON_SCAN = "#e0003c", "#ff3363"
ODD = "b & ü=#1"
NAME = "<b>artery</b>"


def vessels(narrowed=0.0, widened=0.0, at=40.0):
    """Two straight vessels along z. Class 1 loses a share of its diameter around `at`, and class 2 gains one."""
    x, y, z = VOXEL * np.indices((90, 40, 180))
    bump = np.cos(np.pi / 2 * np.clip((z - at) / 9, -1, 1)) ** 2
    labels = np.zeros(x.shape, np.uint8)
    labels[np.hypot(x - 10.1, y - 10.2) < RADIUS * (1 - narrowed * bump)] = 1
    labels[np.hypot(x - 32.1, y - 10.2) < RADIUS * (1 + widened * bump)] = 2
    labels[(z < 3) | (z > 87)] = 0
    return labels


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """By name, the healthy case comes first and the worst last. Only the worst two have pictures."""
    folder = tmp_path_factory.mktemp("cohort")
    cases = {"a": vessels(), ODD: vessels(narrowed=0.4), "c": vessels(widened=0.7), "d": vessels(0.65, at=55)}
    for name, labels in cases.items():
        save(folder / "labels" / f"{name}.nii.gz", labels, AFFINE)
        scan = np.where(labels > 0, 300, 40).astype(np.float32)
        write_image(folder / "images" / f"{name}.nii.gz", Image(scan[None], Grid(labels.shape, AFFINE)))
    (folder / "names.csv").write_text(f"value,name\n1,{NAME}\n2,vein\n")
    options = ["--image", folder / "images", "--names", folder / "names.csv", "--pictures", 2]
    tubule("measure", folder / "labels", "-o", folder / "out", *options)
    return folder / "out" / "report.html"


def column(report, number):
    return report.texts(f".rows td:nth-child({number})")


def pixels(report, selector):
    report.settle()
    url = report.run("(selector) => document.querySelector(selector).toDataURL()", selector)
    return np.array(PIL.Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB"), float)


def places_of(picture, colour):
    """Return the (x, y) of a colour's pixels, however shaded."""
    wanted = np.array(list(bytes.fromhex(colour[1:])), float)
    scaled = picture / picture.max(axis=2, keepdims=True).clip(1)
    return np.argwhere(np.abs(scaled - wanted / wanted.max()).max(axis=2) < 0.1)[:, ::-1]


def on_chart(report, selector):
    """Return the (distance, diameter) of a path's corners or of circles, as the axes' own labels give them."""
    ticks, found = report.run(
        """(selector) => [
          [...document.querySelectorAll('.chart > text:not([class])')].filter((one) => !isNaN(one.textContent))
            .map((one) => [one.hasAttribute('style'), +one.getAttribute('x'), one.getAttribute('y') - 4,
              +one.textContent]),
          [...document.querySelectorAll(`.chart > ${selector}`)].flatMap((one) => one.hasAttribute('d')
            ? one.getAttribute('d').match(/[\\d.]+,[\\d.]+/g).map((pair) => pair.split(',').map(Number))
            : [[+one.getAttribute('cx'), +one.getAttribute('cy')]]),
        ]""",
        selector,
    )
    ticks, found = np.array(ticks, float), np.array(found)
    across, up = ticks[ticks[:, 0] == 0], ticks[ticks[:, 0] == 1]
    lines = np.polyfit(across[:, 1], across[:, 3], 1), np.polyfit(up[:, 2], up[:, 3], 1)
    return np.column_stack([np.polyval(line, values) for line, values in zip(lines, found.T, strict=True)])


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_it_opens_on_the_cohort_s_worst_lesion_and_filters_by_vessel(read, cohort):
    report = read(cohort)
    assert report.texts(".answer")[0].endswith(f"% in {NAME} of d.")
    assert column(report, 3)[0] == report.texts(".detail h2 small")[0] == "d"
    degrees = dict(zip(column(report, 3), map(float, column(report, 4)), strict=True))
    assert degrees == pytest.approx({"d": 65, "c": 70, ODD: 40}, abs=6)
    report.choose("class", NAME)
    assert (column(report, 2), column(report, 3)) == ([NAME, NAME], ["d", ODD])
    report.choose("class", "vein")
    assert report.texts(".detail h2")[0].startswith("Fusiform aneurysm of 1")


def test_a_stenosis_is_shown_on_the_tree_on_its_curve_and_in_the_scan(read, cohort):
    report = read(cohort)
    least = 2 * RADIUS * 0.35
    tree = pixels(report, ".tree canvas")
    assert np.median(places_of(tree, LESION), axis=0) == pytest.approx(
        np.array(tree.shape[1::-1]) / 2, abs=40
    )

    ((at, diameter),) = on_chart(report, "circle.figure")
    assert (min(abs(at - 52), abs(at - 32)) < 2, diameter) == (True, pytest.approx(least, abs=0.3))
    curve = on_chart(report, "path.diameter")
    assert np.median(curve[:, 1]) == pytest.approx(2 * RADIUS, abs=0.2)

    strip = pixels(report, ".strip")
    marked = report.box(".chart circle.figure")["x"] + 6 - report.box(".strip")["x"]
    density = strip.shape[1] / report.box(".strip")["width"]
    outline = places_of(strip[8:-8], LESION_ON_SCAN)
    assert outline[:, 0].mean() / density == pytest.approx(marked, abs=12)
    lumen = (strip[8:-8, :, 1] > 130).sum(axis=0)
    assert lumen[round(marked * density)] / np.median(lumen) == pytest.approx(0.35, abs=0.12)

    assert [text.split()[0] for text in report.texts(".sections figcaption")] == [
        "Before",
        "Stenosis",
        "After",
    ]
    ring = places_of(pixels(report, ".sections figure:nth-child(2) canvas"), LESION_ON_SCAN)
    healthy = pixels(report, ".sections canvas")
    width = (healthy[len(healthy) // 2, :, 0] > 130).sum()
    assert np.ptp(ring, axis=0) / width == pytest.approx([0.35, 0.35], abs=0.08)
    assert ring.mean(axis=0) == pytest.approx([len(healthy) / 2] * 2, abs=6)


def test_a_healthy_case_without_pictures_is_reached_and_its_extremes_are_marked(read, cohort):
    report = read(cohort)
    report.choose("case", "0")
    assert report.texts(".matches") == ["No lesions match."]
    report.click("[value=vessels]")
    report.click(".rows td", "vein")
    assert report.texts(".detail h2") == ["vein a"]
    assert [text.split()[0] for text in report.texts(".chart text.extreme")] == ["narrowest", "widest"]
    assert len(places_of(pixels(report, ".tree canvas"), "#56b4e9")) > 2000
    assert report.texts(".sections figure") == []


def test_a_click_on_the_tree_chooses_that_vessel(read, cohort):
    report = read(cohort, "#case=d&vessel=1")
    other = "vein" if NAME in report.texts(".detail h2")[0] else NAME
    box, tree = report.box(".tree canvas"), pixels(report, ".tree canvas")
    row = tree[round(0.75 * len(tree))]
    is_pale = (np.abs(row - row[0]).max(axis=1) > 15) & (row.min(axis=1) > 95)
    report.mouse(box["x"] + np.median(np.flatnonzero(is_pale)) / 2, box["y"] + 0.75 * box["height"], 1)
    report.until("!location.hash.endsWith('vessel=1')")
    assert report.texts(".detail h2") == [f"{other} d"]


def test_the_address_leads_back_and_an_unknown_one_shows_nothing(read, cohort):
    report = read(cohort)
    report.click(".rows td", ODD)
    title = report.texts(".detail h2")
    assert read(cohort, report.run("() => location.hash")).texts(".detail h2") == title
    report = read(cohort, "#case=gone")
    assert (report.texts(".absent"), report.texts(".detail h2")) == (["This page has no case “gone”."], [])
    report.click(".rows td")
    assert report.texts(".detail h2 small") == ["d"]


def test_a_thinned_curve_keeps_the_table_s_extremes(read, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_POINTS", 10)
    labels = vessels(narrowed=0.2, widened=0.15)
    tubule("measure", save(tmp_path / "a.nii.gz", labels, AFFINE), "-o", tmp_path / "out")
    for row in rows_of(tmp_path / "out" / "vessels.csv"):
        report = read(tmp_path / "out" / "report.html", f"#case=a&vessel={row['vessel']}")
        curve, marks = on_chart(report, "path.diameter"), on_chart(report, "circle.extreme")
        assert len(curve) < 30
        told = [[float(row[f"{end}_{key}"]) for key in ("at", "diameter")] for end in ("narrowest", "widest")]
        np.testing.assert_allclose(marks, told, atol=0.03)
        assert [curve[:, 1].min(), curve[:, 1].max()] == pytest.approx(marks[:, 1], abs=0.02)


def test_sorting_sees_every_row_and_scrolling_reaches_the_last(read, tmp_path):
    labels = np.zeros((1200, 5, 60), np.uint8)
    labels[:, 1:4, 2:20] = 1
    labels[1100, 1:4, 2:50] = 1
    labels = np.concatenate(list(labels.reshape(20, 300, 60)), axis=1)
    tubule("measure", save(tmp_path / "a.nii.gz", labels[..., None], np.eye(4)), "-o", tmp_path / "out")
    report = read(tmp_path / "out" / "report.html")
    report.click("[value=branches]")
    report.click(".rows th button", "Branch")
    report.click(".rows th button", "Branch")
    assert column(report, 1)[0] == "1200"
    for _ in range(2):
        report.click(".rows th button", "Length")
    assert list(map(float, column(report, 6)[:2])) == pytest.approx([46, 16], abs=2)
    report.until(
        "(document.querySelector('.rows').scrollTop = 1e6) && document.querySelectorAll('.rows tr').length > 1200"
    )


def test_a_caveat_stands_beside_its_lesion_and_after_the_sound_ones(read, tmp_path):
    labels = as_volume(vessels(narrowed=0.7, widened=0.6), (VOXEL,) * 3)
    tables = measure(labels)
    tables.lesions["caveat"][:] = np.where(tables.lesions["kind"] == "stenosis", "below the resolution", "")
    write_measurements(tmp_path / "report.html", "", {"a": pack_case(tables, labels)}, {})
    report = read(tmp_path / "report.html")
    assert "an aneurysm" in report.texts(".answer")[0]
    assert [text.endswith("caveat") for text in column(report, 1)] == [False, True]
    assert report.texts(".caveat") == []
    report.click("[name=next]")
    assert report.texts(".caveat") == ["Caveat: below the resolution."]
    assert report.texts(".chart text.figure")[0].endswith("(caveat)")
    report.click("[name=sound]")
    assert len(column(report, 1)) == 1


def test_pixels_and_millimetres_are_not_sorted_together_and_an_empty_case_is_named(read, tmp_path):
    for name, width, spacing in (
        ("a.tif", 5, (2, 2)),
        ("b.png", 7, None),
        ("c.tif", 3, (2, 2)),
        ("d.png", 0, None),
    ):
        labels = np.zeros((20, 80), np.uint8)
        labels[5 : 5 + width, 4:76] = 1
        write_labels(tmp_path / "labels" / name, labels, like=Grid.from_spacing(labels.shape, spacing))
    tubule("measure", tmp_path / "labels", "-o", tmp_path / "out")
    report = read(tmp_path / "out" / "report.html")
    report.click(".rows th button", "Mean width")
    assert column(report, 5) == ["6.00mm", "10.00mm", "7.00px"]
    report.choose("case", "3")
    assert report.texts(".detail h2") == ["No vessel to measure d"]


def test_on_a_phone_the_figures_keep_their_size(read, each_browser, cohort):
    if each_browser[0] == "firefox":
        pytest.skip("Firefox's window cannot be so narrow")
    report = read(cohort)
    report.resize(390)
    report.until("document.querySelector('.strip').width < 800")
    assert report.run("() => document.documentElement.scrollWidth") == 390
    boxes = report.run(
        "() => [...document.querySelectorAll('.chart text')].map((one) => one.getBoundingClientRect().toJSON())"
    )
    assert min(box["height"] for box in boxes) >= 12
    assert min(box["left"] for box in boxes) >= 0
    assert max(box["right"] for box in boxes) <= 390
