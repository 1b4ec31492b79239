from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from report_cases import bars, save

from tubule import io
from tubule.ablation import choose_arms
from tubule.ablation.comparison import ALONE, POSTPROCESSED, REFINED, Training, compare
from tubule.colours import DIFFERENCES
from tubule.dataset.cases import Case
from tubule.execution.workers import Workers
from tubule.jobs.ablate.page import keep_view, report_ablation
from tubule.jobs.evaluate import CaseFiles, ScoringOptions, score_methods
from tubule.jobs.evaluate.files import write_evaluation

CUTS = {"cal": (20, 30, 24), "cal_mpc": (12, 22, 16), "defaults": (6, 14, 10)}
FOLDERS = {ALONE: "predictions", POSTPROCESSED: POSTPROCESSED, REFINED: REFINED}


def dice(cuts):
    """The mean Dice in percent of the bars, of which one has lost so many slices."""
    return np.mean([100 * ((76 - cut) / (152 - cut) + 0.5) for cut in cuts])


def write_ablation(folder, cuts, stages=tuple(FOLDERS)):
    """Write the report of an ablation whose two seeds agree, and whose models are gone. Refining halves a gap."""
    out, options = folder / "out", ScoringOptions(findings=True)
    truths = {name: save(folder / "labels" / f"{name}.nii.gz", bars()) for name in "abc"}
    chosen = choose_arms(["cal"], ["baseline", "mpc", "defaults"], ("cal", "fdps", "mpc"))
    arms = {arm.name: asdict(arm) | {"patch": [8, 8, 8], "same_as": None} for arm in chosen}
    trainings = {name: {} for name in arms}
    for arm, own in cuts.items():
        cases = {}
        for name, cut in zip(truths, own, strict=True):
            labels = {stage: bars(cut // 2 if stage == REFINED else cut) for stage in stages}
            files = {one: save(out / arm / FOLDERS[one] / f"{name}.nii.gz", labels[one]) for one in stages}
            io.write_json(out / arm / REFINED / f"{name}.changes.json", {"changes": [], "doubts": []})
            cases[name] = CaseFiles(truths[name], files)
        write_evaluation(score_methods(cases, options, Workers(), delivered=ALONE), out / arm)
        scores = io.read_json(out / arm / "scores.json")
        trainings[arm] = dict.fromkeys((0, 1), Training(scores, 60, 1e9, "cpu", scores.get("beside", {})))
    if cuts:
        dataset = SimpleNamespace(cases={name: Case(name, (), path) for name, path in truths.items()})
        keep_view(out, {arms[arm]["title"]: out / arm for arm in cuts}, dataset, options)
    for path in truths.values():
        path.unlink()
    design = {"dataset": "bars", "cases": list(truths), "groups": [0, 1, 2], "seeds": [0, 1], "arms": arms}
    design |= {"epochs": 2, "steps": 3, "quick": True, "axes": ["z", "y", "x"]}
    settings = {"pretrained": str(folder / "older" / "model")}
    io.write_json(out / "run.json", {"format_version": 1, "settings": settings, "split": {}, "versions": {}})
    report_ablation(out, compare(design, trainings), {arm: [f"{arm}_seed0"] for arm in cuts})
    return out / "report.html"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return write_ablation(tmp_path_factory.mktemp("secret"), CUTS)


def plots(report, title):
    """Return the rows of each plot with such a title, as {label: text}."""
    rows = report.run(
        "(title) => [...document.querySelectorAll('.intervals')].filter((one) => one.innerText.startsWith(title))"
        ".map((one) => [...one.querySelectorAll('span')].map((span) => span.textContent))",
        title,
    )
    return [dict(zip(texts[::2], texts[1::2], strict=True)) for texts in rows]


def test_the_whole_gain_comes_first_and_its_parts_are_plotted_apart(read, finished):
    report = read(finished)
    refined = dice(cut // 2 for cut in CUTS["defaults"])
    assert f"{refined - dice(CUTS['cal']):+.2f}" in report.texts("section .answer")[0]
    paper, additions, stages = plots(report, "Dice (%): right is better")
    assert paper == {"CAL + MPC-Skel": f"{dice(CUTS['cal_mpc']) - dice(CUTS['cal']):+.2f}, better"}
    assert all(label.startswith("Tubule's defaults") for label in additions)
    assert stages["Tubule's defaults, refined"].startswith(f"{refined - dice(CUTS['defaults']):+.2f}")
    assert list(plots(report, "Worst cases")[0]) == list("bca")


def test_each_arm_is_viewed_alone_and_refined_without_the_data(read, finished):
    report = read(finished)
    assert report.get("[name=method]", "value") == "Tubule's defaults, refined"
    report.choose("method", "CAL, refined")
    report.choose("show", "prediction changes")
    assert len(report.where("changes", DIFFERENCES[2])) > 100
    assert report.texts(".findings button")[0].startswith("Break: class 1, 15.0 mm")
    report.choose("method", "CAL")
    assert report.texts(".panes strong") == ["Truth", "Prediction"]
    assert report.texts(".findings button")[0].startswith("Break: class 1, 30.0 mm")


def test_the_page_names_the_pretrained_model_without_its_path(finished):
    page = finished.read_text(encoding="utf-8")
    assert ("older/model" in page, "secret" in page) == (True, False)


def test_an_ablation_without_refining_or_with_one_arm_done_has_a_page(read, tmp_path):
    report = read(write_ablation(tmp_path, {"cal": CUTS["cal"]}, stages=[ALONE]))
    assert report.texts("h2") == ["Findings", "View", "Tables", "Record"]
    assert report.texts(".panes strong") == ["Truth", "Prediction"]


def test_an_ablation_that_has_not_begun_has_a_page(read, tmp_path):
    assert read(write_ablation(tmp_path, {})).texts("h2") == ["Findings", "Record"]
