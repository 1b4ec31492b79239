"""What a long job is given by its caller: hardware to use, and a way to show progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given a stage's description and size, opens it and yields the function that counts one step."""


@dataclass(frozen=True)
class Hardware:
    """What a job may use. It is no setting of a run, which may be continued on other hardware.

    Attributes
    ----------
    device : {"cuda", "mps", "cpu"}, optional
        By default the first of these that there is.
    gpus : int
        How many CUDA devices train together.
    threads : int, optional
        By default all cores, and at most 8 for a network on a CPU.
    """

    device: str | None = None
    gpus: int = 1
    threads: int | None = None


AUTOMATIC = Hardware()


def silent(description: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    """Show no progress."""
    return nullcontext(lambda: None)


def duration(seconds: float) -> str:
    """Say a time in its natural unit.

    Examples
    --------
    >>> duration(42), duration(600), duration(4e6)
    ('42 s', '10 min', '46 days')
    """
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
