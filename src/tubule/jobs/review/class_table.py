"""The classes of a review. One value is one structure in all its cases, and keeps that meaning for good."""

import itertools
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tubule.checks import are_binary_masks, name_key
from tubule.errors import InputError
from tubule.geometry.numbering import is_placeholder
from tubule.refining import UNNAMED
from tubule.wording import class_name

MAX_NAME = 100
_CHANGING = threading.RLock()


@dataclass
class ClassTable:
    """Names by value, in the order in which they came; a class that is only a number has an empty name.

    `made` holds the values that the review chose itself. An input's bare number never means one of those.
    `names` is replaced and never changed, so that any thread may read it.
    """

    names: dict[int, str] = field(default_factory=dict)
    made: set[int] = field(default_factory=set)

    @property
    def named(self) -> dict[int, str]:
        """The classes that have a name."""
        return {value: name for value, name in sorted(self.names.items()) if name}

    def value_of(self, name: str) -> int | None:
        """Find a class by its name."""
        key = name_key(name)
        return next((value for value in self.names if name_key(class_name(value, self.names)) == key), None)

    def adopt(
        self, names: Mapping[int, str], present: Iterable[int] = (), *, declared: bool = False
    ) -> dict[int, int]:
        """Take in the classes of a file, and return the value that each has here. Names decide, then numbers.

        Slicer's "Segment_1" is no name, unless the names were `declared`, as a coronary tree's segments are.
        """
        telling = {
            value: name for value, name in names.items() if declared or not is_placeholder(value, name)
        }
        own = dict.fromkeys(present, "") | telling
        with _CHANGING:
            by_name = {name_key(name): value for value, name in self.named.items()}
            values, displaced = {}, {}
            for value, name in own.items():
                name = name or (class_name(value, {}) if value in self.made else "")
                here = self.names.get(value, "")
                if not name or name_key(here) == name_key(name):
                    values[value] = self._put(value, here)
                elif name_key(name) in by_name:
                    values[value] = by_name[name_key(name)]
                elif here or name == UNNAMED:
                    displaced[value] = name
                else:
                    values[value] = self._put(value, name)
            return values | {value: self._make(name, value) for value, name in displaced.items()}

    def add(self, name: str) -> int:
        """Return the class of a name that a reviewer typed, which is made if there is none."""
        name = " ".join(name.split())
        if not (name_key(name) and name.isprintable() and len(name) <= MAX_NAME):
            raise InputError(f"a name needs 1 to {MAX_NAME} printable characters.")
        if name_key(name) == "background":
            raise InputError("background is no class. Remove the selection instead.")
        with _CHANGING:
            return self.value_of(name) or self._make(name, None)

    def _make(self, name: str, wished: int | None) -> int:
        if wished is None or wished in self.names:
            # New classes go on from the others, and not from a mask's white.
            ordinary = [value for value in self.names if not are_binary_masks([[value]])]
            start = max(ordinary, default=0) + 1
            wished = next(value for value in itertools.count(start) if value not in self.names)
        self.made = self.made | {wished}
        return self._put(wished, name)

    def _put(self, value: int, name: str) -> int:
        if self.names.get(value) != name:
            self.names = self.names | {value: name}
        return value
