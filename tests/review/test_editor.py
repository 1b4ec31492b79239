import numpy as np
import pytest
from review_cases import NAMES, at, dice, tree
from scipy import ndimage

from tubule import Grid, InputError, Volume
from tubule.foreground import Foreground
from tubule.phantoms import Phantom, Tube, draw, ring, touching_pair
from tubule.reviewing import Editor
from tubule.reviewing.hints import changes_by_refining, loose_ends, ranked_names


def named(labels, spacing=None):
    return Volume(Foreground.from_array(labels), Grid.from_spacing(labels.shape, spacing), NAMES)


def as_mask(editor, selection):
    mask = np.zeros(editor.grid.shape, bool)
    mask[tuple(editor.voxels[selection].T)] = True
    return mask


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_bare_tree_is_named_in_three_corrections(ndim):
    truth = tree(ndim)
    editor = Editor(truth > 0)
    editor.rename(editor.subtree(at(28, 37, ndim)), 2)
    editor.rename(editor.branch(at(57, 60, ndim)), 3)
    editor.rename(editor.branch(at(21, 58, ndim)), 4)
    assert min(dice(editor.volume.array == label, truth == label) for label in NAMES) > 0.9


def test_a_side_branch_leaves_its_trunk_whole():
    truth = tree(3)
    editor = Editor(truth > 0)
    chosen = as_mask(editor, editor.branch((57, 8, 60)))
    assert not (chosen & ndimage.binary_erosion(truth == 1, iterations=2)).any()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.6, 0.6, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_a_selection_ends_in_planes_across_a_thick_oblique_vessel(spacing, seed):
    direction = np.random.default_rng(seed).normal(size=3)
    direction /= np.linalg.norm(direction)
    phantom = Phantom.around([Tube.through([0 * direction, 90 * direction], (11, 8))], spacing, roughness=0.3)
    origin, editor = phantom.tubes[0].points[0], Editor(named(phantom.labels, spacing))
    start, end = (np.rint((origin + along * direction) / spacing).astype(int) for along in (30, 60))
    chosen, along = editor.between(start, end), (editor.voxels * spacing - origin) @ direction
    for place in (30, 60):
        near = np.abs(along - place) < 10
        before = chosen if place == 60 else ~chosen
        # The two sides overlap along the axis by no more than a voxel.
        assert along[near & before].max() - along[near & ~before].min() < max(spacing)
        assert along[near & before].max() == pytest.approx(place, abs=1.5 * max(spacing))


def test_the_way_between_two_points_leaves_out_side_branches():
    truth = tree(3)
    editor = Editor(named(truth))
    chosen = as_mask(editor, editor.between((40, 8, 10), (10, 8, 48)))
    assert chosen[40, 8, 12:28].all() and chosen[30, 8, 36] and chosen[13, 8, 46]
    assert not (chosen[21, 8, 58] or chosen[40, 8, 45] or chosen[40, 8, 5] or chosen[truth == 3].any())


def test_beyond_and_backwards_share_out_the_tree():
    editor = Editor(tree(3) > 0)
    ahead, behind = (editor.beyond((30, 8, 36), backwards=backwards) for backwards in (False, True))
    assert (ahead | behind).all() and (ahead & behind).sum() < 60
    assert as_mask(editor, ahead)[21, 8, 58] and as_mask(editor, behind)[57, 8, 60]


def test_a_way_goes_round_a_ring_once_the_short_one_is_removed():
    phantom = Phantom.around(ring(classes=1, spokes=0), (1, 1, 1))
    points = np.rint(phantom.tubes[0].points).astype(int)
    first, gap, gap_end, last, far = (points[int(share * len(points))] for share in (0, 0.1, 0.15, 0.25, 0.6))
    editor = Editor(phantom.labels)
    assert not as_mask(editor, editor.between(first, last))[*far]
    editor.remove(editor.between(gap, gap_end))
    assert as_mask(editor, editor.between(first, last))[*far]


def test_a_vessel_that_is_pressed_against_another_is_selected_alone():
    phantom = Phantom.around(touching_pair(), (1, 1, 1))
    start, end = np.rint(phantom.tubes[0].points[[20, -20]]).astype(int)
    editor = Editor(phantom.labels)
    chosen = as_mask(editor, editor.between(start, end))
    assert not chosen[phantom.labels == 2].any()
    assert chosen[phantom.labels == 1].mean() > 0.8


def test_a_way_takes_the_whole_lumen_where_a_prediction_has_split_it():
    labels = draw([Tube.through([(9, 9, 5), (9, 9, 75)], 6)], (19, 19, 81), (1, 1, 1))
    labels[:9, :, 25:55] *= 2
    editor = Editor(labels)
    editor.rename(editor.between((9, 9, 20), (9, 9, 60)), 3)
    assert np.unique(editor.volume.array[:, :, 22:58]).tolist() == [0, 3]


@pytest.mark.parametrize("target", [25, 55])
def test_a_slanted_border_moves_either_way_and_ends_straight(target):
    labels = draw([Tube.through([(9, 9, 5), (9, 9, 75)], 6)], (19, 19, 81), (1, 1, 1))
    x, _, z = np.indices(labels.shape)
    editor = Editor(labels * np.where(z + (x - 9) * 0.7 > 40, 2, 1))
    editor.move_border((9, 9, target))
    assert np.array_equal(editor.volume.array[:, :, : target - 1], labels[:, :, : target - 1])
    assert np.array_equal(editor.volume.array[:, :, target + 2 :], 2 * labels[:, :, target + 2 :])


def test_the_border_to_move_can_be_chosen_by_its_class():
    editor = Editor(named(tree(3)))
    assert [border.label for border in editor.borders((28, 8, 37))] == [1, 4]
    editor.move_border((28, 8, 37), 4)
    assert editor.volume.array[26, 8, 38] == 4 and editor.volume.array[31, 8, 35] == 2


def test_sides_are_swapped_everywhere_or_in_a_selection():
    truth = tree(2)
    editor = Editor(named(truth))
    editor.swap_sides()
    assert np.array_equal(editor.volume.array, np.array([0, 1, 3, 2, 4])[truth])
    editor.swap_sides(editor.stretch((57, 60)))
    assert np.array_equal(editor.volume.array, np.array([0, 1, 3, 3, 4])[truth])


def test_what_refining_changed_is_listed_and_taken_back():
    before = tree(3)
    before[2:4, 2:4, 2:4] = 1
    after = np.array([0, 1, 2, 2, 4])[tree(3)]
    editor = Editor(named(after), unrefined=before)
    changes = changes_by_refining(editor, editor.labels)
    assert [(one.old, one.new, len(one.numbers)) for one in changes] == [
        (3, 2, (before == 3).sum()),
        (1, 0, 8),
    ]
    editor.take_back(np.ones(len(editor.labels), bool))
    assert np.array_equal(editor.volume.array, before)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_only_the_selection_changes_and_the_whole_history_can_be_undone_and_redone(ndim, seed):
    rng, labels = np.random.default_rng(seed), tree(ndim)
    editor, states = Editor(named(labels)), [labels.copy()]
    for turn in range(12):
        point = rng.choice(np.argwhere(states[-1]))
        selection = (editor.branch, editor.beyond, editor.stretch)[turn % 3](point)
        editor.remove(selection) if turn % 6 == 3 else editor.rename(selection, 10 + turn)
        states.append(editor.volume.array)
        assert np.array_equal(states[-1] != states[-2], as_mask(editor, selection))
    assert np.array_equal(Editor(named(labels), steps=editor.steps).volume.array, states[-1])
    for state in states[-2::-1]:
        editor.undo()
        assert np.array_equal(editor.volume.array, state)
    for state in states[1:]:
        editor.redo()
        assert np.array_equal(editor.volume.array, state)
    assert np.array_equal(labels, states[0])


@pytest.mark.parametrize("shape", [(9, 8), (6, 7, 8), (9, 8, 1)])
@pytest.mark.parametrize("share", [0.02, 0.2, 1])
def test_every_voxel_of_any_noise_can_be_selected(shape, share):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 4, shape) * (rng.random(shape) < share)
    editor = Editor(labels)
    for number in range(0, len(editor.voxels), 7):
        point = editor.voxels[number]
        assert editor.branch(point)[number] and editor.beyond(point)[number]
        assert editor.between(point, point)[number]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda editor: editor.branch((0, 0)), "no vessel"),
        (lambda editor: editor.branch((40, 900)), "not an index"),
        (lambda editor: editor.branch((40, 8, 20)), "not an index"),
        (lambda editor: editor.between((40, 20), (2, 2)), "no vessel joins"),
        (lambda editor: editor.rename(editor.stretch((40, 20)), 1), "change nothing"),
        (lambda editor: editor.rename(editor.stretch((40, 20)), 0), "from 1"),
        (lambda editor: editor.swap_sides(editor.stretch((40, 20))), "counterpart"),
        (lambda editor: editor.move_border((2, 2)), "no such border"),
        (lambda editor: editor.undo(), "nothing to undo"),
        (lambda editor: editor.redo(), "nothing to redo"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(mistake, message):
    labels = tree(2)
    labels[2, 2] = 1
    editor = Editor(named(labels))
    with pytest.raises(InputError, match=message):
        mistake(editor)
    assert np.array_equal(editor.volume.array, labels) and not editor.steps


def test_without_an_atlas_the_doubts_are_unnamed_and_stray_pieces():
    labels = tree(2)
    labels[2:4, 2:4] = 1
    editor = Editor(named(labels))
    found = [tuple(editor.voxels[number]) for number in loose_ends(editor, unnamed=4)]
    assert [labels[point] for point in found] == [4, 1] and max(found[1]) < 4


def test_the_atlas_s_names_are_offered_first_and_then_neighbours_and_the_mirror_image():
    editor = Editor(named(tree(2)))
    offered = ranked_names(editor, editor.stretch((57, 60)), lambda *_: [(3, 0.5), (7, 0.25)])
    assert offered == {7: pytest.approx(0.25), 1: None, 2: None}
    assert list(offered) == [7, 1, 2]
