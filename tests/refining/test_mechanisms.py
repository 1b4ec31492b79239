"""Parts of the namer whose gain is a mean over many cases, and so would not show on one."""

from dataclasses import replace

import numpy as np
import pytest

from tubule import Atlas
from tubule.refining import teaching
from tubule.refining.case import Case
from tubule.refining.labelled_trees import Example
from tubule.refining.naming import choose_names
from tubule.refining.refiner import Refiner
from tubule.refining.steps import Steps
from tubule.refining.variants import Variation
from tubule.volume import as_volume

LEFT, RIGHT = 4, 5


@pytest.fixture
def case(atlas, unseen, placed):
    return Case.of(placed(unseen), atlas.classes, atlas.solid)


def always(layers, name):
    last = np.zeros_like(layers[-1])
    last[-1, name] = 30
    return [*layers[:-1], last]


@pytest.mark.parametrize(("plausibility", "expected"), [(0.0, LEFT), (0.2, RIGHT)])
def test_a_class_that_every_case_has_once_is_neither_doubled_nor_missed(atlas, case, plausibility, expected):
    tracing = case.traced()
    true = tracing.beliefs.argmax(axis=1)
    costs = np.where(np.arange(tracing.beliefs.shape[1]) == true[:, None], 0.0, 7.0)
    costs[true == RIGHT, LEFT] = -0.2
    steps = Steps(smoothing=0.001, plausibility=plausibility)
    names = choose_names(tracing.territories.tree, costs, atlas.anatomy, np.ones(costs.shape[1]), steps)
    assert np.bincount(names[true == RIGHT]).argmax() == expected


def test_the_mirrored_views_cancel_a_leaning_to_one_side(atlas, case):
    namer = replace(atlas.namer, members=[always(atlas.namer.members[0], LEFT)])
    chances = namer.guess(case.traced().territories.tree, atlas.anatomy).chances
    assert chances[:, [LEFT, RIGHT]] == pytest.approx(0.5)


def test_the_perceptrons_have_an_equal_say(atlas, case):
    namer = replace(atlas.namer, members=[always(atlas.namer.members[0], name) for name in (1, 1, 2)])
    chances = namer.guess(case.traced().territories.tree, atlas.anatomy).chances
    assert chances[:, 1] == pytest.approx(2 / 3)


def test_a_short_class_is_learned_from_more_often_than_its_length_would_give():
    labels = np.zeros((420, 9), int)
    labels[5:385, 3:6], labels[385:405, 3:6] = 1, 2
    case = Case.of(as_volume(labels), np.array([1, 2]), np.zeros(0, int))
    example, rng = Example.of_truth(0, case, case.traced()), np.random.default_rng(0)
    still = Variation(turn=0, stretch=0, shift=0)
    truth = np.concatenate([teaching._lesson(example, 100, still, 40, 0, rng)[1] for _ in range(50)])
    assert truth[:, 2].sum() / truth[:, 1].sum() > 2 * 20 / 380


def test_names_that_were_right_only_on_the_training_cases_are_kept_from_the_namer(
    anatomies, placed, tmp_path
):
    truths = list(map(placed, anatomies))
    atlas = Atlas.learn(truths[:6], predictions=truths[:6])
    swapped = [placed(np.array([0, 1, 2, 3, RIGHT, LEFT, 6, 7])[labels]) for labels in anatomies]
    atlas.validated(truths[6:8], swapped[6:8]).save(tmp_path / "atlas.npz")
    assert not Atlas.load(tmp_path / "atlas.npz").chosen.informed

    def chances(labels, informed):
        refiner = Refiner(Case.of(labels, atlas.classes, atlas.solid), atlas.anatomy, atlas.namer)
        return refiner.chances(refiner.case.traced(), Steps(rename=0, informed=informed))

    assert np.allclose(chances(swapped[8], informed=False), chances(truths[8], informed=False), atol=1e-4)
    assert not np.allclose(chances(swapped[8], informed=True), chances(truths[8], informed=True), atol=1e-2)
