from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tubule import Atlas, InputError, evaluate, refine
from tubule.refining import UNNAMED, assess
from tubule.refining.case import Case


def dice(truth, found):
    return evaluate(truth, found.array, metrics="dice", warn=False).summary["dice"]


def moved(volume, degrees=(0, 0, 0), scale=1.0):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * scale
    return replace(volume, grid=replace(volume.grid, affine=matrix @ volume.grid.affine))


@pytest.mark.parametrize(
    ("degrees", "scale"),
    [((35, 0, 0), 1), ((0, -35, 0), 1), ((0, 0, 35), 1), ((0, 0, 0), 0.6), ((20, 20, 0), 0.7)],
)
def test_a_turned_or_small_patient_is_named_as_well(atlas, unseen, placed, degrees, scale):
    assert dice(unseen, refine(moved(placed(unseen > 0, {}), degrees, scale), atlas)) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_the_template_undoes_any_turn_and_scale(atlas, unseen, placed, seed):
    rng, places = np.random.default_rng(seed), []
    for volume in (placed(unseen), moved(placed(unseen), rng.uniform(-25, 25, 3), rng.uniform(0.6, 1.3))):
        tracing = Case.of(volume, atlas.classes, atlas.solid).traced()
        tree = atlas.namer.template.fit(tracing.territories.tree, tracing.beliefs).apply(
            tracing.territories.tree
        )
        weights = tracing.beliefs[:, 1:].T * tree.lengths
        places.append(weights @ tree.points / weights.sum(axis=1, keepdims=True))
    assert np.abs(places[0] - places[1]).max() < 3


def test_a_slab_is_named(atlas, unseen, placed):
    unseen[..., :28] = unseen[..., 76:] = 0
    assert dice(unseen, refine(placed(unseen > 0, {}), atlas)) > 0.85


def test_a_vessel_that_is_occluded_is_not_invented(atlas, unseen, placed):
    unseen[unseen == 4] = 0
    named = refine(placed(unseen > 0, {}), atlas)
    assert 4 not in named.foreground.classes and dice(unseen, named) > 0.85


def test_a_patient_upside_down_is_refused(atlas, unseen, placed):
    with pytest.raises(InputError, match="cannot be named"):
        refine(moved(placed(unseen > 0, {}), (90, 0, 0)), atlas)


def test_one_case_without_names_teaches_both_sides_and_knows_how_little_it_knows(
    atlas, anatomies, unseen, placed
):
    young = Atlas.learn([placed(anatomies[0], {})])
    named = refine(placed(unseen > 0, {}), young)
    assert young.anatomy.partners[4] == 5 and dice(unseen, named) > 0.8
    assert named.expected_dice < refine(placed(unseen > 0, {}), atlas).expected_dice


def test_vessels_that_run_fused_are_split():
    def pair(shift):
        labels = np.zeros((70, 60), int)
        for row in range(5, 65):
            apart = max(0, 25 + shift - row)
            labels[row, 27 - apart : 30 - apart], labels[row, 30 + apart : 33 + apart] = 1, 2
        return labels

    named = refine(pair(1) > 0, Atlas.learn([pair(0), pair(2)], effort=0.5))
    assert (named.array[30:60] == pair(1)[30:60]).all()


def test_what_nobody_named_is_not_learned_and_is_left_alone(anatomies, unseen, placed):
    names = placed(unseen).names | {7: UNNAMED}
    atlas = Atlas.learn([placed(labels, names) for labels in anatomies[:2]], effort=0.5)
    assert atlas.classes.tolist() == [1, 2, 3, 4, 5, 6] and UNNAMED not in atlas.names.values()
    assert np.array_equal(refine(placed(unseen, names), atlas).array == 7, unseen == 7)


def test_classes_are_matched_by_name_and_keep_their_numbers(atlas, unseen, placed):
    reversed_names = {8 - value: name for value, name in atlas.names.items()}
    given = np.where(unseen > 0, 8 - unseen, 0)
    strewn = given.copy()
    strewn[3:5, 3:5, 60:66] = 6
    refined = refine(placed(strewn, reversed_names), atlas)
    assert np.array_equal(refined.array, given) and refined.changes[0].label == 6


def test_assessing_changes_nothing_and_leads_to_a_wrong_name(atlas, unseen, placed):
    right = assess(placed(unseen), atlas)
    wrong = unseen == 4
    unseen[wrong] = 5
    found = assess(placed(unseen), atlas)
    assert np.array_equal(found.array, unseen) and not found.changes
    first = found.doubts[0]
    assert wrong[first.voxel] and (first.label, first.other_label, first.reason) == (
        5,
        4,
        "its side is uncertain",
    )
    assert found.likeliest(np.argwhere(wrong), 2)[0][0] == 4
    assert found.expected_dice < right.expected_dice - 0.1


def test_assessing_takes_a_class_that_the_atlas_lacks(atlas, unseen, placed):
    unseen[unseen == 6] = 20
    found = assess(placed(unseen), atlas)
    assert np.array_equal(found.array, unseen)
    assert (found.doubts[0].label, found.doubts[0].other_label) == (20, 6)
