"""What to trace in a label map, and what to keep of it: the options that skeletons and measuring share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.selection import Choice, Selection
from tubule.skeleton.graph import Root, Route, Skeleton, rooted
from tubule.skeleton.methods import Method, skeletonize
from tubule.volume import Volume


class Vessels(NamedTuple):
    """The chosen classes, their skeleton, the path through it if one was asked for, and the map as given."""

    volume: Volume
    whole: Skeleton
    route: Route | None
    given: Volume | None = None

    def kept(self) -> Skeleton:
        """Return the path's skeleton if there is one, or else the whole."""
        return self.whole.along(self.route) if self.route else self.whole


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """The options of `skeletonize`, and what comes before and after it.

    Attributes
    ----------
    classes : str, list or mapping, optional
        The classes to keep and to group, such as `"aorta=1+2,rest"`. See `tubule.selection.Selection`.
    root : point, class or list of them, optional
        Where the trees start: at a point, or at the proximal end of a class. Two or three bare numbers are a point.
    path : (point, point), optional
        Keep only the way between these.
    ras : bool
        The points are RAS mm and not array indices.
    prune : float, optional
        Remove the spurs shorter than this, in mm.
    method, preset, loops, merge_classes, open_faces
        As in `skeletonize`.
    """

    classes: Choice | None = None
    root: Root | Sequence[Root] | None = None
    path: tuple[ArrayLike, ArrayLike] | None = None
    ras: bool = False
    prune: float | None = None
    method: Method = "mpc"
    preset: str | tuple[float, float] | None = None
    loops: bool = True
    merge_classes: bool = False
    open_faces: bool = False

    def __post_init__(self) -> None:
        if self.path is not None and len(self.path) != 2:
            raise InputError(f"path is {self.path}, but must be two points: its start and its end.")

    def trace(self, volume: Volume, threads: int | None = None) -> Vessels:
        """Choose the classes, trace them, and find the root and the path."""
        chosen = Selection.of(self.classes).apply(volume)
        skeleton = skeletonize(
            chosen,
            method=self.method,
            preset=self.preset,
            loops=self.loops,
            merge_classes=self.merge_classes,
            open_faces=self.open_faces,
            threads=threads,
        )
        skeleton = rooted(skeleton, self.root, ras=self.ras)
        if self.path is not None:  # A path has no spurs, and pruning could take its end away.
            return Vessels(chosen, skeleton, skeleton.path(*self.path, ras=self.ras), volume)
        return Vessels(chosen, skeleton if self.prune is None else skeleton.pruned(self.prune), None, volume)
