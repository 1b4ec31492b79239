from importlib.resources import files

import numpy as np
import PIL.Image
import pytest
from report_cases import RAS, bars, evaluated, save, tubule
from skimage.color import deltaE_ciede2000, rgb2lab

from tubule.colours import DIFFERENCES, class_colour
from tubule.foreground import Foreground
from tubule.report import scenes, stage
from tubule.volume import Grid, Volume

TALL, SHORT = class_colour(1), class_colour(3)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    for name, cut in (("whole", 0), ("broken", 10)):
        save(folder / "truth" / f"{name}.nii.gz", bars())
        save(folder / "model" / f"{name}.nii.gz", bars(cut))
    return evaluated(folder)


def one_pair(folder, truth, prediction, *arguments, affine=RAS):
    save(folder / "truth" / "a.nii.gz", truth, affine)
    save(folder / "model" / "a.nii.gz", prediction, affine)
    return evaluated(folder, *arguments)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_the_patient_is_seen_from_the_front_to_scale_however_stored(open_report, tmp_path, order):
    affine = RAS[:, [*order, 3]] * [-1, 1, 1, 1]
    labels = bars().transpose(order)[::-1]
    report = open_report(one_pair(tmp_path, labels, labels, affine=affine))
    tall, short = (report.where("truth", colour) for colour in (TALL, SHORT))
    mm = np.ptp(tall[:, 1]) / 76
    np.testing.assert_allclose((short.mean(axis=0) - tall.mean(axis=0)) / mm, (-24, -24), atol=1)
    np.testing.assert_allclose(np.ptp(short, axis=0) / mm, (4, 28), atol=1)
    assert report.point("truth", *short.mean(axis=0)) == "class 3"


def test_choosing_a_finding_moves_the_view_to_it(open_report, scored):
    report = open_report(scored)
    assert report.point("truth") == ""
    width = np.ptp(report.where("truth", TALL)[:, 0])
    report.page.get_by_role("button", name="Break: class 1, 10.0 mm").click()
    assert np.ptp(report.where("truth", TALL)[:, 0]) > 2 * width
    assert [report.point("truth", 0, y) for y in (-0.3, 0.1)] == ["class 1", "class 1"]
    assert [report.point("prediction", 0, y) for y in (-0.3, 0.1)] == ["class 1", ""]


def test_a_finding_s_mark_lies_in_the_gap_and_can_be_clicked(open_report, scored):
    report = open_report(scored)
    tall = report.where("truth", TALL)
    place = tall[:, 0].mean(), tall[:, 1].max() - np.ptp(tall[:, 1]) * 15 / 76
    assert report.point("prediction", *place).startswith("Break")
    report.page.mouse.down(), report.page.mouse.up()
    assert report.page.locator(".findings [aria-pressed=true]").count() == 1
    report.page.get_by_label("Break").uncheck()
    assert report.page.locator(".findings button").count() == 0


def test_a_vessel_that_points_at_the_reader_is_turned_to_show_its_break(open_report, tmp_path):
    report = open_report(one_pair(tmp_path, *(np.swapaxes(bars(cut), 1, 2) for cut in (0, 10))))
    report.page.get_by_role("button", name="Front").click()
    report.page.locator(".findings button").click()
    assert np.hypot(*report.where("prediction", TALL).T).min() > 0.05


def test_the_view_turns_zooms_moves_and_resets(open_report, scored):
    report = open_report(scored)
    page, first = report.page, report.where("truth", SHORT)
    for _ in range(2):
        page.get_by_role("button", name="Zoom out").click()
    assert len(report.where("truth", SHORT)) < 0.5 * len(first)

    page.get_by_role("button", name="Reset").click()
    np.testing.assert_array_equal(report.where("truth", SHORT), first)
    report.point("truth", -0.4)
    page.mouse.down(), report.point("truth", -0.4 + np.pi / 4), page.mouse.up()  # Half a turn.
    np.testing.assert_allclose(
        report.where("prediction", SHORT).mean(axis=0), first.mean(axis=0) * (-1, 1), atol=0.02
    )

    page.get_by_role("button", name="Front").click()
    report.press("Shift+ArrowDown")
    np.testing.assert_allclose(
        (report.where("truth", SHORT).mean(axis=0) - first.mean(axis=0)), (0, 0.05), atol=0.01
    )


def test_classes_skeleton_and_errors_can_be_switched(open_report, scored):
    report = open_report(scored)
    page, tall = report.page, report.where("truth", TALL)
    page.select_option("[name=show]", "truth errors")
    assert np.ptp(report.where("errors", DIFFERENCES[1])[:, 1]) == pytest.approx(
        np.ptp(tall[:, 1]) * 10 / 76, abs=0.02
    )

    page.get_by_label("class 1").uncheck()
    assert len(report.where("truth", TALL)) == len(report.where("errors", DIFFERENCES[1])) == 0
    page.get_by_role("button", name="All classes").click()
    page.get_by_label("Skeleton").check()
    line = report.where("truth", TALL)
    assert np.ptp(line[:, 1]) > 0.9 * np.ptp(tall[:, 1])
    assert len(line) < 0.3 * len(tall)
    assert line[:, 0].mean() == pytest.approx(tall[:, 0].mean(), abs=0.01)

    page.locator(".classes label", has_text="class 3").dblclick()
    assert (len(report.where("truth", TALL)), len(report.where("truth", SHORT)) > 0) == (0, True)


def test_the_worst_case_is_first_and_tables_link_to_the_others(open_report, scored):
    report = open_report(scored)
    assert report.page.input_value("[name=case]") == "broken"
    report.table("Cases").get_by_role("link", name="whole").click()
    report.until("!document.querySelector('.findings button')")
    np.testing.assert_array_equal(report.pixels("prediction")[:, :-4], report.pixels("truth")[:, :-4])


def test_another_method_keeps_the_camera(open_report, tmp_path):
    save(tmp_path / "other" / "a.nii.gz", bars())
    report = open_report(one_pair(tmp_path, bars(), bars(10), tmp_path / "other"))
    report.page.get_by_role("button", name="Side").click()
    truth, whole = report.where("truth", TALL), report.where("prediction", TALL)
    report.page.select_option("[name=method]", "model")
    np.testing.assert_array_equal(report.where("truth", TALL), truth)
    assert len(report.where("prediction", TALL)) / len(whole) == pytest.approx(66 / 76, abs=0.04)


def test_2d_labels_lie_over_the_image_beside_them(open_report, tmp_path):
    labels, image = np.zeros((2, 60, 100), np.uint8)
    labels[5:10, 10:90], image[30:, 50:] = 1, 200
    prediction = labels * (abs(np.arange(100) - 70) > 5).astype(np.uint8)
    for folder, array in {"labels": labels, "images": image, "model": prediction}.items():
        (tmp_path / folder).mkdir()
        PIL.Image.fromarray(array).save(tmp_path / folder / "a.png")
    tubule("evaluate", tmp_path / "labels", tmp_path / "model", "-o", tmp_path / "out")
    report = open_report(tmp_path / "out" / "report.html")
    vessel = report.where("truth", TALL)
    pixel = np.ptp(vessel[:, 0]) / 80
    np.testing.assert_allclose(vessel.mean(axis=0) / pixel, (0, -22.5), atol=0.5)
    shown = report.pixels("truth")
    (row, column), step = np.array(shown.shape[:2]) // 2, round(15 * pixel * min(shown.shape[:2]))
    assert shown[row + step, column + step, 0] > 150 > 30 > shown[row + step, column - step, 0]
    assert "holds their images" in report.page.inner_text("body")

    report.page.locator(".findings button").click()
    assert (report.point("truth", 0.04), report.point("prediction", 0.04)) == ("class 1", "")
    report.page.get_by_label("Labels").fill("0")
    assert len(report.where("truth", TALL)) == 0


def test_a_volume_of_one_slice_is_shown_flat_with_x_across(open_report, tmp_path):
    labels = np.zeros((60, 40, 1), np.uint8)
    labels[5:55, 10:15] = 1
    report = open_report(one_pair(tmp_path, labels, labels))
    width, height = np.ptp(report.where("truth", TALL), axis=0)
    assert width / height == pytest.approx(10, rel=0.1)
    assert not report.page.get_by_role("button", name="Front").is_visible()


@pytest.mark.parametrize("empty", ["truth", "prediction"])
def test_an_empty_map_leaves_its_pane_empty(open_report, tmp_path, empty):
    maps = {"truth": bars(), "prediction": bars(), empty: 0 * bars()}
    report = open_report(one_pair(tmp_path, *maps.values()))
    assert {pane for pane in maps if not len(report.where(pane, TALL))} == {empty}


def test_a_large_case_is_coarser_but_keeps_thin_vessels_and_findings_in_place(
    open_report, tmp_path, monkeypatch
):
    monkeypatch.setattr(stage, "MAX_RUNS", 60)
    truth = bars()
    truth[50:] = 0
    truth[51, 5, 2:78] = 3
    report = open_report(
        one_pair(tmp_path, truth, np.where(bars(10) == 1, 1, truth * (truth == 3)).astype(np.uint8))
    )
    assert "2 times as wide" in report.page.inner_text(".note")
    assert np.ptp(report.where("truth", SHORT)[:, 1]) > 0.9
    report.page.locator(".findings button").click()
    assert (report.point("truth", 0, 0.04), report.point("prediction", 0, 0.04)) == ("class 1", "")


@pytest.mark.parametrize("seed", range(3))
def test_the_script_unpacks_compares_and_wraps_random_maps_as_numpy_does(browser, seed):
    rng = np.random.default_rng(seed)
    truth, prediction = rng.choice([0, 0, 1, 2], (2, 7, 5, 9))
    volume = Volume(Foreground.from_array(truth), Grid.from_spacing(truth.shape))
    scene = scenes.scene(volume, {"": scenes.Layer(Foreground.from_array(prediction))})
    folder = files("tubule.report") / "scripts"
    source = "".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in ("runs", "mesh"))
    page = browser.new_page()
    union, faces = page.evaluate(
        f"""async (scene) => {{ {source}
        const [truth, prediction] = await Promise.all([scene.truth, scene.methods[0].runs].map(unpackRuns));
        return [[...compare(truth, prediction, scene.shape)], outerFaces(truth, scene.shape).labels.length];
        }}""",
        scene,
    )
    page.close()
    runs = np.reshape(union, (-1, 5))
    drawn = Foreground(truth.shape, runs[:, :4].astype(np.int32), runs[:, 4].copy()).to_array()
    kinds = [(truth == 0) & (prediction == 0), truth == prediction, prediction == 0, truth == 0]
    np.testing.assert_array_equal(drawn, np.select(kinds, [0, 1, 2, 3], 4))
    assert faces == sum(np.diff(np.pad(truth > 0, 1), axis=axis).sum() for axis in range(3))


def test_on_a_phone_no_legend_or_message_covers_the_tree(open_report, scored):
    report = open_report(scored)
    report.resize(390)
    report.choose("show", "truth errors")
    report.click(".findings button")
    canvases, words = (
        report.run(
            "(selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility())"
            ".map((one) => one.getBoundingClientRect().toJSON())",
            selector,
        )
        for selector in (".panes canvas", ".panes strong, .panes li, .status p")
    )
    assert [box["width"] > 340 for box in canvases] == [True, True]
    assert len(words) == 2 + len(DIFFERENCES) + 1
    assert all(
        one["top"] >= box["bottom"] or one["bottom"] <= box["top"] for one in words for box in canvases
    )
    assert report.run("() => document.documentElement.scrollWidth") == 390


def test_no_class_has_a_colour_like_that_of_an_error():
    errors, classes = (
        rgb2lab(np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255)
        for colours in (DIFFERENCES[1:], map(class_colour, range(1, 100)))
    )
    assert min(deltaE_ciede2000(classes, error[None]).min() for error in errors) > 15
