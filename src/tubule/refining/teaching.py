"""Teach a namer from variants of labelled trees, and find on cases kept from it how sure it may be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tubule.execution.stages import Progress
from tubule.refining import perceptron
from tubule.refining.calibration import Calibration
from tubule.refining.features import node_features, voxel_features
from tubule.refining.knowledge import Anatomy
from tubule.refining.labelled_trees import Example
from tubule.refining.namer import Namer
from tubule.refining.naming import NAMER_FLOOR, choose_names
from tubule.refining.steps import FOR_BARE_MASKS
from tubule.refining.template import Template
from tubule.refining.variants import Variation, varied

_ALIGNED = Variation(turn=0.06, stretch=0.06, shift=0.03, cropped=0.35, aligned=True)
"""What is left of a patient's pose once the tree lies on the template."""
_ANY_POSE = Variation(turn=0.3, stretch=0.06, shift=0.03, scales=(0.6, 1.28), cropped=0.5)
"""What the first pass must cope with. It is shown in `_ANY_POSE_SHARE` of the variants."""
_ANY_POSE_SHARE = 0.25
_AS_SCANNED = Variation(turn=0.12, stretch=0.08, shift=0.06)
"""Without a template, the namer relies on the scan's own axes and on the centre of a whole case."""
_BALANCE = 0.6
"""Scores count all classes alike. A node is drawn by its class's length to the minus this power."""
_OFF_CENTRE = 0.6
"""The share of the drawn nodes that are asked about one of their voxels."""
_NODES_PER_VARIANT = (40, 250)
"""A sixth of a tree's nodes is drawn, within these limits. With more, the namer learns each variant by heart."""
_NODES_PER_ROUND, _MOST_VARIANTS_PER_ROUND = 10_000, 100
"""Each drawn node is learned from about twice, unless small trees would take too many variants for that."""
_VARIANTS_PER_STEP = 20
_ROUNDS_PER_CLASS, _LEAST_ROUNDS, _MOST_ROUNDS = 1.5, 8, 60
_FEW_CLASSES = 12
"""One small perceptron learns so many."""
_FEW_EXAMPLES = 12
"""Fewer are learned sooner."""
_LEAST_TO_SPARE, _FOLDS, _MOST_TRIALS = 6, 9, 30
"""Of six cases or more, each perceptron goes without another ninth, or 30 at most, and is then tried on those."""


@dataclass(frozen=True)
class _Effort:
    """How many perceptrons of what size learn for how long, from how many nodes of how many variants."""

    members: int
    hidden: tuple[int, int]
    rounds: int
    nodes: int
    variants: int

    @classmethod
    def of(cls, width: int, examples: Sequence[Example], factor: float) -> "_Effort":
        usual = min(_ROUNDS_PER_CLASS * width, _MOST_ROUNDS) * min(1, len(examples) / _FEW_EXAMPLES) ** 0.4
        rounds = math.ceil(factor * max(usual, _LEAST_ROUNDS))
        nodes = int(np.clip(np.median([len(example.truth) for example in examples]) / 6, *_NODES_PER_VARIANT))
        variants = rounds * min(_NODES_PER_ROUND // nodes, _MOST_VARIANTS_PER_ROUND)
        members, hidden = (1, (128, 128)) if width <= _FEW_CLASSES else (3, (192, 192))
        return cls(members, hidden, rounds, nodes, variants)


def teach(
    examples: Sequence[Example], anatomy: Anatomy, factor: float, seed: int, progress: Progress
) -> tuple[Namer, Calibration]:
    """Return a namer of these examples, and the calibration of its names for a bare mask."""
    rng = np.random.default_rng(seed)
    effort = _Effort.of(len(anatomy.partners), examples, factor)
    true = [example for example in examples if example.is_true]
    with progress(
        "Learning", effort.variants // _VARIANTS_PER_STEP + effort.members * effort.rounds
    ) as advance:
        template = Template.learn(true, anatomy.partners, anatomy.size, rng)
        namer = Namer([], template, reads_beliefs=any(example.beliefs is not None for example in examples))
        features, targets, cases = _lessons(examples, anatomy, namer, effort, rng, advance)
        order = rng.permutation(len(true))
        members, chances, right = [], [np.zeros(0)], [np.zeros(0)]
        for fold in range(effort.members):
            trials = [
                true[index] for index in order[fold::_FOLDS][:_MOST_TRIALS] if len(true) >= _LEAST_TO_SPARE
            ]
            rows = np.flatnonzero(~np.isin(cases, [trial.case for trial in trials]))
            members.append(
                perceptron.fit(
                    features,
                    targets,
                    rows,
                    hidden=effort.hidden,
                    rounds=effort.rounds,
                    rng=rng,
                    advance=advance,
                )
            )
            for trial in trials:
                own_chances, own_right = _tried(replace(namer, members=members[-1:]), anatomy, trial)
                chances.append(own_chances)
                right.append(own_right)
    calibration = Calibration.expected(len(true)).fitted(np.concatenate(chances), np.concatenate(right))
    return replace(namer, members=members), calibration


def _tried(namer: Namer, anatomy: Anatomy, trial: Example) -> tuple[np.ndarray, np.ndarray]:
    """Name a case, and return how likely the namer holds each node's name, and how much of the node has it."""
    guess = namer.guess(trial.tree, anatomy)
    names = choose_names(
        guess.tree, -np.log(guess.chances + NAMER_FLOOR), anatomy, guess.in_view, FOR_BARE_MASKS
    )
    rows = np.flatnonzero(trial.names)
    return guess.chances[rows, names[rows]], trial.truth[rows, names[rows]]


def _lessons(
    examples: Sequence[Example],
    anatomy: Anatomy,
    namer: Namer,
    effort: _Effort,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw nodes from variants of the examples. Return their features, their true shares and the case of each."""
    if template := namer.template:
        examples = [example.posed(template.fit(example.tree, example.truth)) for example in examples]
    width = len(anatomy.partners) if namer.reads_beliefs else 0
    features, targets, cases = [], [], []
    for number, index in enumerate(np.resize(rng.permutation(len(examples)), effort.variants).tolist(), 1):
        example = examples[index]
        if anatomy.is_symmetric and rng.random() < 0.5:
            example = example.mirrored(anatomy.partners, anatomy.unpaired)
        variation = _AS_SCANNED
        if template:
            variation = _ANY_POSE if rng.random() < _ANY_POSE_SHARE else _ALIGNED
        drawn, truth = _lesson(example, anatomy.size, variation, effort.nodes, width, rng)
        features.append(drawn.astype(np.float16))
        targets.append(truth.astype(np.float16))
        cases.append(np.full(len(truth), example.case))
        if number % _VARIANTS_PER_STEP == 0:
            advance()
    return np.concatenate(features), np.concatenate(targets), np.concatenate(cases)


def _lesson(
    example: Example, size: float, variation: Variation, count: int, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the truth of some nodes and voxels of one variant."""
    tree, origins, false = varied(example.tree, example.names, size, variation, rng, strew=example.is_true)
    aligned, ndim = variation.aligned, tree.points.shape[1]
    shift = rng.normal(0, variation.shift * size, ndim)
    tree = replace(tree, points=tree.points + (shift if aligned else shift - tree.centre))

    names = np.where(false, 0, example.names[origins])
    odds = tree.lengths / (np.bincount(names, tree.lengths)[names] + 0.02 * size) ** _BALANCE
    rows = rng.choice(len(odds), min(count, len(odds)), p=odds / odds.sum())
    truth = example.truth[origins[rows]]
    offsets = np.zeros((len(rows), ndim))
    # The offsets are not turned with the tree, which does for small turns.
    if example.voxels is not None and variation.turn < _ANY_POSE.turn:
        asked = np.flatnonzero(rng.random(len(rows)) < _OFF_CENTRE)
        offsets[asked], truth[asked] = example.voxels.drawn(origins[rows[asked]], truth.shape[1], rng)
    truth[false[rows]] = np.eye(truth.shape[1])[0]

    withheld = example.beliefs is None or rng.random() < example.withheld
    beliefs = None if example.beliefs is None or withheld else example.beliefs[origins]
    features = np.hstack(
        [
            node_features(tree, size, rows, beliefs, width, aligned=aligned),
            voxel_features(tree, size, rows, offsets),
        ]
    )
    known = truth.sum(axis=1) > 0.5
    return features[known], truth[known] / truth[known].sum(axis=1, keepdims=True)
