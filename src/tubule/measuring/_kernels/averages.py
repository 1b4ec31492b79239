"""Average sections along their branch."""

import math

import numpy as np

from tubule._kernels.jit import kernel


@kernel
def average_along(
    values: np.ndarray, stretches: np.ndarray, sigmas: np.ndarray, diameters: np.ndarray, tolerance: float
) -> np.ndarray:
    """Average each row with the neighbours that share its number in `stretches`.

    Their weights fall off as a Gaussian of `sigmas` rows, and of `tolerance` in the difference of `diameters`.
    """
    averages = np.zeros_like(values)
    for at in range(len(values)):
        total, reach = 0.0, int(2.2 * sigmas[at])
        for other in range(max(at - reach, 0), min(at + reach + 1, len(values))):
            if stretches[other] == stretches[at]:
                apart, unlike = (other - at) / sigmas[at], (diameters[other] - diameters[at]) / tolerance
                weight = np.float32(math.exp(-0.5 * (apart**2 + unlike**2)))
                total += weight
                for column in range(values.shape[1]):
                    averages[at, column] += weight * values[other, column]
        for column in range(values.shape[1]):
            averages[at, column] /= np.float32(total)
    return averages
