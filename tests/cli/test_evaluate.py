import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

from tubule import evaluate, io, read_labels, write_labels
from tubule.cli import main
from tubule.cli.score_tables import print_scores
from tubule.errors import InputError
from tubule.execution.workers import Workers
from tubule.foreground import Foreground
from tubule.io import json_text, read_json
from tubule.jobs.evaluate import CaseFiles, ScoringOptions, evaluate_files, score_methods
from tubule.jobs.evaluate.files import read_evaluation, write_evaluation
from tubule.metrics import faults, find_faults
from tubule.skeleton import skeletonize
from tubule.volume import Grid, Volume

AFFINE = np.array([[0.5, 0, 0, 10], [0, 0.5, 0, -20], [0, 0, 2, 30], [0, 0, 0, 1]])
NAMES = ("a", "b", "c")


def bars(cut=0):
    """Two bars of classes 1 and 2. The first loses `cut` slices from slice 18 on."""
    labels = np.zeros((12, 9, 40), np.uint8)
    labels[1:4, 3:6, 2:38], labels[7:10, 3:6, 2:38] = 1, 2
    labels[:5, :, 18 : 18 + cut] = 0
    return labels


def dice_with(cut):
    return (2 * (36 - cut) / (72 - cut) + 1) / 2


def save(path, labels, affine=AFFINE):
    write_labels(path, labels, like=Grid(labels.shape, affine))
    return path


def run(*arguments):
    result = CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    result.json = (
        json.loads(result.stdout, parse_constant=pytest.fail) if result.stdout.startswith("{") else None
    )
    return result


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, ending, cut in zip(NAMES, (".nii.gz", ".nrrd", ".mha"), (0, 3, 6), strict=True):
        save(tmp_path / "truth" / f"{name}.nii.gz", bars())
        save(tmp_path / "model" / f"{name}{ending}", bars(cut))


def test_folders_pair_by_name_across_formats(tmp_path):
    result = run("truth", "model", "--json", "-o", "out").json
    dices = [dice_with(cut) for cut in (0, 3, 6)]
    assert [case["summary"]["dice"] for case in result["cases"].values()] == pytest.approx(dices)
    assert list(result["summary"]) == ["dice", "cldice", "hd95", "betti0_error"]
    estimate = result["statistics"]["dice"]
    assert (estimate["mean"], estimate["std"]) == pytest.approx((np.mean(dices), np.std(dices, ddof=1)))
    assert estimate["low"] < estimate["mean"] < estimate["high"] <= 1
    assert result["classes"]["1"]["statistics"]["betti0_error"]["mean"] == pytest.approx(2 / 3)

    out = tmp_path / "out"
    assert read_json(out / "scores.json") == result
    assert [float(row["dice"]) for row in table(out / "cases.csv")] == pytest.approx(dices)
    assert [(row["case"], row["class"]) for row in table(out / "classes.csv")] == [
        (n, c) for n in NAMES for c in "12"
    ]
    assert float(table(out / "summary.csv")[0]["low"]) == estimate["low"]
    assert str(tmp_path) not in (out / "scores.json").read_text()


def test_findings_lie_at_their_world_position_in_the_csv_and_for_slicer(tmp_path):
    assert "2 breaks" in run("truth", "model", "-o", "out").stdout
    found = table(tmp_path / "out" / "findings.csv")[0]
    assert [found[key] for key in ("case", "kind", "class", *"ijk")] == ["b", "break", "1", "2", "4", "19"]
    assert [float(found[key]) for key in ("length", "gap", *"xyz")] == pytest.approx([6, 8, 11, -18, 68])
    (markup,) = json.loads((tmp_path / "out" / "points" / "b.mrk.json").read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    assert [point["position"] for point in markup["controlPoints"]] == [[-11, 18, 68]]
    lost = [row for row in table(tmp_path / "out" / "confusion.csv") if row["predicted_class"] == "0"]
    assert [float(row["length"]) for row in lost] == pytest.approx([6, 12])


def test_a_missing_prediction_is_a_miss_and_a_spare_one_is_named(tmp_path):
    (tmp_path / "model" / "a.nii.gz").rename(tmp_path / "model" / "spare.nii.gz")
    result = run("truth", "model", "--json")
    assert result.exit_code == 0
    assert (result.json["missing"], result.json["unpaired"]) == (["a"], ["spare"])
    assert result.json["summary"]["dice"] == pytest.approx((dice_with(3) + dice_with(6)) / 3)
    assert result.json["counts"]["missed_classes"] == 2
    assert "missed: a" in result.stderr
    assert "not scored: spare" in result.stderr


def test_unreadable_files_lose_no_other_result_and_a_bad_prediction_is_a_miss(tmp_path):
    for path in (tmp_path / "truth" / "a.nii.gz", tmp_path / "model" / "b.nrrd"):
        path.write_bytes(path.read_bytes()[:60])
    result = run("truth", "model", "-o", "out")
    assert result.exit_code == 1
    assert "a.nii.gz" in result.stderr
    assert "b.nrrd" in result.stderr
    stored = read_json(tmp_path / "out" / "scores.json")
    assert set(stored["errors"]) == {"a", "b"}
    assert {name: case["summary"]["dice"] for name, case in stored["cases"].items()} == {
        "b": 0,
        "c": pytest.approx(dice_with(6)),
    }


def test_a_folder_against_a_file_is_its_namesake_or_else_one_mask_per_structure(tmp_path):
    for pair in (("truth/b.nii.gz", "model"), ("truth", "model/b.nrrd")):
        assert run(*pair, "--json").json["summary"]["dice"] == pytest.approx(dice_with(3))
    for name, value in (("vein", 1), ("artery", 2)):
        save(tmp_path / "masks" / f"{name}.nii.gz", bars(3) == value)
    for pair in (("truth/b.nii.gz", "masks"), ("masks", "truth/b.nii.gz")):
        assert "--names" in run(*pair).stderr
        assert run(*pair, "--binary", "--json").json["summary"]["dice"] == pytest.approx(2 * 69 / 141)
    (tmp_path / "names.csv").write_text("1,vein\n2,artery\n")
    result = run("truth/b.nii.gz", "masks", "--names", "names.csv", "--json").json
    assert result["summary"]["dice"] == pytest.approx(dice_with(3))


def test_a_case_without_any_class_is_left_out_and_counted(tmp_path):
    for folder in ("truth", "model"):
        save(tmp_path / folder / "empty.nii.gz", 0 * bars())
    result = run("truth", "model", "--json").json
    assert result["cases"]["empty"]["summary"]["dice"] is None
    assert (result["counts"]["empty_cases"], result["statistics"]["dice"]["count"]) == (1, 3)


def test_scores_do_not_depend_on_storage_unless_a_protocol_states_the_order(tmp_path):
    field = ndimage.gaussian_filter(np.random.default_rng(0).random((2, 20, 22, 24)), (0, 1.5, 1.5, 1.5))
    truth, prediction = (field[0] > 0.51).astype(np.uint8), (field[0] + field[1] / 2 > 0.76).astype(np.uint8)
    for name, labels in (("t", truth), ("p", prediction)):
        image = nibabel.Nifti1Image(labels, AFFINE)
        image.to_filename(f"{name}.nii")
        image.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(f"{name}_turned.nii")

    def cldice(*arguments):
        return run(*arguments, "--json", "--metrics", "cldice").json["summary"]["cldice"]

    def of_arrays(turn, protocol=None):
        return evaluate(turn(truth), turn(prediction), protocol=protocol, metrics="cldice").summary["cldice"]

    lps = of_arrays(lambda labels: labels[::-1, ::-1])
    assert (
        cldice("t.nii", "p.nii")
        == cldice("t_turned.nii", "p_turned.nii")
        == cldice("t_turned.nii", "p.nii")
        == lps
    )
    assert cldice("t.nii", "p_turned.nii", "--protocol", "topcow") == of_arrays(np.asarray, "topcow") != lps
    assert cldice("t.nii", "p.nii", "--protocol", "atm26_track1") == of_arrays(np.transpose, "atm26_track1")
    assert cldice("t.nii", "p.nii", "--axis-order", "zyx") == of_arrays(np.transpose) != lps


def test_several_folders_are_ranked_with_paired_differences(tmp_path):
    for name, cut in zip(NAMES, (2, 5, 8), strict=True):
        save(tmp_path / "worse" / "model" / f"{name}.nii.gz", bars(cut))
    shutil.copytree("model", "better/model")
    result = run("truth", "worse/model", "better/model", "-o", "out")
    assert "Difference from better/model" in result.stdout
    assert [row["method"] for row in table(tmp_path / "out" / "ranking.csv")] == [
        "better/model",
        "worse/model",
    ]
    difference = table(tmp_path / "out" / "differences.csv")[0]
    assert float(difference["mean"]) == pytest.approx(
        np.mean([dice_with(cut + 2) - dice_with(cut) for cut in (0, 3, 6)])
    )
    assert float(difference["low"]) < float(difference["high"]) < 0
    assert len(table(tmp_path / "out" / "methods" / "worse_model" / "cases.csv")) == 3


def test_names_and_the_ignore_value_come_from_the_data_set_and_stay_text(tmp_path):
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": {"background": 0, "=[b]1+1": 1, "ignore": 2}})
    )
    assert "=[b]1+1" in run("truth", "model", "-o", "out").stdout
    assert {row["name"] for row in table(tmp_path / "out" / "classes.csv")} == {"'=[b]1+1"}


def test_masks_in_pictures_are_one_class_in_pixels_unless_a_spacing_is_known(tmp_path):
    line = np.zeros((9, 30), np.uint8)
    line[4, 5:20] = 1
    for name, white in (("x", 255), ("y", 254)):
        write_labels(tmp_path / "t" / f"{name}.png", line * white, like=Grid.from_spacing(line.shape))
        write_labels(tmp_path / "p" / f"{name}.png", np.roll(line, 2, 0), like=Grid.from_spacing(line.shape))
        write_labels(
            tmp_path / "q" / f"{name}.tif", np.roll(line, 2, 0), like=Grid.from_spacing(line.shape, (3, 1))
        )
    result = run("t", "p", "--json")
    assert (list(result.json["classes"]), result.json["unit"], result.json["summary"]["hd95"]) == (
        ["255"],
        "pixels",
        2,
    )
    assert result.stderr.count("pixels") == 1
    for arguments in (["p", "--spacing", "3,1"], ["q"]):
        result = run("t", *arguments, "--json").json
        assert (result["unit"], result["summary"]["hd95"]) == ("mm", pytest.approx(6))


def test_a_box_and_a_tree_come_from_the_challenges_files(tmp_path):
    (tmp_path / "roi.txt").write_text(
        "--- ROI Meta Data ---\r\nSize (Voxels): 6 9 20\r\nLocation (Voxels): 0 0 10\r\n"
    )
    pair = ("truth/b.nii.gz", "model/b.nrrd", "--json")
    (case,) = run(*pair, "--boxes", "roi.txt", "--protocol", "topcow", "--findings").json["cases"].values()
    assert case["summary"]["dice"] == pytest.approx(2 * 17 / 37)
    assert [one["voxel"] for one in case["findings"]] == [[2, 4, 19]]

    skeleton = np.zeros_like(bars())
    skeleton[2, 4, 12:22] = skeleton[8, 4, 12:22] = 1
    tree = [
        "--skeletons",
        save(tmp_path / "k.nii", skeleton),
        "--branches",
        save(tmp_path / "ids.nii", bars()),
    ]
    np.save("edges.npy", [[0], [1]])
    names = "tree_length_detected,branches_detected,subtree_consistency"
    summary = run(*pair, *tree, "--edges", "edges.npy", "--metrics", names).json["summary"]
    assert list(summary.values()) == [17 / 20, 1 / 2, 0]


def test_other_results_are_not_overwritten_but_a_repeat_is_fine(tmp_path):
    assert [run("truth", "model", "-o", "out").exit_code for _ in range(2)] == [0, 0]
    before = (tmp_path / "out" / "scores.json").read_bytes()
    assert "--overwrite" in run("truth", "truth", "-o", "out").stderr
    assert (tmp_path / "out" / "scores.json").read_bytes() == before
    assert run("truth", "truth", "-o", "out", "--overwrite").exit_code == 0
    assert read_json(tmp_path / "out" / "scores.json")["summary"]["dice"] == 1


def test_lengths_at_a_microscope_s_spacing_keep_their_digits(tmp_path):
    affine = np.diag([0.001, 0.001, 0.002, 1])
    files = save(tmp_path / "t.nii.gz", bars(), affine), save(tmp_path / "p.nii.gz", bars(10), affine)
    printed = run(*files, "--metrics", "hd", "-o", tmp_path / "out").stdout
    for text in (printed, (tmp_path / "out" / "report.html").read_text(encoding="utf-8")):
        assert "0.0200 mm, gap 0.0220" in text
        assert "0.00500" in text  # The mean of five slices in one class and none in the other.


def test_an_output_with_an_ending_is_one_file_and_a_newer_format_is_refused(tmp_path):
    for name in ("s.csv", "s.json"):
        run("truth", "model", "-o", name)
    assert [row["case"] for row in table(tmp_path / "s.csv")] == list(read_json(tmp_path / "s.json")["cases"])
    (tmp_path / "s.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade"):
        read_evaluation(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["truth/a.nii.gz", "moved/x.nii.gz"], "different grids"),
        (["truth", "moved"], "no name in moved"),
        (["truth", "nothing"], "nothing holds no label maps"),
        (["truth", "model", "model"], "twice"),
        (["truth", "model", "--metrics", "nsd"], "--tolerance"),
        (["truth", "model", "--protocol", "kits"], "topcow"),
        (["truth", "model", "--skeletons", "moved"], "no file for a, b, c"),
        (["truth", "model", "-o", "truth/a.nii.gz"], "is a file"),
    ],
)
def test_a_mistake_gets_one_message_and_no_output(tmp_path, arguments, message):
    save(tmp_path / "moved" / "x.nii.gz", bars(), AFFINE + 5 * np.eye(4, k=3))
    (tmp_path / "nothing").mkdir()
    result = run("-o", "out", *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_command_the_call_and_the_stored_file_agree(tmp_path):
    (tmp_path / "model" / "a.nii.gz").unlink()
    for methods in (["model"], ["model", "truth"]):
        printed = run("truth", *methods, "--json", "--findings", "--protocol", "topcow").stdout
        called = evaluate_files("truth", methods, "s.json", findings=True, protocol="topcow", overwrite=True)
        assert (
            printed.strip() == json_text(called.to_json()) == json_text(read_evaluation("s.json").to_json())
        )
    assert (list(called.methods), called.summary["dice"]) == (["truth", "model"], 1)
    assert called.methods["model"].cases["a"].summary["hd95"] == 90
    assert read_evaluation("s.json").methods["model"].cases["b"] == called.methods["model"].cases["b"]


def test_a_delivered_method_gives_the_summary_although_the_other_is_better(tmp_path):
    files = {name: io.list_cases(name) for name in ("truth", "model")}
    cases = {
        name: CaseFiles(path, {"raw": path, "refined": files["model"][name]})
        for name, path in files["truth"].items()
    }
    evaluation = score_methods(cases, ScoringOptions(findings=True), Workers(), delivered="refined")
    write_evaluation(evaluation, "out")
    stored = read_json("out/scores.json")
    assert stored["summary"]["dice"] == pytest.approx(np.mean([dice_with(cut) for cut in (0, 3, 6)]))
    assert (list(stored["cases"]), stored["beside"]["raw"]["summary"]["dice"]) == (list(NAMES), 1)
    assert [len(table(tmp_path / "out" / one / "findings.csv")) for one in ("", "methods/raw")] == [2, 0]
    again = read_evaluation("out/scores.json")
    assert (again.delivered, again.ranking, list(again.methods)) == ("refined", [], ["refined", "raw"])


def test_a_ranking_that_release_0_1_0_stored_opens_unchanged():
    file = Path(__file__).parents[1] / "metrics" / "golden" / "ranking_0_1_0.json"
    stored, evaluation = read_json(file), read_evaluation(file)

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], old[key]) for key in old.keys() - {"format_version", "unranked"})
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    assert holds(json.loads(json_text(evaluation.to_json())), stored)
    assert evaluation.methods["cut"].finding_counts == {"break": 1, "missed_branch": 1}
    assert evaluation.methods["cut"].cases["a"].findings[0].voxel == (2, 4, 19)
    print_scores(evaluation)


@pytest.mark.parametrize("seed", range(3))
def test_python_and_the_command_agree_on_masks_orientations_and_names(tmp_path, seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.random((2, 20, 22, 24)), (0, 1.5, 1.5, 1.5))
    truth, prediction = field[0] > 0.51, field[0] + field[1] / 2 > 0.76
    turn = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    nibabel.Nifti1Image(truth.astype(np.uint8), AFFINE).to_filename("t.nii")
    nibabel.Nifti1Image(prediction * np.uint16(65535), AFFINE).as_reoriented(turn).to_filename("p.nii")
    for name, labels, order in (("t", truth, 1), ("p", prediction, -1)):
        halves = labels * np.repeat([1, 2][::order], 12)
        names = dict(enumerate(["artery", "vein"][::order], 1))
        volume = Volume(Foreground.from_array(halves), Grid(labels.shape, AFFINE), names)
        write_labels(f"{name}.seg.nrrd", volume, like=volume)

    for pair in (("t.nii", "p.nii"), ("t.seg.nrrd", "p.seg.nrrd")):
        (case,) = evaluate_files(*pair, findings=True).cases.values()
        volumes = list(map(read_labels, pair))
        scores = evaluate(*volumes)
        assert (scores.summary, scores.protocol.axis_order) == (case.summary, "lps")
        assert find_faults(*volumes).findings == case.findings != []
        assert scores.summary["dice"] > 0.4
    arrays = evaluate(truth, prediction * np.uint16(65535))
    assert arrays.summary["dice"] == 2 * (truth & prediction).sum() / (truth.sum() + prediction.sum())
    assert arrays.protocol.axis_order == "given"


@pytest.mark.parametrize("resample", [False, True])
def test_what_is_predicted_outside_a_cropped_truth_counts_and_lies_where_it_is(tmp_path, resample):
    corner = AFFINE.copy()
    corner[:3, 3] += AFFINE[:3, :3] @ (7, 3, 2)
    save(tmp_path / "t.nrrd", bars()[7:10, 3:6, 2:38] // 2, corner)
    prediction, affine = np.minimum(bars(), 1), AFFINE
    if resample:
        prediction, affine = prediction.repeat(3, axis=2), AFFINE @ np.diag([1, 1, 1 / 3, 1])
        affine[2, 3] -= 2 / 3
    save(tmp_path / "p.nrrd", prediction, affine)
    result = run("t.nrrd", "p.nrrd", "--json", "--findings", *["--resample"] * resample)
    assert result.json["summary"]["dice"] == pytest.approx(2 / 3)
    assert "past the truth's grid" in result.stderr
    (found,) = result.json["cases"]["t"]["findings"]
    assert (found["kind"], found["voxel"][:2], found["position"][:2]) == ("false_branch", [-5, 1], [11, -18])

    (tmp_path / "roi.txt").write_text("Size (Voxels): 3 3 36\nLocation (Voxels): 0 0 0\n")
    boxed = evaluate_files("t.nrrd", "p.nrrd", boxes="roi.txt", reading=io.Reading(resample=resample))
    assert boxed.summary["dice"] == 1


def test_a_cropped_prediction_pays_the_same_penalty_as_a_whole_one(tmp_path):
    save(tmp_path / "t.nrrd", bars()[:10, :6])
    save(tmp_path / "cropped.nrrd", bars()[:5])
    save(tmp_path / "whole.nrrd", bars() == 1)
    evaluation = evaluate_files("t.nrrd", ["cropped.nrrd", "whole.nrrd"])
    assert [own.summary["hd95"] for own in evaluation.methods.values()] == pytest.approx(
        [np.linalg.norm([6, 4.5, 80]) / 2] * 2
    )
    save(tmp_path / "empty.nrrd", 0 * bars())
    assert evaluate_files("t.nrrd", "empty.nrrd", findings=True).summary["dice"] == 0


def test_what_a_dataset_json_gives_is_printed_and_recorded_and_can_be_declined(tmp_path):
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "artery": 1, "ignore": 2}}')
    result = run("truth", "model", "-o", "out")
    assert "ignore was taken from ../dataset.json. It is 2" in result.stderr
    assert "value 2 in the truth are ignored" in result.stdout
    scope = read_json("out/scores.json")["scope"]
    assert (scope["ignore"], scope["found"]) == (2, dict.fromkeys(["names", "ignore"], "../dataset.json"))
    declined = run("truth", "model", "--json", "--ignore", 0).json
    assert (list(declined["classes"]), declined["scope"]["ignore"]) == (["1", "2"], None)


def test_classes_are_chosen_and_grouped_by_name_or_value(tmp_path):
    (tmp_path / "names.csv").write_text("1,vein\n2,artery\n")
    pair = ("truth/b.nii.gz", "model/b.nrrd")
    result = run(*pair, "--json", "--names", "names.csv", "--classes", "both=vein+2").json
    assert (result["names"], result["scope"]["classes"]) == ({"1": "both"}, ["both=vein+2"])
    assert result["summary"]["dice"] == pytest.approx(2 * 69 / 141)
    assert evaluate(*map(read_labels, pair), classes="1+2").summary == result["summary"]
    (case,) = evaluate_files(*pair, classes=[2], findings=True).cases.values()
    assert (case.summary["dice"], case.findings) == (1, [])
    assert "no class is named 'duct'" in run(*pair, "--classes", "duct").stderr


def test_a_new_scoring_leaves_nothing_of_the_earlier_one_and_takes_nothing_else(tmp_path):
    def written():
        found = {path.relative_to("out").as_posix() for path in Path("out").rglob("*")}
        return {name for name in found if not name.startswith(".tubule")}

    tables = {"scores.json", "report.html", "summary.csv", "cases.csv", "classes.csv"}
    run("truth", "model", "truth", "-o", "out")
    run("truth/b.nii.gz", "model", "-o", "out", "--overwrite")
    assert written() == tables | {"findings.csv", "confusion.csv", "points", "points/b.mrk.json"}
    (tmp_path / "out" / "points" / "mine.mrk.json").write_text("{}")
    run("truth", "truth", "-o", "out", "--overwrite", "--no-findings")
    assert written() == tables | {"points", "points/mine.mrk.json"}


def test_no_input_is_written_over_and_no_two_cases_share_a_file(tmp_path):
    (tmp_path / "classes.csv").write_text("1,vein\n2,artery\n")
    for out in ("classes.csv", "."):
        assert "input" in run("truth", "model", "--names", "classes.csv", "-o", out, "--overwrite").stderr
    assert (tmp_path / "classes.csv").read_text() == "1,vein\n2,artery\n"

    path = tmp_path / "truth" / "a.nii.gz"
    cases = {name: CaseFiles(path, {"": path}) for name in ("scan 10:30", "scan 10_30")}
    write_evaluation(score_methods(cases, ScoringOptions(findings=True), Workers()), "out")
    assert len(list(Path("out/points").iterdir())) == 2


def folds(model, cuts, *, folder="fold_{}/validation"):
    for fold, (name, cut) in enumerate(zip(NAMES, cuts, strict=False)):
        save(Path(model) / folder.format(fold) / f"{name}.nii.gz", bars(cut))


def test_a_fold_is_scored_on_its_own_cases_and_the_folds_of_a_model_together():
    folds("net", (3, 6))
    save(Path("net/fold_all/validation/c.nii.gz"), bars())
    for fold in ("net/fold_1/validation", "net/fold_1"):
        result = run("truth", fold, "--json")
        assert result.json["summary"]["dice"] == pytest.approx(dice_with(6))
        assert (result.json["missing"], result.json["scope"]["left_out"]) == ([], ["a", "c"])
        assert "scored: 1 of 3" in result.stderr
    for given in (["net"], ["net/fold_0/validation", "net/fold_1/validation"]):
        evaluation = evaluate_files("truth", given)
        assert (evaluation.ranking, evaluation.scope.folds) == ([], {"net": 2})
        assert evaluation.summary["dice"] == pytest.approx((dice_with(3) + dice_with(6)) / 2)

    folds("better", (1, 1, 1))
    evaluation = evaluate_files("truth", ["net", "better"])
    assert (list(evaluation.methods), list(evaluation.cases)) == (["better", "net"], ["a", "b"])


def test_other_folders_without_a_common_case_are_pooled_when_asked_and_never_ranked():
    folds("copies", (3, 6), folder="part{}")
    parts = ("copies/part0", "copies/part1")
    assert "--pool" in run("truth", *parts).stderr
    pooled = run("truth", *parts, "--pool", "--json").json
    assert pooled["summary"]["dice"] == pytest.approx((dice_with(3) + dice_with(6)) / 2)
    assert "the same case" in run("truth", *parts, "model", "--pool").stderr

    assert "--only-predicted" in run("truth", parts[0]).stderr
    assert evaluate_files("truth", parts[0]).summary["dice"] == pytest.approx(dice_with(3) / 3)
    alone = evaluate_files("truth", [parts[0], "model"], only_predicted=True)
    assert (list(alone.cases), alone.scope.left_out) == (["a"], ["b", "c"])


def test_a_ranking_starts_with_its_answer_and_totals_the_findings(tmp_path):
    assert "fewer than 8 cases" in run("truth", "model", "truth").stdout.splitlines()[0]
    for cut in range(1, 9):
        save(tmp_path / "whole" / f"{cut}.nii", bars())
        save(tmp_path / "cut" / f"{cut}.nii", bars(cut))
    lines = run("whole", "cut", "whole", "--findings", "--metrics", "dice,precision").stdout.splitlines()
    assert lines[0] == (
        "whole ranks first on 8 cases, and in 100% of their resamples. "
        "Against cut, whole is clearly better in Dice."
    )
    assert ["cut", "8", *"00000"] in [line.split() for line in lines]


def test_a_method_that_fails_on_one_case_of_30_is_told_alike_everywhere(tmp_path):
    for case in range(30):
        save(tmp_path / "t" / f"{case}.nii", bars())
        save(tmp_path / "steady" / f"{case}.nii", bars(1 + case % 2))
        save(tmp_path / "fragile" / f"{case}.nii", bars() if case else 0 * bars())
    lines = run(
        "t", "fragile", "steady", "--metrics", "dice", "--no-findings", "-o", "out"
    ).stdout.splitlines()
    assert lines[0].startswith("steady ranks first on 30 cases")
    assert lines[0].endswith(
        "No score differs clearly between steady and fragile. In Dice, the mean and the median disagree: "
        "steady has the better mean, but fragile is better in 29 of 30 cases."
    )
    (row,) = table(tmp_path / "out" / "differences.csv")
    mean = 29 / 30 - (dice_with(1) + dice_with(2)) / 2
    assert (row["method"], row["verdict"]) == ("fragile", "mean and median disagree")
    assert float(row["mean"]) == pytest.approx(mean)
    assert "fragile mean and median disagree" in [" ".join(line.split()) for line in lines]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"{mean:+.3f}, mean and median disagree" in page
    assert ("fragile minus steady" in page, f">{-mean:+.3f}<" in page) == (True, False)


def test_millimetres_and_pixels_are_never_pooled(tmp_path):
    line = np.zeros((9, 30), np.uint8)
    line[4, 5:20] = 1
    for name, spacing in (("scan.tif", (3, 3)), ("photo.png", None)):
        for folder, shift in (("t", 0), ("p", 2)):
            grid = Grid.from_spacing(line.shape, spacing)
            write_labels(tmp_path / folder / name, np.roll(line, shift, 0), like=grid)
    for arguments in ([], ["--metrics", "dice", "--findings"], ["-o", "out"]):
        refused = run("t", "p", *arguments)
        assert refused.exit_code == 1
        assert "in mm (scan), but others have no spacing and are in pixels (photo)" in refused.stderr
    assert not (tmp_path / "out" / "scores.json").exists()
    assert run("t", "p", "--metrics", "dice", "--json").json["summary"] == {"dice": 0}
    scores = run("t", "p", "--spacing", "3,3", "--json").json
    assert (scores["unit"], scores["summary"]["hd95"]) == ("mm", pytest.approx(6))


def test_a_structure_that_one_patient_lacks_shifts_no_other_s_scores(tmp_path):
    masks = {"aorta": bars() == 1, "vein": bars() == 2}
    for case, names in (("a", ["aorta", "vein"]), ("b", ["vein"])):
        for name in names:
            save(tmp_path / "t" / case / f"{name}.nii", masks[name].astype(np.uint8))
            predicted = bars(9) == 1 if name == "aorta" else masks[name]
            save(tmp_path / "p" / case / f"{name}.nii", predicted.astype(np.uint8))
    classes = run("t", "p", "--json").json["classes"].values()
    assert {own["name"]: (own["in_truth"], own["statistics"]["dice"]["mean"]) for own in classes} == {
        "aorta": (1, pytest.approx(2 * 27 / 63)),
        "vein": (2, 1),
    }


def test_classes_that_no_truth_has_are_marked_apart_from_the_weakest(tmp_path):
    invented = bars(3)
    invented[11, 0, :5] = 7
    save(tmp_path / "model" / "b.nrrd", invented)
    evaluation = evaluate_files("truth", "model")
    assert (evaluation.weakest_classes(), evaluation.invented_classes()) == ([1, 2], [7])
    assert "7 (in no truth)" in run("truth", "model").stdout


def test_the_truth_is_traced_once_for_all_methods(monkeypatch):
    traced = []

    def counting(labels, method="mpc", **options):
        traced.append(method)
        return skeletonize(labels, method=method, **options)

    monkeypatch.setattr(faults, "skeletonize", counting)
    evaluation = evaluate_files("truth", ["model", "truth"], findings=True)
    assert (traced.count("mpc"), list(evaluation.skeletons)) == (len(NAMES), list(NAMES))


def test_a_dense_prediction_keeps_its_scores_and_says_why_it_has_no_findings(tmp_path):
    truth = np.zeros((80, 80, 80), np.uint8)
    truth[:12, :9, :40] = bars()
    noise = np.random.default_rng(0).integers(0, 3, truth.shape, np.uint8)
    files = save(tmp_path / "t.nii", truth), save(tmp_path / "p.nii", noise)
    result = run(*files, "--json", "--findings", "--metrics", "sensitivity")
    assert result.json["summary"]["sensitivity"] == pytest.approx((noise == truth)[truth > 0].mean())
    case = result.json["cases"]["t"]
    assert (case["findings"], result.json["finding_counts"], set(case["confusion"])) == ([], None, {"1", "2"})
    assert "not searched" in case["notes"][0]
    assert case["notes"][0] in result.stderr
