"""Compare the arms, from whichever of their trainings have finished."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from tubule.ablation.arms import DEFAULTS
from tubule.ablation.intervals import half_width, mean_interval
from tubule.metrics import METRICS
from tubule.wording import as_float

SCORES = ("dice", "cldice", "hd95", "betti0_error")

ALONE, POSTPROCESSED, REFINED = "alone", "postprocessed", "refined"
STAGES = {ALONE: "alone", POSTPROCESSED: "with nnU-Net's post-processing", REFINED: "refined"}
"""What can be done with a network's labels, and the words for it."""

Result = dict[str, Any]
"""The content of ablation.json."""

_USUAL_SEEDS, _AMPLE_SEEDS = 3, 5
"""The default; and the number from which Student's factor hardly falls, being 2.8 against 12.7 for two."""
_WORTH_SEEDS = 2 / 3
"""More seeds are advised if they would shrink an interval that includes zero to this share or less."""

_Seeds = Mapping[int, Mapping[str, Any]]
_Entry = tuple[str, str]


@dataclass(frozen=True)
class Training:
    """A finished training: its scores as scores.json has them, its cost, and the scores of later stages.

    `refused` names the cases that refining left as they were, because its atlas did not fit them.
    """

    scores: dict[str, Any]
    seconds: float
    peak_memory: int
    device: str
    after: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    refused: Sequence[str] = ()


def compare(design: dict[str, Any], trainings: Mapping[str, Mapping[int, Training]]) -> Result:
    """Add the scores to a design. `trainings` has, for each arm that is trained, those of its seeds."""
    arms = design["arms"]
    runs = {name: trainings[arm["same_as"] or name] for name, arm in arms.items()}
    scores: dict[_Entry, dict[int, Any]] = {}
    for name, seeds in runs.items():
        for seed, run in seeds.items():
            for stage, scored in {ALONE: run.scores, **run.after}.items():
                scores.setdefault((name, stage), {})[seed] = scored

    def described(entry: _Entry, against: _Entry) -> dict[str, Any]:
        own = scores.get(entry, {})
        values = {metric: _values(own, metric, design) for metric in SCORES}
        return {
            "seeds": list(own),
            "scores": {
                metric: mean_interval(table, groups=design["groups"], limits=METRICS[metric].limits)
                for metric, table in (values.items() if own else ())
            },
            "differences": _differences(own, scores.get(against, {}), design),
            "classes": _classes(own),
            "values": {metric: table.tolist() for metric, table in values.items()},
        }

    results = {}
    for name, arm in arms.items():
        own = list(runs[name].values())
        later = [stage for stage in (POSTPROCESSED, REFINED) if (name, stage) in scores]
        results[name] = arm | described((name, ALONE), (arm["baseline"], ALONE))
        results[name] |= {
            "after": {stage: described((name, stage), (name, ALONE)) for stage in later},
            "seconds": fmean(run.seconds for run in own) if own else math.nan,
            "peak_memory": max((run.peak_memory for run in own), default=0) or math.nan,
            "devices": sorted({run.device for run in own}),
        }
        if REFINED in later:
            refined = results[name]["after"][REFINED]
            refined["refused"] = [list(runs[name][seed].refused) for seed in refined["seeds"]]
    trained = {entry: own for entry, own in scores.items() if not arms[entry[0]]["same_as"]}
    comparisons = [
        {"kind": kind, "first": list(first), "second": list(second), "differences": differences}
        for kind, first, second in _questions(arms)
        if (differences := _differences(scores.get(first, {}), scores.get(second, {}), design))
    ]
    jobs = [(name, seed) for seed in design["seeds"] for name in trainings]
    pending = [f"{name}:{seed}" for name, seed in jobs if seed not in trainings[name]]
    return design | {
        "unit": next((run.scores["unit"] for seeds in runs.values() for run in seeds.values()), None),
        "metrics": list(SCORES),
        "jobs": {"finished": len(jobs) - len(pending), "total": len(jobs)},
        "pending": pending,
        "arms": results,
        "comparisons": comparisons,
        "best": _best({entry: own for entry, own in trained.items() if entry[1] == ALONE}, design),
        "best_at_any_stage": _best(trained, design),
        "more_seeds": _more_seeds(_compared_pairs(arms, comparisons), trained, design),
    }


def _best(scores: Mapping[_Entry, _Seeds], design: dict[str, Any]) -> dict[str, Any] | None:
    """Return the entries with the best mean rank in all scores, and how the first differs from the next."""
    if len(scores) < 2:
        return None
    losses = np.array([[_loss(own, metric, design) for metric in SCORES] for own in scores.values()])
    # Equal means share the mean of their ranks, as in a ranking of methods.
    beaten_by = (losses[:, None] > losses).sum(axis=1)
    tied_with = (losses[:, None] == losses).sum(axis=1)
    mean_ranks = dict(zip(scores, (beaten_by + (tied_with + 1) / 2).mean(axis=1).tolist(), strict=True))
    order = sorted(scores, key=mean_ranks.__getitem__)
    first, second, *_ = order
    return {
        "first": list(first),
        "tied": [list(entry) for entry in order[1:] if mean_ranks[entry] == mean_ranks[first]],
        "second": list(second),
        "differences": _differences(scores[first], scores[second], design),
    }


def _loss(seeds: _Seeds, metric: str, design: dict[str, Any]) -> float:
    """Return a mean score, with the sign that makes lower better. An undefined one is the worst."""
    mean = round(mean_interval(_values(seeds, metric, design))["mean"], 12)
    if math.isnan(mean):
        return math.inf
    return -mean if METRICS[metric].higher_is_better else mean


def _compared_pairs(
    arms: Mapping[str, Mapping[str, Any]], comparisons: Iterable[Mapping[str, Any]]
) -> list[tuple[_Entry, _Entry]]:
    def trained(name: str, stage: str) -> _Entry:
        return (arms[name]["same_as"] or name) if name in arms else name, stage

    pairs = [((name, ALONE), (arm["baseline"], ALONE)) for name, arm in arms.items() if arm["baseline"]]
    pairs += [(one["first"], one["second"]) for one in comparisons]
    return [(trained(*first), trained(*second)) for first, second in pairs]


def _more_seeds(
    pairs: Iterable[tuple[_Entry, _Entry]], scores: Mapping[_Entry, _Seeds], design: dict[str, Any]
) -> dict[str, Any] | None:
    """Return how many seeds to train, and what that would do to the widest interval that they would narrow."""
    planned, groups = design["seeds"], design["groups"]
    if len(planned) == 1:
        return {"seeds": _USUAL_SEEDS, "metric": None, "now": math.nan, "then": math.nan}
    seeds = _AMPLE_SEEDS if len(planned) < _AMPLE_SEEDS else 2 * len(planned)
    finished = [pair for pair in pairs if all(len(scores.get(entry, ())) == len(planned) for entry in pair)]
    for metric in SCORES:
        widths = []
        for first, second in finished:
            gains = _paired(scores[first], scores[second], metric, design)
            now, then = (half_width(gains, groups=groups, seeds=count) for count in (None, seeds))
            if abs(mean_interval(gains)["mean"]) < now and then <= _WORTH_SEEDS * now:
                widths.append((now, then))
        if widths:
            now, then = (min(width, METRICS[metric].limits[1]) for width in max(widths))
            return {"seeds": seeds, "metric": metric, "now": now, "then": then}
    return None


def _questions(arms: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, _Entry, _Entry]]:
    """Yield what tells Tubule's own additions from the paper's parts, with the whole gain first."""
    if DEFAULTS in arms:
        baseline = arms[DEFAULTS]["baseline"]
        yield "whole", (DEFAULTS, REFINED), (baseline, POSTPROCESSED)
        for other in (baseline, f"{baseline}_paper", f"{baseline}_paper-airway", f"{baseline}_both"):
            yield "training", (DEFAULTS, ALONE), (other, ALONE)
        yield "refining", (DEFAULTS, REFINED), (DEFAULTS, POSTPROCESSED)
    rules = [name for name, arm in arms.items() if arm["baseline"] == DEFAULTS and arm["same_as"] != DEFAULTS]
    for name in rules:
        for stage in (ALONE, REFINED):
            yield "rule", (name, stage), (DEFAULTS, stage)


def _values(seeds: _Seeds, metric: str, design: dict[str, Any]) -> np.ndarray:
    return np.array(
        [[own["cases"][case]["summary"][metric] for case in design["cases"]] for own in seeds.values()], float
    )


def _paired(own: _Seeds, other: _Seeds, metric: str, design: dict[str, Any]) -> np.ndarray:
    """Return `own` minus `other`, with a row of cases for each seed that both have."""
    shared = [seed for seed in own if seed in other]
    first, second = (_values({seed: one[seed] for seed in shared}, metric, design) for one in (own, other))
    with np.errstate(invalid="ignore"):  # Two infinite distances have no difference.
        return first - second


def _differences(own: _Seeds, other: _Seeds, design: dict[str, Any]) -> dict[str, dict[str, Any]]:
    shared = [seed for seed in own if seed in other]
    identical = all(own[seed] is other[seed] for seed in shared)
    differences = {}
    for metric in SCORES if shared else ():
        gains = _paired(own, other, metric, design)
        span = METRICS[metric].limits[1]
        interval = mean_interval(gains, groups=design["groups"], limits=(-span, span))
        verdict = "identical" if identical else _verdict(interval, METRICS[metric].higher_is_better)
        differences[metric] = {**interval, "verdict": verdict}
    return differences


def _verdict(difference: Mapping[str, Any], higher_is_better: bool) -> str:
    if math.isnan(difference["low"]):
        return "no interval"
    if difference["low"] <= 0 <= difference["high"]:
        return "unclear"
    return "better" if (difference["mean"] > 0) == higher_is_better else "worse"


def _classes(seeds: _Seeds) -> dict[str, dict[str, Any]]:
    entries: dict[str, list[Mapping[str, Any]]] = {}
    for own in seeds.values():
        for value, entry in own["classes"].items():
            entries.setdefault(f"{value} {entry['name'] or ''}".strip(), []).append(entry)

    def mean(own: list[Mapping[str, Any]], metric: str) -> float:
        return fmean(as_float(entry["statistics"].get(metric, {}).get("mean")) for entry in own)

    return {
        name: {metric: mean(own, metric) for metric in SCORES} | {"in_truth": bool(own[0]["in_truth"])}
        for name, own in entries.items()
    }
