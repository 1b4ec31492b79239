import numpy as np
import pytest

from tubule.foreground import Foreground
from tubule.refining.pieces import painted


@pytest.mark.parametrize("seed", range(6))
def test_painting_a_mask_gives_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    mask = rng.integers(3, size=(4, 5, 9)[seed % 2 :]) * (seed > 0)
    labels = rng.integers(3, size=np.count_nonzero(mask))
    expected = np.zeros_like(mask)
    expected[mask > 0] = labels
    found, wanted = painted(Foreground.from_array(mask), labels), Foreground.from_array(expected)
    assert np.array_equal(found.runs, wanted.runs) and np.array_equal(found.values, wanted.values)
