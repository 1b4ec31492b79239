from dataclasses import replace

import numpy as np
import pytest

from tubule import refine
from tubule.refining import UNNAMED
from tubule.refining.steps import Steps

HARSH = Steps(prune=-1.0, sweep=0.5, strict=True)
FAR_PIECE = np.s_[3:6, 3:6, 58:68]


def believing(labels, chance=1.0):
    channels = (labels == np.arange(8)[:, None, None, None]) * np.float32(chance)
    channels[0] = 1 - channels[1:].sum(axis=0)
    return channels


@pytest.mark.parametrize("chance", [None, 0.7, 1.0])
@pytest.mark.parametrize("gap", [np.s_[80:83], np.s_[74:84], np.s_[8:11], np.s_[54:58]])
def test_the_vessel_beyond_an_occlusion_stays(atlas, unseen, placed, gap, chance):
    unseen[..., gap][unseen[..., gap] <= 3] = 0
    probabilities = chance and believing(unseen, chance)
    refined = refine(placed(unseen), replace(atlas, chosen=HARSH), probabilities=probabilities)
    assert np.array_equal(refined.array > 0, unseen > 0)
    assert (refined.array != unseen).sum() < 0.03 * (unseen > 0).sum()


def test_a_row_of_detached_tips_stays(atlas, unseen, placed):
    unseen[[9, 12]] = 0
    refined = refine(placed(unseen), replace(atlas, chosen=HARSH), probabilities=believing(unseen, 0.7))
    assert (unseen[:9] == 4).any() and np.array_equal(refined.array[:16], unseen[:16])


@pytest.mark.parametrize(("chance", "stays"), [(0.7, False), (0.99, True)])
def test_an_island_stays_if_the_network_is_sure_of_it(atlas, unseen, placed, chance, stays):
    unseen[FAR_PIECE] = 2
    refined = refine(placed(unseen), replace(atlas, chosen=HARSH), probabilities=believing(unseen, chance))
    assert refined.array[FAR_PIECE].any() == stays


def test_naming_removes_nothing_unless_asked_and_lists_what_fits_no_class(atlas, unseen, placed):
    unseen[FAR_PIECE] = 1
    mask = placed(unseen > 0, {})
    named = refine(mask, atlas)
    assert np.array_equal(named.array > 0, unseen > 0)
    assert (named.array[FAR_PIECE] == 8).all() and named.names[8] == UNNAMED
    assert [(change.voxels, change.reason) for change in named.changes if change.label == 8] == [
        (90, "it fits no class")
    ]
    assert any(doubt.label == 8 for doubt in named.doubts)

    cleaned = refine(mask, atlas, remove_unnamed=True)
    assert np.array_equal(cleaned.array, np.where(named.array == 8, 0, named.array))
    assert [change.label for change in cleaned.changes if change.kind == "false_branch"] == [8]


@pytest.mark.parametrize(("case_count", "renamed"), [(2, False), (30, True)])
def test_only_an_atlas_of_many_cases_overrules_a_large_piece(atlas, unseen, placed, case_count, renamed):
    stretch = (unseen == 1) & (np.indices(unseen.shape)[2] // 3 == 10)
    unseen[stretch] = 2
    refined = refine(placed(unseen), replace(atlas, case_count=case_count))
    assert ((refined.array[stretch] == 1).mean() > 0.9) == renamed


def test_a_change_gives_its_reason_and_its_size(atlas, unseen, placed):
    inside = tuple(np.argwhere(unseen[..., 80] == 3)[0])
    unseen[(*inside, 80)] = 1
    unseen[3, 3, 60] = 2
    swept = refine(placed(unseen), replace(atlas, chosen=Steps(rename=None, prune=None)))
    assert {(change.kind, change.length, change.confidence, change.reason) for change in swept.changes} == {
        ("wrong_class", 1.0, None, "a stray piece, joined to the class that it touches"),
        ("speck", 1.0, None, "a stray piece of its class"),
    }


def test_a_flood_is_left_as_it_is(atlas, unseen, placed):
    unseen[:25] = 1
    refined = refine(placed(unseen), atlas, warn=False)
    assert "far more foreground" in refined.message and np.array_equal(refined.array, unseen)
