"""Whole vessels and their lesions, on shapes whose figures are known from geometry."""

import numpy as np
import pytest

from tubule import read_labels
from tubule.foreground import Foreground
from tubule.measuring import measure
from tubule.measuring.vessels import vessel_numbers
from tubule.phantoms import Phantom, Tube
from tubule.phantoms.diseased import KINDS, diseased_vessel
from tubule.skeleton import skeletonize
from tubule.volume import Grid, Volume

X, Y, Z = np.ogrid[-16.2:40, -16.3:17, -70.4:70]
"""Voxel centres around a trunk that runs along z, with room for branches towards +x."""


def bump(at, half):
    return np.cos(np.pi / 2 * np.clip((Z - at) / half, -1, 1)) ** 2


def trunk(radius=6.0, length=130):
    return (np.hypot(X, Y) < radius) & (abs(Z) < length / 2)


def side(at, radius, degrees=90):
    along = X * np.sin(np.radians(degrees)) + (Z - at) * np.cos(np.radians(degrees))
    return (X**2 + Y**2 + (Z - at) ** 2 - along**2 < radius**2) & (along > 0) & (X < 37)


def only(table):
    assert len(table["class"]) == 1, table
    return {title: column[0] for title, column in table.items()}


def main_vessel(tables):
    row = tables.vessels["volume"].argmax()
    return {title: column[row] for title, column in tables.vessels.items()}


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.65), (0.5, 0.5)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_a_drawn_vessel_has_its_length_and_its_one_lesion(kind, seed, spacing):
    vessel = diseased_vessel(kind, radius=3.2, spacing=spacing, seed=seed)
    tables = measure(vessel.labels, spacing=spacing)
    main, lesions = main_vessel(tables), tables.lesions
    assert main["length"] == pytest.approx(vessel.length, rel=0.07)
    assert main["lesions"] == (kind != "healthy")
    assert main["lesion_kind"] == {"healthy": "", "fusiform": "aneurysm", "saccular": "aneurysm"}.get(
        kind, kind
    )
    for row in np.flatnonzero(lesions["vessel"] == main["vessel"]):
        place = [lesions[axis][row] for axis in "xyz"[: len(spacing)]]
        assert np.linalg.norm(place - vessel.place) < np.fmax(vessel.reference, vessel.diameter)
        if kind == "stenosis":
            assert lesions["percent"][row] == pytest.approx(vessel.percent, abs=8)
        elif kind != "occlusion":
            assert lesions["diameter"][row] == pytest.approx(
                vessel.diameter, rel=0.05, abs=1.5 * max(spacing)
            )


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("sites", [(), (0,), (-12, 12)])
def test_a_stenosis_has_its_three_degrees_whatever_branches_leave_it(sites, is_named):
    main = trunk(6 * (1 - 0.6 * bump(0, 12)))
    sides = np.any([np.zeros_like(main), *(side(at, 2) for at in sites)], axis=0)
    tables = measure(np.where(main, 1, sides * (1 + is_named)))
    lesion = only(tables.lesions)
    assert (lesion["kind"], lesion["caveat"], len(tables.vessels["vessel"])) == (
        "stenosis",
        "",
        1 + len(sites),
    )
    assert (lesion["percent"], lesion["width_percent"], lesion["area_percent"]) == pytest.approx(
        (60, 60, 84), abs=5
    )
    assert (lesion["at"], lesion["z"], lesion["length"]) == pytest.approx((65, 70.4, 17.6), abs=2)
    assert lesion["reference_diameter"] == pytest.approx(12, rel=0.02)
    assert np.nanmax(tables.branches["stenosis_percent"]) == lesion["percent"]
    profile = tables.profile(lesion["vessel"])
    assert (np.diff(profile["vessel_distance"]) > 0).all()
    assert profile["equivalent_diameter"][profile["vessel_distance"] == lesion["at"]] == [lesion["diameter"]]
    assert main_vessel(tables)["narrowest_diameter"] == lesion["diameter"]


def test_a_slit_is_tighter_by_its_width_than_by_its_area():
    lesion = only(measure((np.hypot(X, Y / (1 - 0.7 * bump(0, 20))) < 8) & trunk(9)).lesions)
    assert (lesion["width_percent"], lesion["area_percent"], lesion["percent"]) == pytest.approx(
        (70, 70, 45), abs=4
    )


@pytest.mark.parametrize("at", [0, 8])
def test_an_aneurysm_keeps_its_width_and_volume_when_an_artery_leaves_it(at):
    radius = 6 + 9 * bump(0, 30)
    tables = measure(trunk(radius) | side(at, 2))
    lesion = only(tables.lesions)
    assert (lesion["shape"], lesion["caveat"]) == ("fusiform", "")
    assert (lesion["diameter"], lesion["reference_diameter"]) == pytest.approx((30, 12), rel=0.03)
    assert lesion["volume"] == pytest.approx((np.pi * radius[radius > 6.6] ** 2).sum(), rel=0.03)
    assert tables.classes["widest_diameter"] == pytest.approx([30], rel=0.02)


@pytest.mark.parametrize("with_branch", [False, True])
def test_a_sac_has_its_neck_and_is_no_vessel(with_branch):
    tables = measure(trunk() | ((X - 13) ** 2 + Y**2 + Z**2 < 9**2) | (side(0, 2) & with_branch))
    lesion = only(tables.lesions)
    assert (lesion["shape"], lesion["caveat"], len(tables.vessels["vessel"])) == (
        "saccular",
        "",
        1 + with_branch,
    )
    assert (lesion["diameter"], lesion["sac_diameter"]) == pytest.approx((6 + 13 + 9, 18), rel=0.04)
    assert 0 <= lesion["neck"] - 2 * (9**2 - 7**2) ** 0.5 < 3  # It is cut a voxel clear of the parent's wall.
    assert lesion["volume"] == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.1)
    assert main_vessel(tables)["length"] == pytest.approx(130, rel=0.02)


def test_a_sac_on_top_of_a_fork_is_found():
    arms = [
        Tube.through([(0, 0, 0), end], radius)
        for end, radius in (((0, 0, -60), 5), ((50, 0, 15), 4), ((-50, 0, 15), 4))
    ]
    sac = Tube.through([(0, 0, 10), (0, 0, 10.1)], 8)
    lesion = only(measure(Phantom.around([*arms, sac], (1, 1, 1)).labels).lesions)
    assert (lesion["shape"], lesion["sac_diameter"]) == ("saccular", pytest.approx(16, rel=0.08))


def test_the_lumen_between_two_aneurysms_is_no_stenosis():
    lesions = measure(trunk(5 + 6 * bump(-24, 20) + 6 * bump(24, 20))).lesions
    assert lesions["kind"].tolist() == ["aneurysm"] * 2
    assert lesions["reference_diameter"] == pytest.approx([10, 10], rel=0.04)


def test_the_step_down_at_a_fork_is_no_lesion_and_sets_the_reference_beyond_it():
    radius = np.where(Z < -15, 8.0, 5.5)
    assert not len(measure(trunk(radius) | side(-15, 5, 50)).lesions["kind"])
    lesion = only(measure(trunk(radius * (1 - 0.5 * bump(25, 10))) | side(-15, 5, 50)).lesions)
    assert (lesion["reference_diameter"], lesion["percent"]) == pytest.approx((11, 50), rel=0.07)


def test_an_oval_vessel_is_no_aneurysm_and_a_fading_tip_no_stenosis():
    assert not len(measure((np.hypot(X / 2, Y) < 5) & trunk(11)).lesions["kind"])
    tables = measure(trunk(6 * np.clip((66 - Z) / 25, 0, 1)))
    assert not len(tables.lesions["kind"])
    assert tables.branches["stenosis_percent"] < 15


@pytest.mark.parametrize("sides", [False, side(-17, 3, 60)], ids=["stump", "flush"])
def test_a_gap_between_pieces_in_line_is_an_occlusion_of_one_vessel(sides):
    tables = measure((trunk() & (abs(Z) > 12)) | sides)
    lesion = only(tables.lesions)
    assert (lesion["kind"], lesion["percent"], lesion["caveat"]) == ("occlusion", 100, "")
    assert (lesion["length"], lesion["z"]) == pytest.approx((24, 70.4), abs=2)
    assert main_vessel(tables)["length"] == pytest.approx(130, rel=0.03)


def test_pieces_out_of_line_or_of_two_classes_are_no_occlusion():
    beside = (np.hypot(X - 30, Y) < 6) & (Z > 8) & (Z < 65)
    for labels in ((trunk() & (Z < -8)) | beside, trunk() * (abs(Z) > 8) * np.where(Z > 0, 2, 1)):
        tables = measure(labels)
        assert (len(tables.lesions["kind"]), len(tables.vessels["vessel"])) == (0, 2)


@pytest.mark.parametrize("classes", [None, "1"])
def test_a_vein_that_crosses_an_artery_in_2d_does_not_close_it(classes):
    labels = np.zeros((90, 140), np.uint8)
    labels[40:49, 4:136], labels[4:86, 65:76] = 1, 2
    tables = measure(labels, classes=classes)
    assert not len(tables.lesions["kind"]) and not len(tables.junctions["class"])
    assert tables.vessels["length"][tables.vessels["class"] == 1] == pytest.approx([132], abs=3)


def test_a_vessel_that_leaves_the_scan_and_returns_is_not_closed():
    along = np.linspace(-60, 60, 40)
    arch = Phantom.around([Tube.through(np.column_stack([along, 0 * along, along**2 / 200]), 3)], (1, 1, 1))
    assert "occlusion" not in measure(arch.labels[..., 9:]).lesions["kind"]


def test_what_the_voxels_cannot_support_has_a_caveat():
    thin = only(measure(trunk(2.5 * (1 - 0.6 * bump(0, 8)))).lesions)
    assert thin["caveat"] == "below the resolution"
    cut = measure(trunk(6 * (1 - 0.6 * bump(0, 10)))[..., :82])
    assert (only(cut.lesions)["caveat"], only(cut.lesions)["percent"]) == (
        "at the scan's edge",
        pytest.approx(60, abs=5),
    )
    assert "at the scan's edge" in only(cut.vessels)["caveat"]
    ball = only(measure(X**2 + Y**2 + (Z / 1.5) ** 2 < 64).branches)
    assert np.isnan(ball["stenosis_percent"]) and "no healthy reference" in ball["caveat"]


def test_a_guessed_root_is_a_caveat_until_one_is_given():
    assert only(measure(trunk()).vessels)["caveat"] == "guessed root"
    tables = measure(trunk(6 + Z / 65), root=(16, 16, 8))
    assert (only(tables.vessels)["caveat"], only(tables.vessels)["taper"]) == (
        "",
        pytest.approx(-2 / 65, rel=0.1),
    )


@pytest.mark.parametrize("classes", [None, "trunk=1+2,rest", "3"])
def test_a_vessels_length_does_not_depend_on_the_other_classes(classes):
    vessels = measure(np.where(trunk(10), np.where(X < 2, 1, 2), 3 * side(0, 3)), classes=classes).vessels
    assert vessels["length"][vessels["class"] == 3] == pytest.approx([27], abs=1.5)


def test_a_junction_has_its_branches_their_diameters_and_its_angle():
    labels = trunk(np.where(Z < 0, 7.0, 6.0)) | side(0, 4, 50)
    tables = measure(labels, root=(16, 16, 8))
    junction = only(tables.junctions)
    assert [junction[f"{arm}_diameter"] for arm in ("parent", "daughter_1", "daughter_2")] == pytest.approx(
        [14, 12, 8], rel=0.04
    )
    assert (junction["kind"], junction["parent"], junction["angle"]) == ("fork", 1, pytest.approx(50, abs=5))
    assert tables.branches["vessel"][
        [0, junction["daughter_1"] - 1, junction["daughter_2"] - 1]
    ].tolist() == [1, 1, 2]
    assert tables.vessels["parent"].tolist() == [0, 1]
    assert (vessel_numbers(skeletonize(labels, root=(16, 16, 8))) == tables.branches["vessel"]).all()


@pytest.mark.parametrize(("flap", "names"), [(0, {}), (2, {1: "False lumen", 2: "true_lumen"})])
def test_a_dissection_has_its_true_false_and_whole_lumen(flap, names):
    is_split = abs(Z) < 40
    labels = trunk(14) * np.where(is_split & (X > -4), 1, 2) * ~(is_split & (abs(X + 4) < flap / 2))
    tables = measure(Volume(Foreground.from_array(labels), Grid.from_spacing(labels.shape, (1, 1, 1)), names))
    levels, (false, true) = tables.dissections, ((labels[..., 70] == value).sum() for value in (1, 2))
    middle = abs(levels["z"] - 70) < 20
    assert (
        set(levels["class"]) == {2}
        and middle.sum() > 20
        and levels["whole_area"].max() < 1.05 * np.pi * 14**2
    )
    for title, area in (("true_area", true), ("false_area", false), ("whole_area", true + false)):
        assert levels[title][middle] == pytest.approx(area, rel=0.05)
    assert levels["false_area"].min() > false / 2
    assert all("dissection" in caveat for caveat in tables.lesions["caveat"])


def test_two_round_vessels_that_touch_are_no_dissection():
    assert not len(
        measure(np.where(trunk(8), 1, 2 * (np.hypot(X - 15, Y) < 8) * (abs(Z) < 60))).dissections["class"]
    )


def test_the_real_dissection_runs_down_the_descending_aorta(real_data):
    volume = read_labels(real_data / "aorta" / "labels.nii.gz")
    levels, whole = measure(volume).dissections, measure(volume, classes="1+2").profiles
    assert set(levels["class"]) == {1}
    for z in (580, 655):
        at, there = abs(levels["z"] - z).argmin(), abs(whole["z"] - z).argmin()
        assert levels["whole_area"][at] == pytest.approx(whole["area"][there], rel=0.08)
        assert levels["true_area"][at] < levels["false_area"][at] / 2


def test_the_stump_of_a_thicker_class_is_no_sure_aneurysm_of_the_thin_ones_that_leave_it():
    stump = X**2 + Y**2 + (1.5 * Z) ** 2 < 11**2
    labels = np.where(stump, 1, trunk(5) * np.where(Z > 0, 2, 3))
    assert "may be the widening at a fork" in only(measure(labels).lesions)["caveat"]
    assert only(measure(labels > 0).lesions)["caveat"] == ""
