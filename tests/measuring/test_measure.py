"""`measure` on shapes whose sizes are known from geometry."""

import numpy as np
import pytest
from scipy import ndimage

from tubule import InputError, read_labels
from tubule.foreground import Foreground
from tubule.measuring import measure
from tubule.phantoms import Phantom, Tube, tapering_tree
from tubule.phantoms.ovals import oblique_tube
from tubule.volume import Grid, Volume

SLANT = np.array([0.36, 0.48, 0.8])


def measured(tubes, spacing=(0.5, 0.5, 0.8), **options):
    return measure(Phantom.around(tubes, spacing).labels, spacing=spacing, **options)


def clear(tables, title):
    return tables.profiles[title][tables.profiles["mark"] == ""]


def extruded(section, length=40):
    return np.pad(np.repeat(section[..., None], length, axis=2), 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ratio", [1, 1.8])
@pytest.mark.parametrize(
    ("spacing", "least"), [((1, 1, 1), 3), ((0.7, 0.7, 1.25), 3.75), ((1.5, 0.6, 0.8), 4.5)]
)
def test_oblique_tubes_have_their_area_and_diameters(spacing, least, ratio, seed):
    tables = measure(oblique_tube(least, ratio * least, spacing, seed), spacing=spacing)
    assert tables.branches["area"] == pytest.approx([np.pi * ratio * least**2], rel=0.02)
    assert clear(tables, "min_diameter") == pytest.approx(2 * least, rel=0.05)
    assert clear(tables, "max_diameter") == pytest.approx(2 * ratio * least, rel=0.05)
    assert clear(tables, "equivalent_diameter") == pytest.approx(2 * least * ratio**0.5, rel=0.03)
    assert tables.branches["stenosis_percent"] < 3
    assert tables.branches["mean_curvature"] < 0.01


def test_a_crescent_has_its_own_area_and_not_that_of_the_lumen_that_it_wraps():
    x, y = np.indices((41, 41)) - 20.2
    labels = extruded(np.where(np.hypot(x - 6, y) < 11, 1, 2) * (np.hypot(x, y) < 18), 110)
    tables = measure(labels)
    for value in (1, 2):
        areas = clear(tables, "area")[clear(tables, "class") == value]
        assert np.median(areas) == pytest.approx((labels[..., 50] == value).sum(), rel=0.02)
    assert np.median(clear(tables, "max_diameter")[clear(tables, "class") == 2]) == pytest.approx(
        36, rel=0.03
    )
    whole = measure(labels, classes="aorta=1+2")
    assert whole.classes["name"].tolist() == ["aorta"]
    assert whole.branches["equivalent_diameter"] == pytest.approx([36], rel=0.01)


def test_a_lumen_that_encloses_another_does_not_count_it():
    x, y = np.indices((41, 41)) - 20.2
    labels = extruded(np.where(np.hypot(x - 7, y - 2) < 6, 1, 2) * (np.hypot(x, y) < 18), 110)
    tables = measure(labels)
    areas = clear(tables, "area")[clear(tables, "class") == 2]
    assert np.median(areas) == pytest.approx((labels[..., 50] == 2).sum(), rel=0.02)


def test_a_bubble_is_no_stenosis():
    labels = extruded(np.hypot(*(np.indices((23, 23)) - 11.0)) < 10, 80)
    labels[12:15, 12:15, 40:43] = False
    assert measure(labels).branches["stenosis_percent"] < 1
    flat = np.pad(np.ones((11, 80), bool), 2)
    flat[7, 40] = flat[9, 20:22] = False
    assert clear(measure(flat), "width") == pytest.approx(11, abs=0.1)


def test_a_single_file_of_voxels_has_the_area_that_its_volume_gives():
    labels = np.zeros((30, 30, 30), bool)
    labels[(np.arange(2, 28),) * 3] = True
    assert measure(labels).branches["area"] == pytest.approx([3**-0.5])


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5])
def test_in_2d_a_section_is_a_width(width):
    tables = measure(np.pad(np.ones((width, 40), bool), 3), spacing=(0.5, 2))
    assert clear(tables, "width") == pytest.approx(width / 2, abs=0.01)
    assert np.isnan(tables.profiles["area"]).all()
    assert tables.classes["volume"] == pytest.approx([width * 40])


def test_an_oblique_2d_vessel_has_its_width():
    tables = measured([Tube.through([(0, 0), (40, 25)], 2.2)], (0.4, 0.7))
    assert clear(tables, "width") == pytest.approx(4.4, rel=0.04)


def test_a_stenosis_is_found_on_a_tapering_vessel_and_taper_alone_is_none():
    along = np.linspace(0, 80, 161)
    taper = 4 - along / 40
    lesion = 1 - 0.4 * np.exp(-0.5 * ((along - 25) / 2.5) ** 2)
    healthy, ill = (
        measured([Tube.through([(0, 0, 0), 80 * SLANT], radii)]) for radii in (taper, taper * lesion)
    )
    assert healthy.branches["stenosis_percent"] < 3
    row = {title: column.item() for title, column in ill.branches.items()}
    assert row["stenosis_percent"] == pytest.approx(40, abs=2.5)
    assert row["stenosis_at"] == pytest.approx(25, abs=2)
    assert row["reference_diameter"] == pytest.approx(6.75, rel=0.03)
    assert row["widest_diameter"] == pytest.approx(7.8, rel=0.03)
    assert row["widest_at"] < 8


def test_an_arc_has_its_curvature():
    angles = np.linspace(0, 3, 60)
    arc = 15 * (np.outer(np.cos(angles), SLANT) + np.outer(np.sin(angles), [0.8, -0.6, 0]))
    assert measured([Tube.through(arc, 2)]).branches["mean_curvature"] == pytest.approx([1 / 15], rel=0.03)


def test_a_slanted_border_between_two_classes_is_no_stenosis():
    labels = extruded(np.hypot(*(np.indices((15, 15)) - 7.0)) < 6, 80).astype(np.uint8)
    i, _, k = np.indices(labels.shape)
    tables = measure(labels * (1 + (i + k > 50)))
    assert tables.branches["class"].tolist() in ([1, 2], [2, 1])
    assert clear(tables, "area") == pytest.approx(labels[..., 40].sum(), rel=0.02)


@pytest.mark.parametrize("classes", [(1, 1), (1, 2)])
@pytest.mark.parametrize("degrees", [30, 60, 90])
def test_a_side_branch_has_its_angle_and_volume_and_its_mouth_stays_out_of_the_summaries(degrees, classes):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    side = Tube.through(
        [30 * SLANT, 30 * SLANT + 40 * (cosine * SLANT + sine * np.array([0.8, -0.6, 0]))], 2, classes[1]
    )
    phantom = Phantom.around(
        [Tube.through([(0, 0, 0), 70 * SLANT], 5, classes[0]), side], (0.5, 0.5, 0.8), overlap="first"
    )
    tables = measure(phantom.labels, spacing=phantom.spacing, root=phantom.tubes[0].points[0], ras=True)
    branches = tables.branches
    thin = branches["equivalent_diameter"] < 7
    assert (branches["parent"].tolist(), branches["strahler_order"].tolist(), thin.sum()) == (
        [0, 1, 1],
        [2, 1, 1],
        1,
    )
    assert branches["angle_to_parent"][1:] == pytest.approx(np.where(thin, degrees, 0)[1:], abs=7)
    for title in ("narrowest_diameter", "widest_diameter"):
        assert branches[title] == pytest.approx(np.where(thin, 4, 10), rel=0.05)
    assert branches["volume"][thin] == pytest.approx(np.pi * 4 * (40 + 4 / 3 - 5 / sine), rel=0.1)
    assert set(tables.profiles["mark"]) == {"", "end", "junction"}


def test_a_vessel_that_leaves_the_array_at_a_slant_has_no_stenosis_there():
    labels = Phantom.around([Tube.through([(0, 0, 0), (0, 70, 25)], 4)], (1, 1, 1)).labels[..., 12:]
    assert measure(labels).branches["narrowest_diameter"] == pytest.approx([8], rel=0.04)


def test_the_tables_of_a_tree_add_up():
    phantom = Phantom.around(tapering_tree(1, generations=4), (0.8, 0.8, 0.8))
    tables = measure(phantom.labels, spacing=phantom.spacing)
    assert tables.generations["branches"].tolist() == [1, 2, 4, 8]
    assert (tables.branches["strahler_order"] + tables.branches["generation"] == 4).all()
    for table in (tables.classes, tables.generations, tables.branches):
        assert table["volume"].sum() == pytest.approx(np.count_nonzero(phantom.labels) * 0.8**3)
        assert table["length"].sum() == pytest.approx(sum(tube.length for tube in phantom.tubes), rel=0.03)
    counts = [tables.classes[title].item() for title in ("tips", "junctions", "pieces")]
    assert counts == [9, 7, 1]


def test_a_tilted_gantry_changes_no_size():
    affine = np.diag([0.6, 0.6, 1, 1])
    affine[1, 2] = 0.5
    x, y, z = np.tensordot(affine[:3, :3], np.indices((30, 70, 60)), 1)
    mask = np.sqrt((x - 9) ** 2 + (y - 35) ** 2 + np.maximum(abs(z - 30) - 20, 0) ** 2) < 4
    tables = measure(Volume(Foreground.from_array(mask), Grid(mask.shape, affine)))
    assert tables.branches["area"] == pytest.approx([16 * np.pi], rel=0.02)
    assert tables.branches["length"] == pytest.approx(
        abs(tables.branches["end_z"] - tables.branches["start_z"]), rel=0.01
    )
    assert abs(clear(tables, "normal_z")) == pytest.approx(1, abs=0.01)


def test_microscopy_gives_the_same_tables_in_thousandths():
    mask = oblique_tube(3, 4, (1, 1, 1), 0)
    large, small = measure(mask).branches, measure(mask, spacing=(1e-3,) * 3).branches
    for title, power in (
        ("length", 1),
        ("area", 2),
        ("volume", 3),
        ("max_diameter", 1),
        ("stenosis_percent", 0),
    ):
        assert small[title] == pytest.approx(large[title] * 1e-3**power, rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_map_gives_whole_tables(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 24, 2 + seed % 2)
    noise = ndimage.gaussian_filter(rng.random((2, *shape)), (0, *[seed % 3] * len(shape)))
    labels = (noise[0] > np.quantile(noise[0], rng.random())) * (1 + (noise[1] > 0.5))
    tables = measure(labels, spacing=rng.uniform(0.3, 2, len(shape)), method=("mpc", "lee")[seed % 4 == 3])
    assert tables.classes["class"].tolist() == np.unique(labels[labels > 0]).tolist()
    assert (tables.branches["parent"] < tables.branches["branch"]).all()
    assert set(tables.profiles["branch"]) == set(tables.branches["branch"])
    least, equivalent, greatest = (clear(tables, f"{kind}_diameter") for kind in ("min", "equivalent", "max"))
    assert ((least > 0) & (least <= equivalent) & (equivalent <= greatest)).all()


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 4)])
def test_an_empty_map_and_a_lone_voxel_have_no_branch(shape):
    labels = np.zeros(shape, np.uint8)
    assert len(measure(labels).classes["class"]) == 0
    labels.flat[5] = 7
    tables = measure(labels)
    assert (tables.classes["volume"].tolist(), len(tables.branches["branch"])) == ([1], 0)


def test_a_path_must_be_two_points():
    with pytest.raises(InputError, match="two points"):
        measure(np.ones((3, 9)), path=(1, 1, 1))


def test_lengths_and_radii_agree_with_vmtk(real_data):
    table = np.loadtxt(real_data / "vmtk" / "centerline.csv", delimiter=",", skiprows=1)
    volume = read_labels(real_data / "vmtk" / "mask.nii.gz")
    for line in (0, 1):
        points, radii = table[table[:, 0] == line][15:-15, 1:4], table[table[:, 0] == line][15:-15, 4]
        along = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
        tables = measure(volume, path=points[[0, -1]], ras=True)
        assert tables.classes["length"] == pytest.approx([along[-1]], rel=0.03)
        theirs = np.interp(tables.profiles["root_distance"], along, radii)
        assert np.abs(tables.profiles["inscribed_diameter"] / 2 - theirs).mean() < 0.4


def test_the_true_lumen_is_far_longer_than_the_ball_in_it(real_data):
    tables = measure(read_labels(real_data / "aorta" / "labels.nii.gz"))
    descending = (clear(tables, "class") == 1) & (np.abs(clear(tables, "z") - 655) < 5)
    assert np.median(clear(tables, "max_diameter")[descending]) == pytest.approx(19.7, abs=1)
    assert np.median(clear(tables, "inscribed_diameter")[descending]) < 9
