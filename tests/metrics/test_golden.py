"""Values that the reference libraries and the challenges' own code gave."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tubule.foreground import Foreground
from tubule.metrics import PROTOCOLS, betti_numbers, evaluate
from tubule.metrics.airways import AirwayTree
from tubule.metrics.betti import largest_component
from tubule.metrics.labelling import BranchLabels
from tubule.metrics.pairs import Mask

GOLDEN = json.loads((Path(__file__).parent / "golden" / "metrics.json").read_text())
ARRAYS = dict(np.load(Path(__file__).parent / "golden" / "metrics.npz"))
SURFACES = ("monai", "medpy", "topcow", "surface_distance")
MASKS = [
    (case, name)
    for case in ("m3d", "m2d")
    for name in ("1", "2", "3", "merged")
    if (case, name) != ("m3d", "3")
]


def close(expected, tolerance=1e-5):
    return pytest.approx(expected, abs=tolerance)


def parse(truth):
    return AirwayTree(Foreground.from_array(truth), lambda mask: Mask(mask, keep_components=False).skeleton)


def check_masks(truth, prediction, spacing, golden):
    for surface in set(SURFACES) & set(golden):
        names = ["dice", "hd95", "hd", "assd", "asd_truth", "asd_prediction", "nsd"]
        near, far = (
            evaluate(
                truth, prediction, spacing=spacing, metrics=names, surface=surface, tolerance=tolerance
            ).summary
            for tolerance in GOLDEN["nsd_tolerances_mm"]
        )
        ours = near | {"nsd": [near["nsd"], far["nsd"]], "asd": [near["asd_truth"], near["asd_prediction"]]}
        for name, expected in golden[surface].items():
            assert ours[name] == close(expected, 5e-5 if surface == "topcow" else 1e-5), (surface, name)
    assert evaluate(truth, prediction, protocol="topcow", metrics="cldice").summary == close(
        {"cldice": golden["cldice"]}
    )
    assert list(betti_numbers(truth)) == golden["betti"]["truth"]
    assert list(betti_numbers(prediction)) == golden["betti"]["pred"]


def check_airway(truth, prediction, golden, **tree):
    atm22 = evaluate(truth, prediction, protocol="atm22", largest_component=False, **tree).summary
    atm26 = evaluate(truth, prediction, protocol="atm26_track1", **tree).summary
    for name, key, digits in [
        ("tree_length_detected", "td", 2),
        ("dice", "dsc", 2),
        ("sensitivity", "sensitivity", 3),
    ]:
        assert round(100 * atm22[name], digits) == golden["atm22"][key]
    for name, key in [
        ("dice", "dsc"),
        ("cldice",) * 2,
        ("tree_length_detected", "tld"),
        ("betti0_error",) * 2,
    ]:
        assert atm26[name] == close(golden["atm26_track1"][key])
    if "bd" in golden["atm22"]:
        assert round(100 * atm22["branches_detected"], 2) == golden["atm22"]["bd"][2]
        assert atm26["branches_detected"] == close(golden["atm26_track1"]["bd"][2])
    return atm22


@pytest.mark.parametrize(("case", "name"), MASKS)
def test_each_convention_on_one_mask(case, name):
    maps = ARRAYS[f"{case}_truth"], ARRAYS[f"{case}_pred"]
    truth, prediction = (labels > 0 if name == "merged" else labels == int(name) for labels in maps)
    check_masks(truth, prediction, GOLDEN[case]["spacing"], GOLDEN[case]["classes"][name])


@pytest.mark.parametrize("case", ["m3d", "m2d"])
def test_default_scores_of_each_class_and_their_summary(case):
    truth, spacing, golden = ARRAYS[f"{case}_truth"], GOLDEN[case]["spacing"], GOLDEN[case]["classes"]
    scores = evaluate(truth, ARRAYS[f"{case}_pred"], spacing=spacing)
    expected = {
        int(name): {
            "dice": row["medpy"]["dice"],
            "cldice": 0 if row["cldice"] == "nan" else row["cldice"],
            "hd95": float(row["monai"]["hd95"]),
            "betti0_error": abs(row["betti"]["truth"][0] - row["betti"]["pred"][0]),
        }
        for name, row in golden.items()
        if name not in ("5", "merged")
    }
    assert scores.per_class == {value: close(row) for value, row in expected.items()}
    diagonal = np.linalg.norm(np.multiply(truth.shape, spacing))
    means = {name: np.mean([min(row[name], diagonal) for row in expected.values()]) for name in expected[1]}
    assert scores.summary == close(means | {"cldice": golden["merged"]["cldice"]})


@pytest.mark.parametrize("name", GOLDEN["betti"])
def test_betti_numbers(name):
    assert list(betti_numbers(ARRAYS[f"betti_{name}"])) == GOLDEN["betti"][name]


@pytest.mark.parametrize("protocol", ["topcow", "paper"])
def test_topcow(protocol):
    golden, spacing = GOLDEN["m3d"]["topcow_protocol"], GOLDEN["m3d"]["spacing"]
    scores = evaluate(ARRAYS["m3d_truth"].T, ARRAYS["m3d_pred"].T, spacing=spacing[::-1], protocol=protocol)
    assert scores.summary["cldice"] == close(golden["cldice"])
    for name in ("dice", "hd95", "betti0_error"):
        ours = {str(value): row[name] for value, row in scores.per_class.items()}
        assert ours | {"mean": scores.summary[name], "merged": scores.merged[name]} == close(
            golden[name], 5e-5
        )


def test_aortaseg24_averages_over_the_truths_classes_where_the_reference_gives_nan():
    scores = evaluate(ARRAYS["m3d_truth"], ARRAYS["m3d_pred"], protocol="aortaseg24", classes=range(1, 6))
    expected = [float(dice) for dice in GOLDEN["m3d"]["aortaseg24_protocol"]["dice_classes_1_to_5"]]
    assert [row["dice"] for row in scores.per_class.values()] == pytest.approx(expected, nan_ok=True)
    assert scores.summary == close({"dice": np.nanmean(expected)})
    assert scores.spurious == (4,)


def test_atm26_voxel_scores():
    maps, names = (ARRAYS["m3d_truth"], ARRAYS["m3d_pred"]), ["dice", "cldice"]
    scores = evaluate(*maps, protocol="atm26_track2", metrics=names, skeleton=ARRAYS["m3d_skeleton"])
    for name, golden in GOLDEN["m3d"]["atm26_track2_voxel"].items():
        assert scores.summary[name] == close(golden["mean"], 1e-8)
        assert {str(value): row[name] for value, row in scores.per_class.items()} == close(
            golden["classes"], 1e-8
        )


def test_the_parser_gives_the_references_centreline_branches_and_edges():
    tree = parse(ARRAYS["tree_truth"])
    assert np.array_equal(tree.points, np.argwhere(ARRAYS["tree_skeleton"]))
    assert len(tree.segments.classes) == GOLDEN["tree"]["segments"]
    assert np.array_equal(tree.branches.to_array(), ARRAYS["tree_parsing"])
    assert sorted(tree.edges.T.tolist()) == sorted(ARRAYS["tree_edges"].T.tolist())


def test_a_boolean_skeleton_is_still_cut_at_its_junctions():
    truth, skeleton = ARRAYS["tree_truth"], ARRAYS["tree_skeleton"] > 0
    scores = evaluate(truth, ARRAYS["tree_pred"], protocol="atm26_track1", skeleton=skeleton)
    assert scores.summary["branches_detected"] == 10 / 13


@pytest.mark.parametrize("supplied", [{}, {"skeleton": "tree_skeleton", "branches": "tree_parsing"}])
@pytest.mark.parametrize("scale", [1, 255])
def test_airway_rates(supplied, scale):
    tree = {name: ARRAYS[key] for name, key in supplied.items()}
    golden = GOLDEN["tree"]["pred"]
    atm22 = check_airway(ARRAYS["tree_truth"], (ARRAYS["tree_pred"] > 0) * scale, golden, **tree)
    assert round(100 * atm22["precision"], 3) == golden["atm22"]["precision"]


def test_an_empty_airway_prediction_has_no_precision():
    atm22 = check_airway(ARRAYS["tree_truth"], 0 * ARRAYS["tree_pred"], GOLDEN["tree"]["empty_pred"])
    assert atm22["precision"] == 0


def test_atm22_keeps_the_largest_component_by_default():
    scores = evaluate(ARRAYS["tree_truth"], ARRAYS["tree_pred"], protocol="atm22")
    assert scores.summary["tree_length_detected"] == close(GOLDEN["tree"]["pred"]["atm26_track1"]["tld"])


@pytest.mark.parametrize("supplied", [{}, {"branches": "tree_parsing", "edges": "tree_edges"}])
def test_atm26_graph_scores(supplied):
    golden, tree = GOLDEN["tree"]["atm26_track2_graph"], {name: ARRAYS[key] for name, key in supplied.items()}
    summary = evaluate(ARRAYS["tree_truth"], ARRAYS["tree_pred"], protocol="atm26_track2", **tree).summary
    assert list(summary.values())[2:] == close([golden[key] for key in ("acc", "f1", "sc", "td", "tacc")])
    labels = BranchLabels(
        parse(ARRAYS["tree_truth"]), largest_component(Foreground.from_array(ARRAYS["tree_pred"]))
    )
    assert (labels.truth.tolist(), labels.prediction.tolist()) == (
        golden["truth_nodes"],
        golden["pred_nodes"],
    )


def test_a_protocol_is_data_that_users_can_vary():
    protocol = replace(PROTOCOLS["topcow"], name="ours", penalty=10.0)
    scores = evaluate(ARRAYS["m3d_truth"], ARRAYS["m3d_pred"], protocol=protocol)
    assert scores.per_class[3]["hd95"] == 10
    assert scores.to_json()["protocol"]["name"] == "ours"


@pytest.mark.parametrize("golden", GOLDEN["real"], ids=lambda golden: golden["pred"])
def test_real_airways(golden, real_data):
    from tubule.io import read_labels

    paths = (real_data / "airways" / f"{golden[role]}_0000.nii.gz" for role in ("truth", "pred"))
    volumes = [read_labels(path) for path in paths]
    truth, prediction = (volume.foreground.transposed() for volume in volumes)
    check_masks(truth, prediction, golden["spacing"], golden["binary"])
    assert evaluate(*volumes, protocol="topcow").summary["cldice"] == close(golden["cldice_axes_reversed"])
    if "branches" in golden:
        tree = AirwayTree(truth, lambda mask: Mask(mask, keep_components=False).skeleton)
        counts = len(tree.points), len(tree.segments.classes), len(tree.branches.classes)
        assert counts == (golden["skeleton_voxels"], golden["segments"], golden["branches"])
        atm22 = check_airway(truth, prediction, golden)
        assert evaluate(*volumes, protocol="atm26_track1").summary["cldice"] == close(
            golden["atm26_track1"]["cldice"]
        )
    else:
        skeleton = Foreground.from_voxels(Mask(truth, keep_components=False).skeleton, 1, truth.shape)
        atm22 = check_airway(truth, prediction, golden, skeleton=skeleton)
    assert round(100 * atm22["precision"], 3) == golden["atm22"]["precision"]
