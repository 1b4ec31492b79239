"""The user's class values, and the consecutive ones that a network needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tubule.errors import InputError, check_format
from tubule.foreground import Foreground
from tubule.geometry.numbering import renumbered
from tubule.volume import Labels, as_foreground

_VERSION = 1


@dataclass(frozen=True)
class Classes:
    """Network class `n`, counted from 1, is the user's value `values[n - 1]`.

    Examples
    --------
    >>> classes = Classes((7, 300))
    >>> classes.encode([[0, 300, 7]]).to_array().tolist()
    [[0, 2, 1]]
    >>> classes.decode([[0, 2, 1]]).to_array().tolist()
    [[0, 300, 7]]
    """

    values: tuple[int, ...]
    names: dict[int, str] = field(default_factory=dict)
    ignore: int | None = None

    def encode(self, labels: Labels) -> Foreground:
        """Number the classes from 1. The ignore label comes last, as nnU-Net wants it."""
        foreground = as_foreground(labels)
        values = self.values if self.ignore is None else (*self.values, self.ignore)
        if unknown := set(foreground.classes.tolist()) - set(values):
            raise InputError(f"the label {min(unknown)} occurs, but the classes are {list(values)}.")
        return renumbered(foreground, {value: number for number, value in enumerate(values, 1)})

    def decode(self, labels: Labels) -> Foreground:
        """Bring a prediction back to the user's values."""
        return renumbered(as_foreground(labels), dict(enumerate(self.values, 1)))

    def nnunet_labels(self) -> dict[str, int]:
        """Return the "labels" entry of a dataset.json for the encoded classes."""
        labels = {"background": 0}
        for number, value in enumerate(self.values, 1):
            name = self.names.get(value, f"class {value}")
            while name in labels or name == "ignore":
                name += f" {value}"
            labels[name] = number
        return labels if self.ignore is None else labels | {"ignore": len(self.values) + 1}

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        names = {str(value): name for value, name in self.names.items()}
        return {
            "format_version": _VERSION,
            "values": list(self.values),
            "names": names,
            "ignore": self.ignore,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Classes":
        """Read what `to_json` gave."""
        check_format(data, _VERSION, "the list of classes")
        return cls(
            tuple(data["values"]), {int(key): name for key, name in data["names"].items()}, data["ignore"]
        )
