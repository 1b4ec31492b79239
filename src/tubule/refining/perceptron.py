"""A small classifier in plain NumPy, so that an atlas is learned and applied without torch."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_BATCH = 256
_RATE = 4e-3
_DECAY = 0.4
_MOMENTUM, _MEMORY = 0.9, 0.99

Layers = Sequence[np.ndarray]
"""The weights of each layer, with its biases as the last row."""


def classify(layers: Layers, features: np.ndarray) -> np.ndarray:
    """Return (N, classes) probabilities."""
    return _activations(layers, features)[-1]


def fit(
    features: np.ndarray, targets: np.ndarray, *, hidden: Sequence[int], steps: int, rng: np.random.Generator
) -> Layers:
    """Learn (N, classes) shares from (N, F) features, by AdamW on the cross-entropy."""
    mean, deviation = features.mean(axis=0, dtype=np.float32), features.std(axis=0, dtype=np.float32)
    # A feature that hardly varied here may vary elsewhere, and must not be magnified for it.
    deviation = np.maximum(deviation, 0.1)
    widths = [features.shape[1], *hidden, targets.shape[1]]
    layers = [
        rng.normal(0, rows**-0.5, (rows + 1, columns)).astype(np.float32)
        for rows, columns in pairwise(widths)
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(steps):
        rows = rng.integers(len(features), size=_BATCH)
        activations = _activations(layers, (features[rows] - mean) / deviation)
        slope = (activations.pop() - targets[rows]) / np.float32(_BATCH)
        rate = _RATE * min((step + 1) / 100, 1 - step / steps)
        for layer, (first, second), inputs in reversed(list(zip(layers, moments, activations, strict=True))):
            gradient = np.vstack([inputs.T @ slope, slope.sum(axis=0)])
            if layer is not layers[0]:
                slope = slope @ layer[:-1].T * (inputs > 0)
            first += (1 - _MOMENTUM) * (gradient - first)
            second += (1 - _MEMORY) * (gradient * gradient + 1e-14 - second)
            layer -= rate * (first / np.sqrt(second) + _DECAY * layer)
    layers[0][:-1] /= deviation[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return layers


def _activations(layers: Layers, features: np.ndarray) -> list[np.ndarray]:
    values = [features]
    for layer in layers[:-1]:
        values.append(hidden := values[-1] @ layer[:-1])
        np.maximum(np.add(hidden, layer[-1], out=hidden), 0, out=hidden)
    scores = values[-1] @ layers[-1][:-1] + layers[-1][-1]
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))  # Denormal numbers are slow.
    return [*values, odds / odds.sum(axis=1, keepdims=True)]
