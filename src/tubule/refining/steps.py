"""The steps of refining, each with a strength or switched off."""

from dataclasses import dataclass

_OPTIONAL = ("outline", "rename", "prune", "bridge", "sweep")


@dataclass(frozen=True)
class Steps:
    """How an atlas refines. A step whose value is None is left out.

    Attributes
    ----------
    outline : float or None
        Redraw the foreground where its probability, all classes together, is at least this.
    rename : float or None
        Name the tree's stretches. The value weighs the input's own names against the atlas's.
    prune : float or None
        Remove stretches that are no vessel. The value is a handicap for that verdict, in nats.
    bridge : float or None
        Join pieces of a class through voxels with at least this probability of foreground.
    sweep : float or None
        Merge or remove specks, and a class's surplus pieces that hold less than this share of it.
    smoothing, plausibility : float
        What a change of name costs, and what an unusual number or size of pieces costs.
    borders : float
        A voxel keeps its own class if its node has at least this probability of that class.
    strict : bool
        Whether pieces are surplus beyond the median number, rather than the 95th percentile.
    informed : bool
        Whether a namer that has learned from a model's predictions is shown the input's names.
    """

    outline: float | None = None
    rename: float | None = 1.0
    prune: float | None = 1.0
    bridge: float | None = 0.2
    sweep: float | None = 0.1
    smoothing: float = 0.1
    plausibility: float = 0.015
    borders: float = 0.2
    strict: bool = False
    informed: bool = True

    @property
    def kept(self) -> tuple[str, ...]:
        """The names of the steps that are not left out."""
        return tuple(name for name in _OPTIONAL if getattr(self, name) is not None)


FOR_BARE_MASKS = Steps(prune=3.0, smoothing=0.04, plausibility=0.0)
"""Every voxel of a mask is someone's vessel, so it takes long odds to leave one unnamed. And a mask that a person
drew has few flaws to smooth over."""
