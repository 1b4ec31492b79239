import numpy as np
import pytest

from tubule.errors import InputError
from tubule.findings.differences import Patch, labels_from_text, labels_to_text
from tubule.foreground import Foreground


@pytest.mark.parametrize("shape", [(7, 9), (5, 6, 7)])
@pytest.mark.parametrize("classes", [1, 2, 5])
def test_a_stored_patch_gives_back_the_earlier_map(shape, classes):
    before, after = np.random.default_rng(classes).integers(0, classes, (2, *shape)) * 2**40
    text = Patch.between(Foreground.from_array(before), Foreground.from_array(after)).to_text()
    restored = Patch.from_text(text, shape).undone(Foreground.from_array(after))
    assert np.array_equal(restored.to_array(), before)


@pytest.mark.parametrize("since", [[[1, 4, 0]], [[1, 3, 4]]])
def test_a_patch_does_not_fit_a_map_that_has_changed_there_since(since):
    patch = Patch.between(Foreground.from_array([[1, 1, 2]]), Foreground.from_array([[1, 3, 0]]))
    assert patch.undone(Foreground.from_array(since)) is None


@pytest.mark.parametrize(("cut", "shape"), [(None, (2, 4)), (None, (8, 2)), (12, (4, 4))])
def test_text_that_is_damaged_or_of_another_shape_is_refused(cut, shape):
    text = labels_to_text(Foreground.from_array(np.ones((4, 4), int)))
    with pytest.raises(InputError, match="damaged"):
        labels_from_text(text[:cut], shape)
