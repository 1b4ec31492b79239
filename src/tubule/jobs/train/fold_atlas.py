"""Learn a fold's atlas from its training cases, and keep the steps that help on its validation cases."""

import logging
import math
import random
from collections.abc import Sequence
from dataclasses import replace

from tubule.integrations.nnunet.records import read_record
from tubule.integrations.nnunet.settings import Settings
from tubule.jobs.train.examples import Example, Examples
from tubule.refining import Atlas
from tubule.refining.misfits import FLOODED
from tubule.wording import counted

_PREDICTED_VOXELS = {2: 100_000_000, 3: 80_000_000}
"""So much of the training cases is predicted for the atlas, which takes a quick network about a minute."""
_ALLOWANCES = {"quick": 1, "medium": 3, None: 20}
"""A longer training is worth so many times that."""
_FLOOD_SHARE = 0.1
"""An atlas skips flooded predictions. One that covers this share of its scan is not even kept in memory for it."""
_TRIALS = {2: 100, 3: 8}
"""So many validation cases choose the steps, for which each is refined and scored some thirty times."""
_HELD_OUT = 5
"""The fold `all` has no validation cases, so one case in so many is kept from its atlas."""
_STEP_WORDS = {
    "outline": "redraw the outlines",
    "rename": "rename stretches",
    "prune": "remove false branches",
    "bridge": "close gaps",
    "sweep": "clear stray pieces",
}

log = logging.getLogger("tubule")


def learn_fold_atlas(examples: Examples) -> None:
    """Write the fold's atlas, unless it has one."""
    if examples.fold.atlas.exists():
        return
    settings = read_record(examples.fold.record)["settings"]
    ignore = examples.material.dataset.ignore
    train, validation = lessons_and_trials(examples)
    log.info(f"Learning the atlas from {counted(len(train), 'training case')}.")
    lessons = []
    spent = 0.0
    allowance = _ALLOWANCES[Settings.stored(settings).size]
    with examples.progress("Predicting training cases", len(train)) as advance:
        for case in train:
            lessons.append(_bounded(examples.read(case, predict=spent < allowance)))
            shape = lessons[-1].truth.grid.shape
            spent += math.prod(shape) / _PREDICTED_VOXELS[len(shape)]
            advance()
    atlas = Atlas.learn(
        [lesson.settled(ignore) for lesson in lessons],
        predictions=[lesson.labels for lesson in lessons],
        probabilities=[lesson.probabilities for lesson in lessons],
        seed=settings["seed"],
    )
    lessons.clear()
    atlas = tried(atlas, examples, validation)
    atlas.save(examples.fold.atlas)
    if helpful := [_STEP_WORDS.get(step, step) for step in atlas.steps]:
        log.info(f"On the validation cases it helped to {', '.join(helpful)}. Refining will do that.")
    else:
        log.info("No step of refining helped on the validation cases, so it will change nothing.")


def lessons_and_trials(examples: Examples) -> tuple[list[str], Sequence[str]]:
    """Return the cases that the atlas learns from, those to predict first, and the cases that judge it."""
    train, validation = examples.split["train"], examples.split["validation"]
    train = random.Random(0).sample(train, len(train))  # Neighbours in a list are often alike.
    if examples.fold.fold == "all" and len(train) > 1:
        validation = train[::_HELD_OUT]
        train = [case for case in train if case not in validation]
    return train, validation


def tried(atlas: Atlas, examples: Examples, cases: Sequence[str]) -> Atlas:
    """Return the atlas with those steps that help on some of a fold's cases."""
    chosen = random.Random(0).sample(cases, min(len(cases), _TRIALS[atlas.ndim]))
    trials = [trial for case in chosen if (trial := _bounded(examples.read(case))).labels]
    ignore = examples.material.dataset.ignore
    return atlas.validated(
        [trial.settled(ignore) for trial in trials],
        [trial.labels for trial in trials if trial.labels],
        [trial.probabilities for trial in trials],
    )


def _bounded(example: Example) -> Example:
    truth = example.truth.foreground
    most = max(FLOODED * truth.count, _FLOOD_SHARE * math.prod(truth.shape))
    if example.labels and example.labels.foreground.count > most:
        return Example(example.truth)
    if example.probabilities and example.probabilities.support.count > most:
        return replace(example, probabilities=None)
    return example
