"""Work out the axis and the class pairs of a mirror that knows left from right."""

import logging
import re
from collections.abc import Mapping, Sequence

from tubule.errors import InputError
from tubule.integrations.nnunet.settings import Mirror, Settings
from tubule.sides import side_pairs

_SIDED = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])", re.IGNORECASE)

log = logging.getLogger("tubule")


def choose_pairs(request: str, names: Mapping[int, str]) -> list[tuple[int, int]]:
    """Read "auto", "unpaired", or pairs such as "L-ICA:R-ICA,5:7", as pairs of the values in `names`."""
    if request == "unpaired":
        return []
    if request == "auto":
        pairs = side_pairs(dict(names))
        paired = {value for pair in pairs for value in pair}
        if alone := [name for value, name in names.items() if value not in paired and _SIDED.search(name)]:
            raise InputError(
                f"{', '.join(alone)}: no class is named as the other side, so a mirror image would be wrong."
            )
        if not pairs and len(names) > 1:
            raise InputError(
                "no class names look like a left and a right. Give the pairs, as in --mirror 2:3,4:5, "
                "or --mirror unpaired if no class has a side."
            )
        return pairs
    values = {str(value): value for value in names} | {name: value for value, name in names.items()}
    pairs = []
    for text in request.split(","):
        words = [word.strip() for word in text.split(":")]
        if len(words) != 2 or not set(words) <= set(values):
            raise InputError(
                f"the mirror pair {text!r} must be two classes, as in A:B, among {', '.join(values)}."
            )
        pairs.append((values[words[0]], values[words[1]]))
    if len({value for pair in pairs for value in pair}) < 2 * len(pairs):
        raise InputError(f"the mirror pairs {request!r} name a class twice.")
    return pairs


def choose_axis(settings: Settings, orientation: str | None, ndim: int) -> int:
    """Return the array axis of the training files that runs between left and right."""
    from_header = next((axis for axis, code in enumerate(orientation or "") if code in "LR"), None)
    if from_header is not None and settings.mirror_axis is not None:
        raise InputError("the files say which axis runs from left to right, so leave out --mirror-axis.")
    axis = settings.mirror_axis if from_header is None else from_header
    if axis is None or axis not in range(ndim):
        raise InputError(
            f"the files do not say which axis runs from left to right. Give --mirror-axis, 0 to {ndim - 1}."
        )
    return axis


def plan_mirror(
    settings: Settings,
    *,
    names: Mapping[int, str],
    encoded: Mapping[int, int],
    orientation: str | None,
    ndim: int,
    patch_axes: Sequence[int],
) -> Mirror | None:
    """Resolve and show the settings' mirror. `encoded` maps the user's values to the network's classes."""
    if settings.mirror is None:
        return None
    pairs = choose_pairs(settings.mirror, names)
    axis = choose_axis(settings, orientation, ndim)
    if axis not in patch_axes:
        raise InputError(
            "this 2D network sees slices across the left-right axis, so it has nothing to mirror."
        )
    swaps = ", ".join(f"{names[a]} with {names[b]}" for a, b in pairs)
    log.info(f"Mirroring flips left and right, and swaps {swaps or 'no classes'}.")
    return Mirror(list(patch_axes).index(axis), tuple((encoded[a], encoded[b]) for a, b in pairs))
