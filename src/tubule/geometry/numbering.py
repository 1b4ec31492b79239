"""Make class values mean the same in different files."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from tubule.checks import are_binary_masks, name_key
from tubule.foreground import Foreground
from tubule.geometry.grids import onto_grid
from tubule.volume import Volume


def renumbered(foreground: Foreground, mapping: Mapping[int, int]) -> Foreground:
    """Replace the classes that `mapping` lists."""
    if all(old == new for old, new in mapping.items()):
        return foreground
    table = np.array([mapping.get(value, value) for value in foreground.classes.tolist()], np.int64)
    return foreground.relabelled(table[np.searchsorted(foreground.classes, foreground.values)])


def numbering_by_name(own: Mapping[int, str], names: Mapping[int, str]) -> dict[int, int]:
    """Map the values of a file that names its classes to those that `names` gives the same names.

    If no name is shared, `names` merely renames, and nothing moves. Otherwise a class that `names` lacks
    keeps its value if that is free.

    >>> numbering_by_name({1: "Vein", 2: "artery", 3: "duct"}, {1: "artery", 3: "vein"})
    {1: 3, 2: 1, 3: 4}
    """
    value_of = {name_key(name): value for value, name in names.items()}
    found = {
        value: value if name_key(names.get(value, "")) == name_key(name) else value_of[name_key(name)]
        for value, name in own.items()
        if name_key(name) in value_of
    }
    fresh = itertools.count(max([0, *own, *names]) + 1)
    return {value: found.get(value) or (next(fresh) if found and value in names else value) for value in own}


def with_names(volume: Volume, names: Mapping[int, str]) -> Volume:
    """Return `volume` with the values and names of `names`."""
    mapping = numbering_by_name(volume.names, names)
    own = {mapping[value]: name for value, name in volume.names.items()}
    return Volume(renumbered(volume.foreground, mapping), volume.grid, dict(sorted({**own, **names}.items())))


def is_placeholder(value: int, name: str) -> bool:
    """Tell whether a name is Slicer's default, which says no more than the value does."""
    return name_key(name) == f"segment {value}"


def common_numbering(
    present: Mapping[str, Collection[int]],
    named: Mapping[str, Mapping[int, str]],
    declared: Mapping[int, str],
) -> tuple[dict[str, dict[int, int]], dict[int, str]]:
    """Return each case's new values, such that one value is one structure throughout, and their names.

    `present` gives the values in each case, and `named` the names that its file gives them.
    """
    names = dict(declared)
    value_of = {name_key(name): value for value, name in declared.items()}
    highest = max([0, *declared, *(value for case in present for value in (*present[case], *named[case]))])
    numbering: dict[str, dict[int, int]] = {case: {} for case in present}
    for case, own in named.items():
        for value, name in own.items():
            key = name_key(name)
            is_in_place = value in names and name_key(names[value]) == key
            if value in declared or is_placeholder(value, name) or is_in_place:
                continue
            if key not in value_of or sum(name_key(other) == key for other in own.values()) > 1:
                if value in names:
                    highest += 1
                    value_of[key] = highest
                else:
                    value_of[key] = value
                names[value_of[key]] = name
            if value_of[key] != value:
                numbering[case][value] = value_of[key]
    whites = Counter(value for values in present.values() for value in values)
    if whites and len(names) <= 1 and are_binary_masks(present.values()):
        white = max(whites, key=lambda value: (whites[value], value))
        numbering = {case: dict.fromkeys(set(values) - {white}, white) for case, values in present.items()}
        names = dict.fromkeys([white], *names.values()) if names else {}
    return numbering, dict(sorted(names.items()))


def match_labels(
    prediction: Volume,
    truth: Volume,
    *,
    resample: bool = False,
    sources: tuple[object, object] = ("prediction", "truth"),
) -> Volume:
    """Return `prediction` on the grid of `truth`, and in its class values.

    Classes that both files name are matched by name. Two binary masks are one class, whether each is
    stored as 1 or as white.
    """
    matched = with_names(onto_grid(prediction, truth.grid, resample=resample, sources=sources), truth.names)
    own, wanted = matched.foreground.classes.tolist(), truth.foreground.classes.tolist()
    if own and wanted and own[0] not in truth.names and are_binary_masks([own, wanted]):
        return Volume(renumbered(matched.foreground, {own[0]: wanted[0]}), truth.grid, truth.names)
    return matched
