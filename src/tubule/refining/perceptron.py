"""A small classifier in plain NumPy, so that an atlas is learned and applied without torch."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

_BATCH = 512
_STEPS_PER_ROUND = 40
"""After so many steps, each layer's preconditioner is computed anew and progress is reported."""
_RATE = 6e-3
"""The root mean square of the first steps of the weights. It falls evenly to nothing."""
_DECAY = 0.8
_MOMENTUM = 0.9
_DAMPING = 1e-3
"""Directions with less than this share of the mean squared gradient are noise, and are not magnified."""
_LEAST_DEVIATION = 0.1
"""A feature that hardly varied in learning may vary elsewhere, and must not be magnified for it."""
_LEAST_SCORE = -30
"""Smaller odds would be denormal numbers, which are slow."""

Layers = Sequence[np.ndarray]
"""The weights of each layer, with its biases as the last row."""


def classify(layers: Layers, features: np.ndarray) -> np.ndarray:
    """Return (N, classes) probabilities."""
    return _activations(layers, features)[-1]


def fit(
    features: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    *,
    hidden: Sequence[int],
    rounds: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> Layers:
    """Learn (N, classes) shares from some `rows` of (N, F) features, and `advance` after each round."""
    sample = features[rng.choice(rows, 20 * _BATCH)].astype(np.float32)
    mean = sample.mean(axis=0)
    deviation = np.maximum(sample.std(axis=0), _LEAST_DEVIATION)
    widths = [features.shape[1], *hidden, targets.shape[1]]
    layers = [
        rng.normal(0, inputs**-0.5, (inputs + 1, outputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]
    descents = [_Descent(layer) for layer in layers]
    steps = rounds * _STEPS_PER_ROUND
    for step in range(steps):
        batch = rng.choice(rows, _BATCH)
        activations = _activations(layers, (features[batch].astype(np.float32) - mean) / deviation)
        slope = activations.pop() - targets[batch].astype(np.float32)
        rate = _RATE * min((step + 1) / _STEPS_PER_ROUND, 1 - step / steps)
        for descent, inputs in zip(descents[::-1], activations[::-1], strict=True):
            gradient = np.vstack([inputs.T @ slope, slope.sum(axis=0)])
            if descent is not descents[0]:
                slope = slope @ descent.layer[:-1].T
                slope *= inputs > 0
            descent.step(gradient, rate, step)
        if (step + 1) % _STEPS_PER_ROUND == 0:
            advance()
    layers[0][:-1] /= deviation[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return layers


class _Descent:
    """Moves one layer along its gradient, whitened over the layer's inputs as in Shampoo.

    The features are strongly correlated, which slows a method that scales each weight alone.
    """

    def __init__(self, layer: np.ndarray) -> None:
        self.layer = layer
        self._momentum = np.zeros_like(layer)
        self._spread = np.zeros((len(layer), len(layer)), np.float32)
        self._whitening = np.eye(len(layer), dtype=np.float32)

    def step(self, gradient: np.ndarray, rate: float, number: int) -> None:
        if number % 4 == 0:
            self._spread += gradient @ gradient.T
        if number % _STEPS_PER_ROUND == 0:
            sizes, axes = np.linalg.eigh(self._spread)
            sizes = sizes.clip(0) / (sizes.mean() + 1e-20) + _DAMPING
            self._whitening = (axes / np.sqrt(sizes)) @ axes.T
            self._spread /= 2
        self._momentum *= _MOMENTUM
        self._momentum += gradient
        direction = self._whitening @ self._momentum
        direction *= rate * direction.size**0.5 / (np.linalg.norm(direction) + 1e-12)
        self.layer *= 1 - rate * _DECAY
        self.layer -= direction


def _activations(layers: Layers, features: np.ndarray) -> list[np.ndarray]:
    values = [features]
    for layer in layers[:-1]:
        values.append(hidden := values[-1] @ layer[:-1])
        np.maximum(np.add(hidden, layer[-1], out=hidden), 0, out=hidden)
    scores = values[-1] @ layers[-1][:-1] + layers[-1][-1]
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _LEAST_SCORE))
    return [*values, odds / odds.sum(axis=1, keepdims=True)]
