"""Turn the namer's probabilities into ones that hold on cases that it has not learned from."""

from dataclasses import dataclass

import numpy as np

_LEAST = 1e-5
_PRIOR_WEIGHT = 1e-3
"""The pull towards the expected values. It decides where the cases show no error at all."""
_ITERATIONS = 50


@dataclass(frozen=True)
class Calibration:
    """A name's log odds of being right are `slope` times those that the namer gives it, plus `offset`."""

    slope: float
    offset: float

    @classmethod
    def expected(cls, case_count: int) -> "Calibration":
        """Return what atlases of so many brains showed, for one that has no case to spare."""
        return cls(0.7 - 0.3 / case_count, -0.6 / case_count)

    def fitted(self, chances: np.ndarray, right: np.ndarray) -> "Calibration":
        """Fit a logistic curve to the `chances` that some names had, and the share of each that was `right`."""
        prior = np.array([self.slope, self.offset])
        terms = np.column_stack([_log_odds(chances), np.ones(len(chances))])
        found = prior.copy()
        count = max(len(chances), 1)
        pull = _PRIOR_WEIGHT * np.eye(2)
        for _ in range(_ITERATIONS):
            expected = _logistic(terms @ found)
            gradient = terms.T @ (expected - right) / count + pull @ (found - prior)
            curvature = (terms.T * expected * (1 - expected)) @ terms / count + pull
            step = np.linalg.solve(curvature, gradient)
            found -= step / max(1, 4 * np.abs(step).max())  # Newton's full step can overshoot.
        return Calibration(max(float(found[0]), 0.0), float(found[1]))

    def apply(self, chances: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Correct (N, C) probabilities, given the name that each node has. The others keep their proportions."""
        rows, corrected = np.arange(len(names)), chances + _LEAST**2
        own = _logistic(self.slope * _log_odds(chances[rows, names]) + self.offset)
        corrected[rows, names] = 0
        corrected *= ((1 - own) / corrected.sum(axis=1))[:, None]
        corrected[rows, names] = own
        return corrected


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return np.log(chances.clip(_LEAST) / (1 - chances).clip(_LEAST))


def _logistic(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2
