"""The view as a reader uses it, in Chromium and in Firefox."""

import numpy as np
import PIL.Image
import pytest
from report_cases import RAS, bars, evaluated, save, tubule

from tubule.colours import DIFFERENCES, class_colour
from tubule.execution.workers import Workers
from tubule.jobs.evaluate import CaseFiles, ScoringOptions, score_methods
from tubule.jobs.evaluate.page import score_sections
from tubule.refining import Place
from tubule.report import scenes, write_report

TALL, SHORT = class_colour(1), class_colour(3)
_, MISSED, EXTRA, MISNAMED = DIFFERENCES
ODD = "b & ü=#1"


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """From the worst case: one with 17 breaks, one with a wrong class, one with a break, and one with class 2."""
    folder = tmp_path_factory.mktemp("bars")
    shredded, misnamed, other = bars(), bars(), np.where(bars() == 3, 2, bars())
    shredded[..., 6:74] *= np.arange(68) % 4 == 3
    misnamed[:12, :, 20:40] *= 3
    pairs = {"a": (bars(), shredded), ODD: (bars(), misnamed), "c": (bars(), bars(10)), "d": (other, other)}
    for name, (truth, prediction) in pairs.items():
        save(folder / "truth" / f"{name}.nii.gz", truth)
        save(folder / "model" / f"{name}.nii.gz", prediction)
    return evaluated(folder)


@pytest.mark.parametrize("hidden", ["class 1", "class 3"])
def test_a_wrong_class_stays_one_when_either_class_is_hidden(read, scored, hidden):
    report = read(scored)
    report.choose("case", ODD)
    report.choose("show", "truth errors")
    before = len(report.where("errors", MISNAMED))
    report.click(".classes label", hidden)
    assert [len(report.where("errors", colour)) for colour in (MISSED, EXTRA)] == [0, 0]
    assert len(report.where("errors", MISNAMED)) > 0.95 * before > 500
    assert [text[:11] for text in report.texts(".findings button")] == ["Wrong class"]


def test_a_class_that_is_shown_alone_stays_alone_in_other_cases(read, scored):
    report = read(scored)
    report.click(".classes label", "class 1", times=2)
    report.choose("case", "d")
    assert len(report.where("truth", class_colour(2))) == 0 < len(report.where("truth", TALL))
    report.click(".classes label", "class 2", times=2)
    report.choose("case", "c")
    assert len(report.where("truth", SHORT)) == len(report.where("truth", TALL)) == 0
    assert report.texts(".status p") == ["This case has none of the chosen classes."]


def escape_from(report, selector):
    report.run("(selector) => document.querySelector(selector).focus()", selector)
    report.press("Escape")


ENDINGS = {
    "front": lambda report: report.click("[name=front]"),
    "escape": lambda report: report.press("Escape"),
    "escape in a menu": lambda report: escape_from(report, "[name=show]"),
    "escape outside the view": lambda report: escape_from(report, "nav a"),
    "its button": lambda report: report.click("[name=uncut]"),
    "again": lambda report: report.click(".findings button"),
    "unlisted": lambda report: report.click("[name=break]"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_cut_is_announced_and_ends_with_the_selection(read, scored, ending):
    report = read(scored, "#case=c")
    report.click(".findings button")
    assert ["cut away" in text for text in report.texts(".status p")] == [True]
    ENDINGS[ending](report)
    assert report.texts(".status p") == report.texts(".findings [aria-pressed=true]") == []


def test_the_front_view_shows_a_vessel_that_the_cut_had_removed(read, tmp_path):
    maps = [np.pad(bars(cut), ((0, 0), (0, 60), (0, 0))) for cut in (0, 10)]
    for folder, labels in zip(("truth", "model"), maps, strict=True):
        labels[:20, 62:70, 22:26] = 2
        save(tmp_path / folder / "a.nii.gz", labels)
    report = read(evaluated(tmp_path))
    report.click(".findings button")
    report.click("[name=front]")
    assert report.point("truth", 0, -6.5 / 30) == "class 2"


def test_the_wheel_scrolls_the_page_and_zooms_with_control(read, scored):
    report = read(scored)
    size = len(report.where("truth", TALL))
    report.point("truth")
    top = report.run("() => scrollY")
    report.wheel(60)
    report.until(f"scrollY >= {top + 55}")
    assert len(report.where("truth", TALL)) == size
    report.point("truth")
    report.run("() => addEventListener('wheel', () => (document.title = 'turned'))")
    report.wheel(100, control=True)
    report.until("document.title === 'turned'")
    assert len(report.where("truth", TALL)) < 0.8 * size


def test_the_address_carries_the_case(read, scored):
    report = read(scored)
    report.choose("case", ODD)
    address = report.run("() => location.hash")
    report = read(scored, address)
    assert report.get("[name=case]", "value") == ODD
    assert abs(report.run("() => document.querySelector('.viewer').getBoundingClientRect().top")) < 30
    report.click("td a[href='#case=d']")
    report.until("document.querySelector('[name=case]').value === 'd'")
    report.run("() => history.back()")
    report.until("document.querySelector('[name=case]').value !== 'd'")
    assert report.get("[name=case]", "value") == ODD


@pytest.mark.parametrize("address", ["#case=gone", "#case=c&method=gone"])
def test_an_address_that_the_view_lacks_is_named_and_shows_nothing_else(read, scored, address):
    report = read(scored, address)
    assert ["“gone” is not in this view" in text for text in report.texts(".absent")] == [True]
    assert report.texts(".panes strong") == report.texts(".findings button") == []
    report.choose("case", "c")
    assert report.texts(".absent") == []
    assert len(report.where("truth", TALL)) > 0
    report.run("(address) => void (location.hash = address)", address)
    report.until("!document.querySelector('.absent').hidden")
    assert report.texts(".panes strong") == []


def test_a_link_to_a_case_keeps_the_method(read, tmp_path):
    for name in "ab":
        for folder, cut in (("truth", 0), ("model", 10), ("other", 0)):
            save(tmp_path / folder / f"{name}.nii.gz", bars(cut))
    report = read(evaluated(tmp_path, tmp_path / "other"))
    report.choose("method", "model")
    report.click("td a[href='#case=b']")
    report.until("location.hash === '#case=b&method=model'")
    assert [report.get(f"[name={name}]", "value") for name in ("case", "method")] == ["b", "model"]
    assert len(report.texts(".findings button")) == 1


def test_counts_follow_the_classes_that_are_shown_also_beyond_the_listed(read, tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "MAX_FINDINGS", 2)
    broken = bars()
    broken[:12, :, 10:70:12] = broken[50:, :, 60:63] = 0
    save(tmp_path / "truth" / "a.nii.gz", bars())
    save(tmp_path / "model" / "a.nii.gz", broken)
    report = read(evaluated(tmp_path))
    counts = report.texts("[data-kind=break] output")
    for name in ("class 3", "class 1"):
        report.click(".classes label", name)
        counts += report.texts("[data-kind=break] output")
    assert counts == ["6", "5 of 6", "0 of 6"]


@pytest.mark.parametrize("flat", [False, True])
def test_a_speck_of_one_voxel_shows_within_its_mark(read, tmp_path, flat):
    truth = bars()
    prediction = truth.copy()
    prediction[30, 6, 40] = 2
    for folder, labels in (("truth", truth), ("model", prediction)):
        save(tmp_path / folder / "a.nii.gz", labels[:, 6:7] if flat else labels, np.eye(4))
    report = read(evaluated(tmp_path))
    assert len(report.where("prediction", class_colour(2))) > 0
    report.click(".findings button", "Speck")
    speck = report.where("prediction", class_colour(2))
    assert len(speck) > 12
    np.testing.assert_allclose(speck.mean(axis=0), 0, atol=0.01)


def test_another_case_s_list_starts_at_its_top(read, tmp_path):
    shredded = bars() * (np.arange(80) % 4 == 2).astype(np.uint8)
    for name in "ab":
        save(tmp_path / "truth" / f"{name}.nii.gz", bars())
        save(tmp_path / "model" / f"{name}.nii.gz", shredded)
    report = read(evaluated(tmp_path))
    report.click(".findings button:last-child")
    assert report.get(".findings", "scrollTop") > 0
    report.choose("case", "b")
    assert report.get(".findings", "scrollTop") == 0


@pytest.mark.parametrize("clicked", ["mark", "entry"])
def test_keys_steer_after_a_finding_is_clicked(read, scored, clicked):
    report = read(scored, "#case=c")
    tall = report.where("truth", TALL)
    if clicked == "mark":
        report.point("prediction", tall[:, 0].mean(), tall[:, 1].max() - np.ptp(tall[:, 1]) * 15 / 76, 1)
    else:
        report.click(".findings button")
    assert len(report.texts(".findings [aria-pressed=true]")) == 1
    before = report.pixels("truth")
    report.press("ArrowRight")
    assert (report.pixels("truth") != before).any()


def test_case_names_stay_in_sight_in_a_narrow_table(read, scored):
    report = read(scored)
    left, name, score = report.run(
        """() => {
        const table = [...document.querySelectorAll('.scroll')].find((one) => one.querySelector('td a'));
        table.style.width = '250px';
        table.scrollLeft = 200;
        return [table, ...table.querySelectorAll('td')].slice(0, 3).map((one) => one.getBoundingClientRect().x);
        }"""
    )
    assert score < name == pytest.approx(left, abs=1)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (1, 2, 0)])
def test_a_false_bridge_is_seen_from_its_side(read, tmp_path, order):
    truth = np.zeros((40, 16, 70), np.uint8)
    truth[4:16, 2:14], truth[22:34, 2:14] = 1, 1
    prediction = truth.copy()
    prediction[16:22, 6:10, 33:37] = 1
    for folder, labels in (("truth", truth), ("model", prediction)):
        save(tmp_path / folder / "a.nii.gz", labels.transpose(order), np.eye(4))
    report = read(evaluated(tmp_path))
    report.choose("show", "errors")
    report.click(".findings button", "False bridge")
    side = min(report.pixels("errors").shape[:2]) / 60  # Pixels to a voxel.
    assert len(report.where("errors", EXTRA)) / side**2 > 0.6 * 6 * 4


def test_2d_labels_are_drawn_over_their_image(read, tmp_path):
    labels = np.zeros((60, 100), np.uint8)
    labels[5:10, 10:90] = 1
    for folder, array in {"labels": labels, "images": 200 * labels[::-1], "model": labels}.items():
        (tmp_path / folder).mkdir()
        PIL.Image.fromarray(array).save(tmp_path / folder / "a.png")
    tubule("evaluate", tmp_path / "labels", tmp_path / "model", "-o", tmp_path / "out")
    report = read(tmp_path / "out" / "report.html")
    width, height = np.ptp(report.where("truth", TALL), axis=0)
    assert width / height == pytest.approx(16, rel=0.15)
    assert report.pixels("truth")[len(report.pixels("truth")) // 2, 100].max() < 30


def test_a_failed_case_is_named_and_the_others_are_shown(read, tmp_path):
    for name in ("good", "damaged", "lost"):
        save(tmp_path / "truth" / f"{name}.nii.gz", bars())
        save(tmp_path / "model" / f"{name}.nii.gz", bars(10))
    (tmp_path / "model" / "damaged.nii.gz").write_bytes(b"no")
    (tmp_path / "truth" / "lost.nii.gz").write_bytes(b"no")
    report = read(evaluated(tmp_path, status=1))
    said = " ".join(report.texts("section:first-of-type p"))
    assert "scored as missed: damaged" in said
    assert "not scored: lost" in said
    assert report.get("[name=case]", "value") == "good"
    assert len(report.where("prediction", TALL)) > 0


@pytest.fixture(scope="module")
def refined(tmp_path_factory):
    """Refining has renamed 20 mm of the tall bar, removed a speck, and left a break."""
    folder = tmp_path_factory.mktemp("refined")
    alone = bars(10)
    alone[:12, :, 40:60] *= 3
    alone[28:32, 4:8, 20:22] = 1
    methods = {
        "Refined": save(folder / "r.nii.gz", bars(10)),
        "Network alone": save(folder / "n.nii.gz", alone),
    }
    cases, options = (
        {"a": CaseFiles(save(folder / "t.nii.gz", bars()), methods)},
        ScoringOptions(findings=True),
    )

    def place(kind, label, other, length, voxel, confidence=None):
        position = (RAS @ (*voxel, 1))[:3].tolist()
        return vars(Place(kind, label, other, length, 0, 0, position, voxel, confidence))

    changes = [
        place("wrong_class", 1, 3, 20, (6, 6, 50)),
        place("speck", 1, None, 2, (30, 6, 21)),
        place("outline", 1, None, 0, (2, 2, 2)),
    ]
    doubts = [place("doubt", 3, 7, 28, (54, 6, 64), 0.55)]
    evaluation = score_methods(cases, options, Workers(), delivered="Refined")
    sections = score_sections(
        evaluation, cases, options, {}, changes={"a": {"changes": changes, "doubts": doubts}}
    )
    write_report(folder / "report.html", "", sections)
    return folder / "report.html"


def test_the_network_alone_stands_beside_the_refined_result(read, refined):
    report = read(refined)
    rows = np.reshape(report.texts("section:first-of-type td"), (2, -1))
    dice = [(2 * 66 / 142 + 1) / 2, (2 * 46 / (76 + 46.5) + 2 * 28 / 76) / 2]
    assert rows[:, :2].tolist() == [["Refined", f"{dice[0]:.3f}"], ["Network alone", f"{dice[1]:.3f}"]]
    assert report.texts(".panes strong") == ["Truth", "Before refining", "Refined"]
    truth, before, after = (len(report.where(pane, SHORT)) for pane in ("truth", "before", "prediction"))
    assert (before / truth, after / truth) == pytest.approx((48 / 28, 1), abs=0.1)
    report.choose("method", "Network alone")
    assert report.texts(".panes strong") == ["Truth", "Prediction"]
    assert "Wrong class: class 1 as class 3, 20.0 mm" in report.texts(".findings button")


def test_changes_and_doubts_are_listed_drawn_and_gone_to(read, refined):
    report = read(refined)
    report.choose("show", "prediction changes")
    renamed, removed, added = (report.where("changes", colour) for colour in (MISNAMED, MISSED, EXTRA))
    assert np.ptp(renamed[:, 1]) / np.ptp(report.where("prediction", TALL)[:, 1]) == pytest.approx(
        20 / 76, abs=0.02
    )
    assert len(removed) > 0 == len(added)
    report.choose("list", "changes")
    assert report.texts(".findings button") == [
        "Renamed: class 1, was class 3, 20.0 mm",
        "Removed speck: class 1, 2.0 mm",
    ]
    report.click(".findings button", "Renamed")
    assert (report.point("prediction", 0, 0.1), report.point("changes", 0, 0.1)) == ("class 1", "renamed")
    report.choose("list", "doubts")
    report.click(".findings button", "Doubt: class 3, or else class 7, 28.0 mm, 55% sure")
    assert report.point("prediction", 0, 0.1) == "class 3"
