"""Where trees start, and which vessels are joined."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from tubule import InputError, read_labels, skeletonize
from tubule.cli.skeleton import command
from tubule.phantoms import Phantom, Tube
from tubule.skeleton.parting import Kind, kind_of


def traced(tubes, spacing=(0.5, 0.5, 0.6), names=None, **options):
    """Return the skeleton, and the first and last point of each tube in its mm."""
    phantom = Phantom.around(tubes, spacing)
    skeleton = replace(skeletonize(phantom.labels, spacing=phantom.spacing, **options), names=names or {})
    return skeleton, [tube.points[[0, -1]] for tube in phantom.tubes]


def roots_at(skeleton, *points, within=3.0):
    places = skeleton.voxels[skeleton.roots] * skeleton.grid.spacing
    gaps = np.linalg.norm(places[:, None] - np.array(points), axis=2)
    return len(places) == len(points) and (gaps.min(axis=0) < within).all()


def comb(start, end, radii, label, count=4, side=(1, 0, 0)):
    """A trunk whose thin side branches lean towards its end."""
    start, end = np.array(start, float), np.array(end, float)
    along = (end - start) / np.linalg.norm(end - start)
    origins = start + np.linspace(0.2, 0.8, count)[:, None] * (end - start)
    twigs = [Tube.through([at, at + 9 * along + 9 * np.array(side)], 0.8, label) for at in origins]
    return [Tube.through([start, end], radii, label), *twigs]


@pytest.mark.parametrize("way", [1, -1])
def test_fork_angles_settle_a_trunk_that_does_not_taper(way):
    skeleton, ends = traced(comb((0, 0, 0), (0, 0, 70 * way), (1.9, 2.0), 1))
    assert roots_at(skeleton, ends[0][0])
    assert not skeleton.guessed_roots.any()


@pytest.mark.parametrize(("radii", "guessed"), [((2, 2), True), ((3, 1.5), False)])
def test_only_taper_settles_a_plain_tube(radii, guessed):
    skeleton, _ = traced([Tube.through([(0, 0, 0), (9, 5, 60)], radii)])
    assert skeleton.guessed_roots.tolist() == [guessed]
    assert [branch.root_is_guessed for branch in skeleton.branches()] == [guessed]


@pytest.mark.parametrize("lesion", [0.7, 7.0])
def test_a_lesion_at_a_side_branch_neither_moves_the_root_nor_adds_one(lesion):
    trunk = Tube.through([(0, 0, 0), (0, 0, 80)], (3, 3, 2.9, 2.8, lesion, 2.6, 2.5, 2.4, 2.3))
    skeleton, ends = traced([trunk, Tube.through([(0, 0, 40), (24, 0, 48)], 1.2)])
    assert roots_at(skeleton, ends[0][0])


def test_an_aneurysm_of_the_arch_does_not_take_the_root():
    angles = np.linspace(0, np.pi, 20)
    axis = [
        (-35, 0, -50),
        *np.column_stack([-35 * np.cos(angles), 0 * angles, 35 * np.sin(angles)]),
        (35, 0, -160),
    ]
    aorta = Tube.through(axis, (16, 16, 15, 24, 14, 13, 12, 12, 11, 11))
    skeleton, ends = traced([aorta, Tube.through([(0, 0, 35), (0, 0, 100)], 5)], (1.5, 1.5, 1.5))
    assert roots_at(skeleton, ends[0][0], within=6)


def test_an_ostium_that_leads_on_into_a_thin_branch_is_the_root():
    tubes = [*comb((0, 0, 0), (0, 0, 70), (2.4, 1.5), 1), Tube.through([(0, 0, 0), (-25, 0, 14)], 0.8)]
    skeleton, ends = traced(tubes)
    assert roots_at(skeleton, ends[0][0], within=4)


def circle():
    """Two carotids (1, 2), each with an M1 (3, 4) and an A1 (5, 6), and a thin link (7) between those."""
    tubes = [Tube.through([(-5, 0, 38), (5, 0, 38)], 0.7, 7)]
    for number, x in ((1, -1), (2, 1)):
        tubes += [
            Tube.through([(20 * x, 0, 0), (20 * x, 0, 30)], (2.4, 2.1), number),
            Tube.through([(20 * x, 0, 30), (40 * x, 0, 38)], 1.5, number + 2),
            Tube.through([(20 * x, 0, 30), (5 * x, 0, 38), (5 * x, 0, 60)], 1.1, number + 4),
        ]
    return tubes


def test_two_trees_with_a_thin_link_have_a_root_each_and_like_generations():
    skeleton, ends = traced(circle())
    assert roots_at(skeleton, ends[1][0], ends[4][0])
    branches = {branch.label: branch for branch in skeleton.branches()}
    assert branches[3].generation == branches[4].generation == 1
    assert skeleton.labels[skeleton.roots[[branches[3].root, branches[4].root]]].tolist() == [1, 2]
    assert len(skeleton.junctions) == 4
    beyond = skeleton.beyond(branches[1].rows[5])
    assert {1, 3, 5} <= set(skeleton.labels[beyond].tolist()) <= {1, 3, 5, 7}


def test_chosen_roots_replace_all_others_and_may_be_classes():
    skeleton, ends = traced(circle(), names={1: "R-ICA", 2: "L-ICA", 3: "R-M1", 9: "absent"})
    assert roots_at(skeleton.rooted_in("r ica"), ends[1][0])
    assert roots_at(skeleton.rooted_in("R-ICA").rooted_at(ends[5][1], ras=True), ends[1][0], ends[5][1])
    assert skeleton.labels[skeleton.rooted_in(7).roots].tolist() == [7]
    assert roots_at(skeleton.rooted_in("absent"), ends[1][0], ends[4][0])
    assert not skeleton.rooted_in("1,2").guessed_roots.any()
    with pytest.raises(InputError, match="no class is named 'R-IKA'"):
        skeleton.rooted_in("R-IKA")


def test_a_class_settles_which_end_of_an_even_tube_is_the_root():
    skeleton, (ends,) = traced([Tube.through([(0, 0, 0), (9, 5, 60)], 2, (1, 2))])
    for value, end in zip((1, 2), ends, strict=True):
        assert roots_at(skeleton.rooted_in(value), end)
        assert not skeleton.rooted_in(value).guessed_roots.any()


def test_the_command_takes_several_roots_as_points_and_classes(tmp_path):
    phantom = Phantom.around(circle(), (0.6, 0.6, 0.6))
    np.save(tmp_path / "case.npy", phantom.labels)
    point = ",".join(f"{index:.0f}" for index in phantom.tubes[5].points[-1] / 0.6)
    words = [tmp_path / "case.npy", "-o", tmp_path / "b.csv", "--root", "1", "--root", point]
    assert CliRunner().invoke(command, list(map(str, words))).exit_code == 0
    table = np.genfromtxt(tmp_path / "b.csv", delimiter=",", names=True)
    assert sorted(table["class"][np.isnan(table["parent"])]) == [1, 4]


def test_the_twin_of_a_feeding_artery_feeds_too():
    tubes = [
        Tube.through([(-14, 0, -30), (0, 0, 0)], 1.7, 1),
        Tube.through([(14, 0, -30), (0, 0, 0)], 1.4, 2),
        *comb((0, 0, 0), (0, 0, 60), 1.7, 3),
    ]
    skeleton, ends = traced(tubes, names={1: "L-VA", 2: "R-VA", 3: "BA"})
    assert roots_at(skeleton, ends[0][0], ends[1][0])
    assert len(skeleton.junctions) == 5


@pytest.mark.parametrize(("count", "names"), [(4, {}), (0, {1: "hepatic artery", 2: "portal_vein"})])
def test_an_artery_that_ends_on_a_vein_is_no_branch_of_it(count, names):
    vein = comb((-35, 0, 60), (35, 0, 60), (4, 3), 2, count, side=(0, 0, 1))
    skeleton, ends = traced([*comb((0, 0, 0), (0, 0, 60), 1.5, 1, count, side=(0, 1, 0)), *vein], names=names)
    branches = skeleton.branches()
    assert skeleton.topology.components.max() == 0
    assert sorted(skeleton.labels[skeleton.roots]) == [1, 2]
    assert len(skeleton.junctions) == 2 * count and len(branches) == 2 + 4 * count
    assert all(branch.parent is None or branches[branch.parent].label == branch.label for branch in branches)
    assert not count or roots_at(skeleton, ends[0][0], ends[count + 1][0], within=4)


@pytest.mark.parametrize("degrees", [30, 50, 90, 140])
@pytest.mark.parametrize("marked", [False, True])
def test_a_crossing_of_two_classes_in_2d_is_no_fork(degrees, marked):
    y, x = np.mgrid[-60:61, -60:61]
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    one, other = (np.abs(away) < width for away, width in ((y, 3.2), (across, 2.2)))
    labels = np.select([one & other & marked, one, other], [3, 1, 2]) * (np.hypot(x, y) < 55)
    skeleton = skeletonize(labels)
    assert (len(skeleton.junctions), len(skeleton.tips), len(skeleton.roots)) == (0, 4, 2)
    assert {branch.generation for branch in skeleton.branches()} == {0}
    assert sum(branch.length for branch in skeleton.branches()) == pytest.approx(210, rel=0.03)


def test_two_side_branches_that_face_each_other_are_no_crossing():
    twigs = [Tube.through([(0, 30), (x, 50)], 1, 2) for x in (-20, 20)]
    skeleton, _ = traced([Tube.through([(0, 0), (0, 70)], 2, 1), *twigs], (0.5, 0.5))
    assert len(skeleton.roots) == 1 and len(skeleton.junctions) >= 1


@pytest.mark.parametrize("seed", range(24))
def test_every_row_of_any_map_leads_back_to_a_root(seed):
    rng = np.random.default_rng(seed)
    shape = (40, 40) if seed % 2 else (12, 14, 16)
    labels = rng.integers(1, 4, shape) * (rng.random(shape) < rng.uniform(0.02, 0.6))
    names = {1: "artery", 2: "vein"} if seed % 3 else {}
    whole = replace(skeletonize(labels, method="lee" if seed % 4 == 0 else "mpc"), names=names)
    for skeleton in (whole, whole.rooted_in(2), whole.rooted_at(whole.voxels[seed % len(whole.voxels)])):
        assert sorted(skeleton.roots) == np.flatnonzero(skeleton.parents < 0).tolist()
        assert (sum(skeleton.beyond(root) for root in skeleton.roots) == 1).all()
        for number, branch in enumerate(skeleton.branches()):
            assert branch.parent is None or branch.parent < number


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (Kind.ARTERY, ["R-ICA", "L-P1P2", "Acom", "aorta_true_lumen", "Pulmonary Artery"]),
        (Kind.VEIN, ["inferior_vena_cava", "IVC", "SSS", "R-BVR", "coronary sinus", "Veins"]),
        (Kind.UNKNOWN, ["", "trachea", "Zone 4", "sinus of Valsalva", "LAD", "AORTIC SINUS"]),
    ],
)
def test_names_tell_arteries_from_veins(kind, names):
    assert [kind_of(name) for name in names] == [kind] * len(names)


@pytest.mark.parametrize("case", range(1, 7))
def test_real_coronary_trees_start_near_the_aorta_at_the_top(real_data, case):
    skeleton = skeletonize(read_labels(real_data / "coronary_3d" / f"case_{case}.nii.gz"))
    branches, heights = skeleton.branches(), skeleton.points[:, 2]
    lengths = np.bincount([branch.root for branch in branches], [branch.length for branch in branches])
    roots = skeleton.roots[: len(lengths)][lengths > 150]
    ostia = roots[skeleton.labels[roots] == 1]
    assert len(ostia) == 2 and (heights.max() - heights[ostia] < 30).all()
