"""Refine labels that number their classes otherwise than the atlas does, and keep their numbers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.geometry.numbering import is_placeholder, numbering_by_name, renumbered
from tubule.refining.changes import UNNAMED, Place, Refined
from tubule.volume import Volume
from tubule.wording import class_name


def atlas_values(volume: Volume, names: Mapping[int, str]) -> dict[int, int]:
    """Return the value that each named class of a volume has among an atlas's `names`, if any differs.

    Raise `InputError` for a class that cannot be matched. If no name is shared, classes match by value.
    """
    own = {value: name for value, name in volume.names.items() if not is_placeholder(value, name)}
    values = numbering_by_name(own, names)
    if all(old == new for old, new in values.items()):
        return {}
    known = {*map(name_key, names.values()), UNNAMED}
    for value in volume.foreground.classes.tolist():
        if name_key(own.get(value, "")) not in known:
            raise InputError(
                f"its classes are numbered otherwise than the atlas's, and {class_name(value, own)} matches none "
                "of those by name. Rename it, use the atlas of these labels, or give --bare to name all anew."
            )
    return values


def in_values(volume: Volume, values: Mapping[int, int]) -> Volume:
    """Return a volume with its classes and their names under other values."""
    names = {values[value]: name for value, name in volume.names.items() if value in values}
    return Volume(renumbered(volume.foreground, values), volume.grid, names)


def in_own_values(refined: Refined, own: Mapping[int, str]) -> Refined:
    """Return a result in the values of its input's names. A class that those lack gets a value that is free."""
    values = numbering_by_name(refined.names, own)

    def own_place(place: Place) -> Place:
        other = place.other_label and values.get(place.other_label, place.other_label)
        return replace(place, label=values.get(place.label, place.label), other_label=other)

    opinion = refined.opinion
    if opinion:
        opinion = replace(
            opinion, values=np.array([values.get(value, value) for value in opinion.values.tolist()])
        )
    return replace(
        refined,
        foreground=renumbered(refined.foreground, values),
        names=dict(sorted((values[value], name) for value, name in refined.names.items())),
        changes=list(map(own_place, refined.changes)),
        doubts=list(map(own_place, refined.doubts)),
        confidence={values.get(value, value): chance for value, chance in refined.confidence.items()},
        opinion=opinion,
    )
