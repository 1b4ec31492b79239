"""The result of scoring one or several methods on the same cases: what a scores.json holds."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any

from tubule.metrics.catalogue import METRICS
from tubule.metrics.cohort import CaseScores, Cohort, estimate_from_json
from tubule.metrics.protocols import Protocol
from tubule.metrics.ranking import Difference, Rank, compare, rank
from tubule.metrics.scoring import FORMAT_VERSION, Row
from tubule.skeleton import Skeleton
from tubule.wording import as_float


@dataclass(frozen=True)
class Scope:
    """What was scored, besides the protocol's rules.

    Attributes
    ----------
    ignore : int or None
        The truth's value for voxels that count in neither map.
    classes : list of str
        The classes and groups that were chosen, if not all.
    found : dict
        For each setting that was found and not given, the file that had it, as seen from the truths' folder.
    left_out : list of str
        Truths that were not scored, because only cases with predictions were.
    folds : dict
        For each method that is a cross-validation, the number of folds that were pooled.
    """

    ignore: int | None = None
    classes: list[str] = field(default_factory=list)
    found: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    folds: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of one or several methods.

    Attributes
    ----------
    protocol : Protocol
    unit : {"mm", "pixels"}
    methods : dict of str to Cohort
        Each method's scores. The best comes first, or the one that was delivered.
    ranking : list of Rank
        Empty unless several methods compete.
    differences : list of dict
        Each score of each method minus that of each method before it, case by case.
    delivered : str or None
        The method that a run delivers. The others stand beside it, and are not ranked.
    scope : Scope
    skeletons : dict
        The truths' centrelines in LPS, if findings were asked for, for a report's view. They are not stored.
    """

    protocol: Protocol
    unit: str
    methods: dict[str, Cohort]
    ranking: list[Rank] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    delivered: str | None = None
    scope: Scope = field(default_factory=Scope)
    skeletons: Mapping[str, Skeleton] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls, methods: Mapping[str, Cohort], protocol: Protocol, unit: str, *, delivered: str | None = None
    ) -> "Evaluation":
        """Rank and compare methods that were scored on the same cases."""
        rows = {name: {case: own.summary for case, own in one.cases.items()} for name, one in methods.items()}
        ranking = rank(rows, protocol) if len(methods) > 1 and not delivered and all(rows.values()) else []
        order = [row.method for row in ranking] or sorted(methods, key=lambda name: name != delivered)
        pairs = [(later, earlier) for earlier, later in combinations(order, 2)]
        differences = compare(rows, pairs, protocol.metrics)
        return cls(protocol, unit, {name: methods[name] for name in order}, ranking, differences, delivered)

    def __repr__(self) -> str:
        values = ", ".join(f"{metric}={value:.4g}" for metric, value in self.summary.items())
        return f"<Evaluation of {list(self.methods)} on {len(self.cases)} cases; {values}>"

    @property
    def lead(self) -> Cohort:
        """The first method's scores."""
        return next(iter(self.methods.values()))

    @property
    def summary(self) -> Row:
        """The first method's means over the cases."""
        return self.lead.summary

    @property
    def cases(self) -> dict[str, CaseScores]:
        """The first method's scores of each case."""
        return self.lead.cases

    @property
    def names(self) -> dict[int, str]:
        """The classes that have a name."""
        return {value: name for own in reversed(self.methods.values()) for value, name in own.names.items()}

    @property
    def errors(self) -> list[str]:
        """The distinct messages of all cases that failed."""
        return list(
            dict.fromkeys(message for own in self.methods.values() for message in own.errors.values())
        )

    @property
    def metrics(self) -> list[str]:
        """The scores of a case, with Dice first. The first orders cases and classes."""
        return sorted(self.protocol.metrics, key=lambda metric: metric != "dice")

    @property
    def class_metrics(self) -> list[str]:
        """The scores that a class has too."""
        return [metric for metric in self.metrics if metric in self.protocol.class_metrics]

    def alone(self, method: str) -> "Evaluation":
        """Return the result of one method, as if no other had been scored."""
        return Evaluation(
            self.protocol,
            self.unit,
            {method: self.methods[method]},
            scope=self.scope,
            skeletons=self.skeletons,
        )

    def worst_cases(self) -> list[str]:
        """Order the cases by the first score, summed over rivals. Cases without one come last."""
        metric = self.metrics[0]
        methods = self.methods.values() if self.ranking else [self.lead]
        return sorted(
            self.cases,
            key=lambda case: sum(_merit(own.cases[case].summary[metric], metric) for own in methods),
        )

    def weakest_classes(self) -> list[int]:
        """Order the classes that some truth has by the first method's scores."""
        classes = {value: own["statistics"] for value, own in self.lead.classes.items() if own["in_truth"]}
        return sorted(
            classes,
            key=lambda value: [_merit(classes[value][one]["mean"], one) for one in self.class_metrics],
        )

    def invented_classes(self) -> list[int]:
        """Return the classes that some method predicts and no truth has."""
        classes = (entry for own in self.methods.values() for entry in own.classes.items())
        return sorted({value for value, own in classes if not own["in_truth"]})

    def scale(self, metric: str) -> int:
        """Return 100 for the shares of a protocol that reports percent, and else 1."""
        return 100 if METRICS[metric].kind == "share" and self.protocol.percent else 1

    def title(self, metric: str) -> str:
        """Return a score's title with its unit."""
        title = METRICS[metric].title
        if METRICS[metric].kind == "distance":
            return f"{title} ({self.unit})"
        return f"{title} (%)" if self.scale(metric) > 1 else title

    def text(self, value: float | None, metric: str, sign: str = "", digits: int = 3) -> str:
        """Format a score."""
        return METRICS[metric].text(value, percent=self.protocol.percent, digits=digits, sign=sign)

    def to_json(self) -> dict[str, Any]:
        """Return the content of scores.json. With a ranking, `summary` and each case are keyed by method."""
        common = {
            "format_version": FORMAT_VERSION,
            "protocol": self.protocol.to_json(),
            "unit": self.unit,
            "scope": asdict(self.scope),
        }
        methods = {name: common | {"method": name} | own.to_json() for name, own in self.methods.items()}
        if not self.ranking:
            first = methods.pop(next(iter(methods)))
            return first | ({"differences": self.differences, "beside": methods} if methods else {})
        return common | {
            "summary": {name: own.summary for name, own in self.methods.items()},
            "ranking": list(map(asdict, self.ranking)),
            "differences": self.differences,
            "cases": {
                case: {name: own.cases[case].summary for name, own in self.methods.items()}
                for case in self.cases
            },
            "methods": methods,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Evaluation":
        """Undo `to_json`, also for format 1. What that lacks is NaN."""
        protocol = Protocol.from_json(stored["protocol"])
        first = stored.get("method", "")
        methods = stored.get("methods") or {first: stored, **stored.get("beside", {})}
        ranking = [
            Rank(**row | {key: as_float(row.get(key)) for key in ("mean_score", "kept")})
            for row in stored.get("ranking", ())
        ]
        order = [row.method for row in ranking] or methods
        return cls(
            protocol,
            stored["unit"],
            {name: Cohort.from_json(methods[name], protocol) for name in order},
            ranking,
            [
                one | estimate_from_json(one) | {key: as_float(one.get(key)) for key in ("p", "p_holm")}
                for one in stored.get("differences", ())
            ],
            first if "beside" in stored else None,
            Scope(**stored.get("scope", {})),
        )


def _merit(value: float, metric: str) -> float:
    """Return a number that rises with the quality of a score, and is highest where there is none."""
    return math.inf if math.isnan(value) else value if METRICS[metric].higher_is_better else -value
