from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from tubule import Atlas, InputError, evaluate, read_labels, refine
from tubule.geometry import Reorientation
from tubule.phantoms import Phantom, ring
from tubule.probabilities import Probabilities

GAP = np.s_[:, :, 70:73]


def dice(truth, found):
    return evaluate(truth, found, metrics="dice", warn=False).summary["dice"]


def believing(labels, faint=None, chance=0.0):
    channels = (labels == np.arange(8)[:, None, None, None]).astype(np.float32)
    if faint is not None:
        channels[0][faint], channels[3][faint] = 1 - chance, chance
    return channels


def test_a_bare_mask_is_named_from_nothing(atlas, unseen, placed):
    named = refine(placed((unseen > 0) * 255, {}), atlas)
    assert dice(unseen, named.array) > 0.8
    assert not named.array[unseen == 0].any()
    assert named.names[4] == "left branch"
    assert {change.kind for change in named.changes} == {"unnamed"}
    assert set(named.confidence) == set(range(1, 8))


@pytest.mark.parametrize("case", [6, 7, 8])
def test_true_labels_pass(atlas, anatomies, placed, case):
    assert dice(anatomies[case], refine(placed(anatomies[case]), atlas).array) > 0.995


def test_a_misnamed_stretch_is_renamed_and_listed(atlas, unseen, placed):
    spoilt, stretch = unseen.copy(), (unseen == 3) & (np.indices(unseen.shape)[2] // 4 == 19)
    spoilt[stretch] = 7
    given = placed(spoilt)
    refined = refine(given, atlas)
    assert np.array_equal(refined.array, unseen)
    assert np.array_equal(given.array, spoilt)
    (change,) = refined.changes
    assert (change.kind, change.label, change.other_label, change.voxels) == (
        "wrong_class",
        3,
        7,
        stretch.sum(),
    )
    assert stretch[change.voxel] and change.position == change.voxel
    assert change.length == pytest.approx(4, abs=1.5)


def test_swapped_sides_are_put_right(atlas, unseen, placed):
    swapped = np.array([0, 1, 2, 3, 5, 4, 6, 7])[unseen]
    assert dice(unseen, refine(placed(swapped), atlas).array) > 0.85 > dice(unseen, swapped)


def test_a_false_piece_is_removed(atlas, unseen, placed):
    spoilt = unseen.copy()
    spoilt[3:5, 3:5, 60:66] = 2
    refined = refine(placed(spoilt), atlas)
    assert np.array_equal(refined.array, unseen)
    assert [(change.kind, change.label, change.volume) for change in refined.changes] == [
        ("false_branch", 2, 24)
    ]


@pytest.mark.parametrize("chance", [None, 0.0, 0.08])
def test_an_occlusion_stays(atlas, unseen, placed, chance):
    gap = np.zeros(unseen.shape, bool)
    gap[GAP] = unseen[GAP] == 3
    unseen[gap] = 0
    refined = refine(
        placed(unseen), atlas, probabilities=None if chance is None else believing(unseen, gap, chance)
    )
    assert np.array_equal(refined.array, unseen)


def test_a_gap_closes_where_the_probabilities_support_it(atlas, unseen, placed):
    gap = np.zeros(unseen.shape, bool)
    gap[GAP] = unseen[GAP] == 3
    unseen[gap] = 0
    refined = refine(placed(unseen), atlas, probabilities=believing(unseen, gap, 0.4))
    assert ndimage.label(refined.array == 3, np.ones((3, 3, 3)))[1] == 1
    assert gap[refined.array != unseen].all()
    assert [(change.kind, change.label) for change in refined.changes] == [("break", 3)]


def test_a_vessel_that_the_patient_lacks_stays_absent(atlas, unseen, placed):
    unseen[unseen == 6] = 0
    assert np.array_equal(refine(placed(unseen), atlas).array, unseen)


@pytest.mark.parametrize("turn", [Reorientation((2, 0, 1), (0,)), Reorientation((0, 1, 2), (0, 2))])
def test_storage_order_changes_neither_names_nor_places(atlas, unseen, placed, turn):
    mask = placed(unseen > 0, {})
    named, turned = refine(mask, atlas), refine(turn.apply(mask), atlas)
    assert np.array_equal(turn.apply(named.array), turned.array)
    for one, other in zip(named.changes, turned.changes, strict=True):
        assert one.position == pytest.approx(other.position) == tuple(turned.grid.to_world(other.voxel))
        assert turned.array[other.voxel] == other.label


def test_another_spacing_gives_the_same_names(atlas, unseen, placed):
    fine = unseen.repeat(2, axis=0).repeat(2, axis=1)[..., ::2]
    volume = placed(fine > 0, {})
    assert (
        dice(fine, refine(replace(volume, grid=volume.grid.with_spacing((0.5, 0.5, 2))), atlas).array) > 0.75
    )


def test_a_view_of_too_few_vessels_keeps_its_names_and_is_refused_as_a_mask(atlas, unseen, placed, caplog):
    unseen[..., 14:] = 0
    refined = refine(placed(unseen), atlas)
    assert np.array_equal(refined.array, unseen) and not refined.changes
    assert "left as they are" in refined.message and refined.message in caplog.text
    with pytest.raises(InputError, match="cannot be named"):
        refine(placed(unseen > 0, {}), atlas)


def test_another_anatomy_is_refused_as_a_mask(atlas, placed):
    with pytest.raises(InputError, match="cannot be named"):
        refine(placed(Phantom.around(ring(), (1, 1, 1)).labels > 0, {}), atlas)


def test_left_and_right_are_not_guessed(atlas, unseen, placed):
    volume = placed(unseen > 0, {})
    with pytest.raises(InputError, match="which side is left"):
        refine(replace(volume, grid=replace(volume.grid, has_orientation=False)), atlas)


def test_an_empty_map_gives_an_empty_map(atlas, placed):
    refined = refine(placed(np.zeros((9, 9, 9), int)), atlas)
    assert (refined.foreground.count, refined.changes, refined.message) == (0, [], None)


def test_what_the_atlas_cannot_read_is_refused(atlas, unseen, placed):
    with pytest.raises(InputError, match="class 9, which the atlas does not know"):
        refine(placed(np.where(unseen == 7, 9, unseen)), atlas)
    with pytest.raises(InputError, match="2D, but the atlas is of 3D"):
        refine(unseen[26], atlas)
    with pytest.raises(InputError, match="numbered otherwise"):
        refine(placed(unseen, {5: "left branch"}), atlas)
    with pytest.raises(InputError, match="shape"):
        refine(placed(unseen), atlas, probabilities=believing(unseen[1:]))


@pytest.mark.parametrize("seed", range(6))
def test_every_changed_voxel_is_in_one_listed_change(atlas, anatomies, placed, seed):
    rng, spoilt = np.random.default_rng(seed), anatomies[6 + seed % 3].copy()
    for corner in rng.integers(0, spoilt.shape, (40, 3)):
        box = spoilt[tuple(map(slice, corner, corner + rng.integers(1, 9 - 6 * (seed % 2), 3)))]
        box[(box > 0) | bool(seed % 2)] = rng.integers(8)
    refined = refine(placed(spoilt), atlas)
    assert sum(change.voxels for change in refined.changes) == np.count_nonzero(refined.array != spoilt)
    assert not refined.array[spoilt == 0].any()
    assert all(0 <= sureness <= 1 for sureness in refined.confidence.values())


def test_a_solid_organ_is_left_alone(anatomies, placed):
    def with_organ(labels):
        ball = np.linalg.norm(np.moveaxis(np.indices((80, 48, 96)), 0, -1) - (60, 24, 70), axis=-1) < 16
        return np.where(ball, 9, np.pad(labels, ((0, 28), (0, 0), (0, 0))))

    atlas = Atlas.learn([placed(with_organ(labels)) for labels in anatomies[:2]])
    given = with_organ(anatomies[2])
    given[70:73, 2:5, 2:5] = 9
    assert atlas.solid.tolist() == [9]
    assert np.array_equal(refine(placed(given), atlas).array == 9, given == 9)


def test_a_binary_atlas_keeps_the_mask_s_own_value(anatomies, placed):
    atlas = Atlas.learn([placed(labels > 0, {}) for labels in anatomies[:2]])
    mask = (anatomies[2] > 0) * 255
    assert dice(mask, refined := refine(placed(mask, {}), atlas).array) > 0.999 and refined.max() == 255


def test_doubts_are_where_the_name_is_unsure():
    labels = np.zeros((60, 60), int)
    labels[5:55, 28:33] = 1
    cases = [labels.copy() for _ in range(5)]
    for value, case in enumerate(cases, start=2):
        case[10:13, 33:55] = value  # Each case has another name for the one branch.
    named = refine(cases[0] > 0, Atlas.learn(cases))
    doubt = named.doubts[0]
    assert named.confidence[1] > 0.9 and doubt.confidence < 0.5
    assert doubt.label != doubt.other_label and min(doubt.label, doubt.other_label) > 1
    assert cases[0][doubt.voxel] == 2


def test_predictions_teach_which_branches_are_false(anatomies, placed):
    def with_false_branch(labels):
        labels = labels.copy()
        row = round(ndimage.center_of_mass(labels[..., 80] > 0)[1])
        labels[8:26, row - 1 : row + 2, 79:82][labels[8:26, row - 1 : row + 2, 79:82] == 0] = 3
        return placed(labels)

    truths, made = list(map(placed, anatomies)), list(map(with_false_branch, anatomies))
    chances = [Probabilities.from_channels(believing(one.array)) for one in made]
    atlas = Atlas.learn(truths[:6], predictions=made[:6], probabilities=chances[:6])
    atlas = atlas.validated(truths[6:8], made[6:8], chances[6:8])
    refined = refine(made[8], atlas, probabilities=chances[8])
    false = made[8].array != anatomies[8]
    assert "prune" in atlas.steps and "bridge" not in atlas.steps
    assert refined.array[false].astype(bool).mean() < 0.3


def test_no_step_is_kept_where_none_helps(atlas, anatomies, placed):
    truths = list(map(placed, anatomies[6:]))
    validated = atlas.validated(truths, truths)
    spoilt = anatomies[8].copy()
    spoilt[3:5, 3:5, 60:66] = 2
    assert validated.steps == ()
    assert np.array_equal(refine(placed(spoilt), validated).array, spoilt)


def test_real_chest_predictions_get_no_worse(real_data):
    folder = real_data / "chest_predictions"
    truths = {path.name: read_labels(path) for path in sorted((folder / "truth").iterdir())}
    atlas = Atlas.learn(truths.values())
    assert atlas.solid.tolist() == [2]
    for path in sorted((folder / "focal").iterdir()):
        given, truth = read_labels(path), truths[path.name].foreground
        assert dice(truth, refine(given, atlas).foreground) > dice(truth, given.foreground) - 0.001
