import json
import math
import re

import numpy as np
import pytest
from report_cases import bars, evaluated, save, tubule

from tubule import report
from tubule.colours import class_colour
from tubule.jobs.evaluate import view as report_view
from tubule.report.blocks import Interval, Intervals

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}$x^$"


def write_cases(folder, cuts):
    for name, cut in cuts.items():
        save(folder / "truth" / f"{name}.nii.gz", bars())
        save(folder / "model" / f"{name}.nii.gz", bars(cut))


def column(table, index=0):
    return table.locator(f"tbody td:nth-child({index + 1})").all_text_contents()


def viewed(path):
    return re.findall(r'<option value="(case\d+)"', path.read_text(encoding="utf-8"))


def test_the_answer_comes_first(open_report, tmp_path):
    write_cases(tmp_path, {"a": 0, "b": 20, "c": 10})
    page = open_report(evaluated(tmp_path)).page
    first = page.locator("section").first
    dice = [(2 * (76 - cut) / (152 - cut) + 1) / 2 for cut in (20, 10, 0)]
    assert first.locator("dd").first.inner_text().split()[0] == f"{np.mean(dice):.3f}"
    classes, cases = (plot.locator("span").all_text_contents() for plot in first.locator(".intervals").all())
    assert classes[::2] == ["class 1", "class 3"]
    assert cases == ["b", f"{dice[0]:.3f}", "c", f"{dice[1]:.3f}", "a", "1.000"]
    assert "Findings: 2 breaks." in first.inner_text()


def test_confusions_name_what_a_class_was_taken_for(open_report, tmp_path):
    prediction = bars()
    prediction[:12, :, 30:50] *= 3
    save(tmp_path / "truth" / "a.nii.gz", bars())
    save(tmp_path / "model" / "a.nii.gz", prediction)
    cells = open_report(evaluated(tmp_path)).table("Confusions").locator("td").all_text_contents()
    assert cells[:3] == ["class 1", "class 3", "20.0"]


def test_tables_sort_numbers_as_numbers_with_blanks_last(open_report, tmp_path):
    rows = [["case10", "9.5"], ["case2", "-"], ["case1", "inf"], ["case3", "1,200.0 ± 3"], ["case4", "-0.5"]]
    table = report.Table(["Case", "Score"], rows, title="Some")
    report.write_report(tmp_path / "report.html", "", [report.Section("", [table])])
    shown = open_report(tmp_path / "report.html").table("Some")
    orders = []
    for title in ("Score", "Score", "Case"):
        shown.get_by_role("button", name=title).click()
        orders.append([int(name[4:]) for name in column(shown)])
    assert orders == [[4, 10, 3, 1, 2], [1, 3, 10, 4, 2], [1, 2, 3, 4, 10]]


def test_markup_in_names_is_shown_as_text(open_report, tmp_path):
    case = "a&amp;b'{{7}}"
    write_cases(tmp_path, {case: 10, "other": 0})
    (tmp_path / "names.json").write_text(json.dumps({"labels": {"background": 0, MARKUP: 1, "short": 3}}))
    shown = open_report(evaluated(tmp_path, "--names", tmp_path / "names.json"))
    page = shown.page
    assert page.locator("img").count() == 0
    assert column(shown.table("Classes"))[0] == page.locator(".classes span").first.text_content() == MARKUP
    assert MARKUP in page.locator(".findings button").text_content()
    assert shown.point("truth", *shown.where("truth", class_colour(1)).mean(axis=0)) == MARKUP
    page.select_option("[name=case]", "other")
    shown.table("Cases").get_by_role("link", name=case).click()
    assert page.input_value("[name=case]") == case


def test_markup_stays_text_in_every_part(open_report, tmp_path):
    cell = report.Cell(MARKUP, case=MARKUP)
    blocks = [report.Text(MARKUP), report.Facts({MARKUP: MARKUP}, {MARKUP: MARKUP})]
    blocks += [
        report.Table([MARKUP], [[cell]], title=MARKUP),
        Intervals(MARKUP, [Interval(MARKUP, MARKUP, 1)]),
    ]
    report.write_report(tmp_path / "report.html", MARKUP, [report.Section(MARKUP, blocks)])
    page = open_report(tmp_path / "report.html").page
    assert page.title() == MARKUP
    assert page.inner_text("body").count(MARKUP) == 12


def test_a_class_has_one_colour_everywhere_even_if_masks_differ_in_value(open_report, tmp_path):
    for name, value in (("a", 1), ("b", 255)):
        for folder, cut in (("truth", 0), ("model", 10)):
            save(tmp_path / folder / f"{name}.nii.gz", np.uint8(value) * (bars(cut) == 1))
    page = open_report(evaluated(tmp_path)).page
    colours = page.locator("td .swatch, .classes .swatch").evaluate_all(
        "swatches => swatches.map(one => getComputedStyle(one).getPropertyValue('--colour'))"
    )
    assert colours == [class_colour(255)] * 2
    assert "class 255" in page.locator(".findings button").text_content()


def test_intervals_lie_on_their_axis(open_report, tmp_path):
    rows = [
        Interval("a", "", 1, -0.5, 3, clear=False),
        Interval("b", "", math.nan),
        Interval("c", "", math.inf),
    ]
    report.write_report(tmp_path / "report.html", "", [report.Section("", [Intervals("", rows)])])
    page = open_report(tmp_path / "report.html").page

    def edges(locator):
        return np.array(locator.evaluate("one => [one.getBBox().x, one.getBBox().x + one.getBBox().width]"))

    zero, two = (edges(page.locator(f".axis text:text-is('{tick}')")).mean() for tick in (0, 2))
    places = [*edges(page.locator(".range")), edges(page.locator("circle.hollow")).mean()]
    np.testing.assert_allclose(2 * (np.array(places) - zero) / (two - zero), [-0.5, 3, 1], atol=0.02)


def test_methods_are_ranked_and_an_interval_around_zero_says_so(open_report, tmp_path):
    write_cases(tmp_path, {"a": 10, "b": 0, "c": 2})
    for name, cut in {"a": 0, "b": 4, "c": 2}.items():
        save(tmp_path / "other" / f"{name}.nii.gz", bars(cut))
    page = open_report(evaluated(tmp_path, tmp_path / "other", "--metrics", "dice")).page
    assert column(page.locator("table").first) == ["other", "model"]
    difference = np.mean([(76 - cut) / (152 - cut) for cut in (10, 0)]) - np.mean([1 / 2, 72 / 148])
    assert page.locator(".intervals span").all_text_contents() == [
        "model",
        f"{difference * 2 / 3:+.3f}, unclear",
    ]


def test_the_plan_explains_its_terms_and_calls_no_axis_the_densest_on_a_tie(open_report, tmp_path):
    labels = np.zeros((320, 320, 200), np.uint8)
    labels[4:300, 4:7, 4:7] = labels[4:7, 4:299, 4:7] = 1
    tubule(
        "plan",
        save(tmp_path / "a" / "a.nii.gz", labels, np.eye(4)).parent,
        "--rule",
        "paper",
        "-o",
        tmp_path / "plan",
    )
    dimensions = json.loads((tmp_path / "plan" / "plan.json").read_text())["fractal_dimension"]
    assert 0 < abs(dimensions[0] - dimensions[1]) < 0.005
    reason, *rest = open_report(tmp_path / "plan" / "report.html").texts("section > p")
    assert (
        "most densely along the left-right and front-back axes and most thinly along the head-foot axis"
        in reason
    )
    assert all(words in " ".join(rest) for words in ("FDPS, the fractal", "A rod is", "called the parent"))


def test_the_plan_draws_its_patch_to_scale(open_report, tmp_path):
    write_cases(tmp_path, {"a": 0})
    tubule("plan", tmp_path / "truth", "-o", tmp_path / "plan")
    patch = json.loads((tmp_path / "plan" / "plan.json").read_text())["patch"]
    page = open_report(tmp_path / "plan" / "report.html").page
    drawn = page.locator(".outlines rect").evaluate_all(
        "boxes => boxes.map(box => box.getBoundingClientRect()).map(box => [box.width, box.height])"
    )
    as_in_files = np.argsort(patch["file_axes"])
    sides = [np.multiply(patch[key], patch["spacing"])[as_in_files] for key in ("before", "after")]
    scales = np.divide(drawn, [box[[*pair]] for pair in ((0, 1), (0, 2), (1, 2)) for box in sides])
    np.testing.assert_allclose(scales, scales[0, 0], rtol=0.02)
    assert page.locator("img").evaluate("plot => plot.naturalWidth") > 0
    chosen = " x ".join(map(str, np.array(patch["after"])[as_in_files]))
    assert page.locator("dd").first.inner_text().startswith(chosen)
    assert page.locator("tr", has_text="(chosen)").locator("td").last.inner_text() == chosen


def test_bad_cases_are_named_without_their_paths(open_report, tmp_path):
    write_cases(tmp_path, dict.fromkeys(["good", "absent", "damaged", "lost"], 0))
    (tmp_path / "model" / "absent.nii.gz").unlink()
    (tmp_path / "model" / "damaged.nii.gz").write_bytes(b"no")
    (tmp_path / "truth" / "lost.nii.gz").write_bytes(b"no")
    path = evaluated(tmp_path, status=1)
    assert tmp_path.name not in path.read_text(encoding="utf-8")
    text = open_report(path).page.inner_text("section")
    assert all(line in text for line in ("missed: absent.", "missed: damaged.", "not scored: lost."))


@pytest.mark.parametrize(
    "options",
    [
        ("--binary",),
        ("--protocol", "paper"),
        ("--metrics", "hd95"),
        ("--no-findings",),
        ("--ignore", 3),
    ],
    ids=str,
)
def test_the_worst_case_leads_under_other_rules(open_report, tmp_path, options):
    write_cases(tmp_path, {"a": 0, "b": 30})
    shown = open_report(evaluated(tmp_path, *options))
    assert column(shown.table("Cases"))[0] == shown.page.input_value("[name=case]") == "b"
    assert shown.page.locator(".classes label").count() == (1 if options[-1] in ("--binary", 3) else 2)
    assert shown.page.get_by_label("Break").is_visible() == ("--no-findings" not in options)


def test_cases_without_foreground_have_a_report_without_a_view(open_report, tmp_path):
    for folder in ("truth", "model"):
        save(tmp_path / folder / "a.nii.gz", 0 * bars())
    page = open_report(evaluated(tmp_path)).page
    assert page.locator("h2").all_text_contents() == ["Scores", "Tables"]


def test_100_cases_of_40_classes_show_the_worst_the_median_and_the_best(open_report, tmp_path):
    truth = np.zeros((80, 3, 104), np.uint8)
    truth[::2, 1] = np.arange(1, 41)[:, None]
    for number in range(100):
        save(tmp_path / "truth" / f"case{number}.nii.gz", truth)
        save(tmp_path / "model" / f"case{number}.nii.gz", truth * (np.arange(104) <= number))
    path = evaluated(tmp_path, "--metrics", "dice", "--no-findings")
    assert viewed(path) == [f"case{number}" for number in (*range(22), 50, 99)]
    assert path.stat().st_size < 1e6
    assert open_report(path).page.locator(".wide td.number").count() == 4000


def test_the_view_stops_at_its_budget(tmp_path, monkeypatch):
    write_cases(tmp_path, {f"case{number}": 12 - 2 * number for number in range(6)})
    size = max(
        map(len, re.findall(r'application/json">(.*)</script', evaluated(tmp_path).read_text("utf-8")))
    )
    monkeypatch.setattr(report_view, "MAX_BYTES", 2.5 * size)
    assert viewed(evaluated(tmp_path)) == ["case0", "case1"]


def test_the_page_does_not_depend_on_threads_or_time(tmp_path):
    write_cases(tmp_path, {"a": 4, "b": 0, "c": 9})
    assert len({evaluated(tmp_path, "--threads", threads).read_bytes() for threads in (1, 3)}) == 1


def test_someone_else_s_report_is_not_replaced(tmp_path):
    write_cases(tmp_path, {"a": 0})
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.html").write_text("mine")
    assert evaluated(tmp_path, status=1).read_text() == "mine"


def test_a_ranking_starts_with_its_answer_and_has_findings_medians_and_tests(open_report, tmp_path):
    cuts = {f"case{number}": 4 + 2 * number for number in range(7)}
    write_cases(tmp_path, cuts)
    for name in cuts:
        save(tmp_path / "other" / f"{name}.nii.gz", bars())
    shown = open_report(evaluated(tmp_path, tmp_path / "other", "--metrics", "dice"))
    assert shown.texts("section > h2 + *")[0].startswith("other ranks first on 7 cases")
    first = shown.page.locator("table").first
    titles = first.locator("th").all_inner_texts()
    assert column(first, titles.index("Findings")) == ["0", "7"]
    assert column(first, titles.index("Rank kept (%)")) == ["100", "100"]
    assert column(shown.table("Findings"), 1) == ["0", "7"]
    low, median, high = np.percentile([(76 - cut) / (152 - cut) + 0.5 for cut in cuts.values()], (25, 50, 75))
    assert column(shown.table("Medians, with quartiles"), 1)[1] == f"{median:.3f} ({low:.3f} to {high:.3f})"
    pair, _, said, gain, _, _, p, _ = shown.table("Paired tests").locator("td").all_text_contents()
    assert (pair, said, gain[0]) == ("model minus other", "worse", "-")
    assert p == f"{2 / 2**7:.3f}"  # All seven signs agree.


def test_classes_that_no_truth_has_stand_apart_from_the_weakest(open_report, tmp_path):
    prediction = bars(10)
    for value in range(4, 11):
        prediction[2 * value + 10, 5, 40] = value
    save(tmp_path / "truth" / "a.nii.gz", bars())
    save(tmp_path / "model" / "a.nii.gz", prediction)
    shown = open_report(evaluated(tmp_path))
    assert shown.texts(".intervals span")[::2] == column(shown.table("Classes")) == ["class 1", "class 3"]
    assert column(shown.table("Classes that no truth has")) == [f"class {value}" for value in range(4, 11)]
    assert "in no truth: class 4, class 5" in shown.page.inner_text("section")
