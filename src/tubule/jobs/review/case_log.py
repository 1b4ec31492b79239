"""A case's log: where its review started, and each correction since. It is all that a later session needs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from tubule.errors import InputError, check_format

FORMAT = 1


def now() -> str:
    """Return the time as the logs give it."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


class Rating(NamedTuple):
    """How sure a case's first names are. An atlas that does not fit gives no figure."""

    expected_dice: float | None = None
    misfit: bool = False

    @classmethod
    def of(cls, expected_dice: float | None, note: str | None) -> "Rating":
        """Rate a case by what refining said about it."""
        return cls(expected_dice, expected_dice is None and note is not None)

    @property
    def order(self) -> tuple[bool, bool, float]:
        """Sorts misfits first, then the least sure, and last the cases of which nothing is known."""
        return not self.misfit, self.expected_dice is None, self.expected_dice or 0


@dataclass(frozen=True)
class CaseLog:
    """What `review/logs/CASE.json` holds. Voxels are text, as `tubule.findings.differences` writes them.

    Attributes
    ----------
    input, outline : str
        The input's file name, and a digest of its mask.
    output : str
        The name of the label file that exists while the case is confirmed.
    confirmed : str or None
        When the case was confirmed as it stands.
    classes : list of int
        Those that it has now.
    corrections, undone : list of dict
        Each has its `time`, `action`, `text`, `point` and number of `voxels`, the classes that those had
        (`from`) and got (`to`), and its `patch`.
    start, unrefined : str
        The labels that the reviewer was shown first; and those before refining, or None.
    """

    case: str
    input: str
    outline: str
    output: str
    confirmed: str | None = None
    classes: list[int] = field(default_factory=list)
    corrections: list[dict[str, Any]] = field(default_factory=list)
    undone: list[dict[str, Any]] = field(default_factory=list)
    expected_dice: float | None = None
    note: str | None = None
    doubts: list[dict[str, Any]] = field(default_factory=list)
    start: str = ""
    unrefined: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the file's content."""
        return {"format_version": FORMAT, **vars(self)}

    @classmethod
    def from_json(cls, stored: Any, source: object) -> "CaseLog":
        """Read what `to_json` gave."""
        stored = check_format(stored, FORMAT, source)
        if missing := cls.__dataclass_fields__.keys() - stored.keys():
            raise InputError(f"{source} is damaged: it lacks '{min(missing)}'.")
        return cls(**{name: stored[name] for name in cls.__dataclass_fields__})
