"""Choose and group classes, by name or by value."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.volume import Volume

Choice = str | int | Iterable[str | int] | Mapping[str, str | int | Iterable[str | int]]
"""Text such as `"aorta=1+2,rest"`, a list of such texts and values, or the members of each named group."""

_REST = "rest"
_VALUES = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")


@dataclass(frozen=True)
class Selection:
    """The classes to keep, and those that count as one. Without items it keeps everything as it is.

    Attributes
    ----------
    items : tuple of str
        Each is a value, a range such as `3-7`, a name, a group such as `1+2` or `aorta=1+2`, or `rest`
        for all other classes, each on its own. A group takes its lowest value.

    Examples
    --------
    >>> Selection.of("aorta=true lumen+2,rest").resolve([1, 2, 5], {1: "True_lumen", 5: "SMA"})
    ({1: 1, 2: 1, 5: 5}, {1: 'aorta', 5: 'SMA'})
    """

    items: tuple[str, ...] = ()

    @classmethod
    def of(cls, choice: "Choice | Selection | None") -> "Selection":
        """Read a choice. Commas part the items of a text; a name that holds one goes in double quotes."""
        if choice is None or isinstance(choice, Selection):
            return choice or cls()
        if isinstance(choice, Mapping):
            return cls(tuple(f"{name}={'+'.join(_texts(members))}" for name, members in choice.items()))
        texts = [" ".join(text.split()) for text in _texts(choice)]
        cells = (cell.strip() for text in texts for cell in next(csv.reader([text], skipinitialspace=True)))
        items = tuple(filter(None, cells))
        if texts and not items:
            raise InputError("the choice of classes is empty. Name some, such as 1,2 or aorta=1+2,rest.")
        return cls(items)

    def __bool__(self) -> bool:
        return bool(self.items)

    def resolve(
        self, present: Iterable[int], names: Mapping[int, str]
    ) -> tuple[dict[int, int], dict[int, str]]:
        """Return the new value of each class that stays, and the new names.

        A value that a map lacks is no error, as a patient may lack a vessel. An unknown name is one.
        """
        known = sorted({*map(int, present), *names} - {0})
        values: dict[int, int] = {}
        titles: dict[int, str] = {}
        keeps_rest = not self.items
        for item in self.items:
            if name_key(item) == _REST and not _named(item, names):
                keeps_rest = True
                continue
            for title, first, members in _groups(item, known, names):
                if twice := values.keys() & members:
                    raise InputError(f"class {min(twice)} is chosen twice, the second time by {item!r}.")
                values |= dict.fromkeys(members, first)
                titles[first] = title
        for value in set(known) - values.keys() if keeps_rest else ():
            values[value], titles[value] = value, names.get(value, "")
        return dict(sorted(values.items())), {
            value: title for value, title in sorted(titles.items()) if title
        }

    def apply(self, volume: Volume, names: Mapping[int, str] | None = None) -> Volume:
        """Return the volume with the chosen classes alone. `names` stand in for its own."""
        if not self.items:
            return volume
        labels = volume.foreground
        values, titles = self.resolve(labels.classes, volume.names if names is None else names)
        table = np.array([values.get(value, 0) for value in labels.classes.tolist()], np.int64)
        chosen = labels.relabelled(table[np.searchsorted(labels.classes, labels.values)])
        return replace(volume, foreground=chosen, names=titles)


def _texts(choice: str | int | Iterable[str | int]) -> list[str]:
    return (
        [str(one) for one in choice]
        if isinstance(choice, Iterable) and not isinstance(choice, str)
        else [str(choice)]
    )


def _groups(item: str, known: list[int], names: Mapping[int, str]) -> list[tuple[str, int, set[int]]]:
    """Return the name, the value and the members of each class that an item makes."""
    if _named(item, names) or not {"=", "+"} & set(item):
        return [(names.get(value, ""), value, {value}) for value in _members(item, known, names)]
    title, _, listed = (part.strip() for part in item.rpartition("="))
    words = [listed] if _named(listed, names) else listed.split("+")
    members = sorted({value for word in words for value in _members(word.strip(), known, names)})
    title = title or " + ".join(names.get(value) or str(value) for value in members)
    return [(title, members[0], set(members))]


def _members(word: str, known: list[int], names: Mapping[int, str]) -> list[int]:
    named = _named(word, names)
    if not (match := _VALUES.fullmatch(word)):
        if named:
            return named
        close = get_close_matches(word, list(names.values()), 3) or list(names.values())[:12]
        remedy = (
            f"Known names include {', '.join(map(repr, close))}." if names else "Give values, or --names."
        )
        raise InputError(f"no class is named {word!r}. {remedy}")
    low, high = int(match[1]), int(match[2] or match[1])
    if named and named != [low]:
        raise InputError(f"{word!r} reads as a value, but is also the name of class {named[0]}. Rename it.")
    if not 0 < low <= high:
        raise InputError(f"{word!r} chooses no class. Values start at 1, and a range runs upwards.")
    # The range's start stays, so that a group has the same value in a case that lacks that class.
    return sorted({low, *(value for value in known if low <= value <= high)})


def _named(word: str, names: Mapping[int, str]) -> list[int]:
    exact = [value for value, name in names.items() if value and name == word]
    return exact or [value for value, name in names.items() if value and name_key(name) == name_key(word)]
