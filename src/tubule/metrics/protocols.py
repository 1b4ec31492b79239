"""What to score and by which rules. A challenge's protocol is one row of data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from tubule.errors import InputError, check_choice
from tubule.metrics.catalogue import METRICS
from tubule.metrics.surfaces import CONVENTIONS

AXIS_ORDERS = ("lps", "xyz", "zyx", "given")


@dataclass(frozen=True)
class Protocol:
    """The rules of a scoring.

    Attributes
    ----------
    metrics : tuple of str
        The scores of the summary. Each is a mean over classes, unless `merged` names it.
    merged : tuple of str
        Scores that the summary takes from the merged foreground.
    on_both : tuple of str
        Scores that are reported for each class and for the merged foreground alike.
    classes : {"either", "truth", "binary"}
        Average over the classes in either map or in the truth, or treat all foreground as one class.
    highest_class : int or None
        Classes above this are not scored.
    surface : str
        The surface convention: "monai", "medpy", "topcow" or "surface_distance".
    tolerance : float or None
        The tolerance of NSD, in mm.
    penalty : float or None
        The distance in mm of a class that only one map has. With None it is inf, and enters means as the
        diagonal of the volume.
    smoothing : float
        Added to both sides of a ratio of voxel counts.
    keep_components : bool
        A component that thinning erases keeps its deepest voxel.
    largest_component : tuple of str
        Scores for which only the prediction's largest component counts.
    cldice_on_tree : bool
        clDice takes the truth's centreline from the airway tree, and does not thin each truth class.
    truth_is_one_piece : bool
        The Betti-0 error is measured against 1.
    axis_order : {"lps", "xyz", "zyx", "given"}
        How volumes are thinned: reoriented to LPS, in their index order, or in its reverse. Scores say
        "given" where the maps could not be turned, as arrays cannot.
    percent : bool
        Tables show shares in percent. Stored values are always fractions.
    ranked : tuple of str
        The scores by which the challenge ranks, with those that Tubule lacks in words. By default, all.
    ranked_by : {"mean_rank", "mean_score"}
        Order methods by the mean of their ranks in those scores, or by the mean of the scores themselves.
    """

    name: str
    metrics: tuple[str, ...] = ("dice", "cldice", "hd95", "betti0_error")
    merged: tuple[str, ...] = ()
    on_both: tuple[str, ...] = ()
    classes: Literal["either", "truth", "binary"] = "either"
    highest_class: int | None = None
    surface: str = "monai"
    tolerance: float | None = None
    penalty: float | None = None
    smoothing: float = 0.0
    keep_components: bool = False
    largest_component: tuple[str, ...] = ()
    cldice_on_tree: bool = False
    truth_is_one_piece: bool = False
    axis_order: str = "xyz"
    percent: bool = False
    ranked: tuple[str, ...] = ()
    ranked_by: Literal["mean_rank", "mean_score"] = "mean_rank"

    def __post_init__(self) -> None:
        if not self.metrics:
            raise InputError(f"metrics is empty, but must name some of {', '.join(METRICS)}.")
        for metric in self.metrics:
            check_choice("metric", metric, METRICS)
        check_choice("classes", self.classes, ("either", "truth", "binary"))
        check_choice("surface", self.surface, CONVENTIONS)
        check_choice("axis_order", self.axis_order, AXIS_ORDERS)
        check_choice("ranked_by", self.ranked_by, ("mean_rank", "mean_score"))
        if self.ranked_by == "mean_score" and {METRICS[one].kind for one in self.ranking_metrics} != {
            "share"
        }:
            raise InputError('ranked_by is "mean_score", but only shares such as Dice can be averaged.')
        for name, value in (("tolerance", self.tolerance), ("penalty", self.penalty)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{name} is {value}, but must be a finite distance in mm, at least 0.")
        if "nsd" in self.metrics and self.tolerance is None:
            raise InputError("nsd has no natural tolerance. Give one in mm with `tolerance` (--tolerance).")

    def is_merged(self, metric: str) -> bool:
        """Say whether the summary takes a score from the whole foreground."""
        return metric in self.merged or METRICS[metric].needs_tree

    @property
    def has_distances(self) -> bool:
        """Whether any score depends on the voxels' size."""
        return any(METRICS[name].kind == "distance" or name == "nsd" for name in self.metrics)

    @property
    def class_metrics(self) -> list[str]:
        """The scores of each class."""
        return [name for name in self.metrics if not self.is_merged(name) or name in self.on_both]

    @property
    def merged_metrics(self) -> list[str]:
        """The scores of the whole foreground."""
        return [name for name in self.metrics if self.is_merged(name) or name in self.on_both]

    @property
    def ranking_metrics(self) -> list[str]:
        """The scores that decide a ranking: the challenge's, if any of them is computed."""
        return [name for name in self.metrics if name in self.ranked] or list(self.metrics)

    @property
    def omitted(self) -> list[str]:
        """The titles of the scores that the challenge ranks by, but that are not computed."""
        lacking = (name for name in self.ranked if name not in self.metrics)
        return [METRICS[name].title if name in METRICS else name for name in lacking]

    @property
    def empty_class_rule(self) -> str:
        """What a class scores that a map lacks, in words."""
        distance = "inf (the volume's diagonal in means)" if self.penalty is None else f"{self.penalty:g} mm"
        alone = "in the truth alone" if self.classes == "truth" else "in only one map"
        absent = "that the truth lacks" if self.classes == "truth" else "in neither map"
        return f"A class {alone} scores overlap 0 and distance {distance}. A class {absent} is left out."

    def to_json(self) -> dict[str, Any]:
        """Return the settings, with the rules that they imply in words."""
        return asdict(self) | {
            "connectivity": "foreground 26 and background 6 in 3D; 8 and 4 in 2D",
            "thinning": "Lee in 3D and Zhang-Suen in 2D, as in scikit-image",
            "empty_class_rule": self.empty_class_rule,
            "omitted": self.omitted,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Protocol":
        """Undo `to_json`. Format 1 listed the scores that were `unranked`."""
        if unranked := stored.get("unranked"):
            stored = {**stored, "ranked": [name for name in stored["metrics"] if name not in unranked]}
        known = {name: value for name, value in stored.items() if name in cls.__dataclass_fields__}
        tuples: dict[str, Any] = {
            name: tuple(value) for name, value in known.items() if isinstance(value, list)
        }
        return cls(**(known | tuples))


_TOPCOW = Protocol(
    "topcow", merged=("cldice",), on_both=("dice", "hd95", "betti0_error"), surface="topcow", penalty=90.0
)
_TOPCOW_LACKING = ("detection F1", "graph classification accuracy", "topology match rate")
_RATES = ("tree_length_detected", "branches_detected")
_ATM22 = (*_RATES, "dice", "precision", "sensitivity")
_ATM26 = ("dice", "cldice", *_RATES, "betti0_error")
_NAMING = (
    "branch_accuracy",
    "branch_f1",
    "subtree_consistency",
    "topological_distance",
    "hierarchy_accuracy",
)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default", merged=("cldice",), on_both=("cldice",), keep_components=True, axis_order="lps"),
        replace(_TOPCOW, name="paper", percent=True),
        replace(_TOPCOW, ranked=(*_TOPCOW.metrics, *_TOPCOW_LACKING)),
        Protocol("aortaseg24", ("dice",), classes="truth", highest_class=23, ranked=("dice", "nsd")),
        Protocol(
            "atm22",
            _ATM22,
            classes="binary",
            smoothing=1e-5,
            largest_component=_ATM22,
            percent=True,
            ranked=(*_RATES, "dice", "precision"),
            ranked_by="mean_score",
        ),
        Protocol(
            "atm26_track1",
            _ATM26,
            classes="binary",
            smoothing=1e-5,
            largest_component=_RATES,
            cldice_on_tree=True,
            truth_is_one_piece=True,
            axis_order="zyx",
            ranked=_ATM26,
        ),
        Protocol(
            "atm26_track2",
            ("dice", "cldice", *_NAMING),
            classes="truth",
            highest_class=20,
            smoothing=1e-5,
            largest_component=_NAMING,
            cldice_on_tree=True,
            axis_order="zyx",
            ranked=("dice", "cldice", *_NAMING),
        ),
    )
}


def choose_protocol(
    protocol: str | Protocol | None = None,
    *,
    metrics: str | Sequence[str] | None = None,
    surface: str | None = None,
    tolerance: float | None = None,
    penalty: float | None = None,
    largest_component: bool | None = None,
    axis_order: str | None = None,
    binary: bool = False,
) -> Protocol:
    """Return a protocol with the settings that are given changed. A `tolerance` alone adds NSD."""
    if not isinstance(protocol, Protocol):
        check_choice("protocol", protocol or "default", PROTOCOLS)
        protocol = PROTOCOLS[protocol or "default"]
    if metrics is None:
        metrics = protocol.metrics if tolerance is None else (*protocol.metrics, "nsd")
    names = tuple(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    if largest_component is None and protocol.largest_component == protocol.metrics:
        largest_component = True  # A rule for all of its scores also holds for those that are added.
    changes: dict[str, Any] = {
        "metrics": names,
        "surface": surface,
        "tolerance": tolerance,
        "penalty": penalty,
        "largest_component": None if largest_component is None else names if largest_component else (),
        "axis_order": axis_order,
        "classes": "binary" if binary else None,
        "ranked_by": "mean_rank" if protocol.ranked and not set(names) & set(protocol.ranked) else None,
    }
    return replace(protocol, **{name: value for name, value in changes.items() if value is not None})
