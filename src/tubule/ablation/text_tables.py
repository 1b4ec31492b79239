"""An ablation in plain text: the sentences and tables that the terminal, the files and the report share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tubule.ablation.comparison import ALONE, REFINED, STAGES, Result
from tubule.metrics import METRICS
from tubule.wording import all_of, as_float, counted, number, some_of


@dataclass(frozen=True)
class TextTable:
    """Rows of text, of which the first `text_columns` are aligned left, and a note on how to read them."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str
    text_columns: int = 1


def scale(metric: str) -> int:
    """Return the factor by which a score is shown. Shares are in percent, as in the paper."""
    return 100 if METRICS[metric].kind == "share" else 1


def heading(metric: str, result: Result) -> str:
    """Return a score's title with its unit."""
    unit = {"share": "%", "distance": result["unit"], "count": None}[METRICS[metric].kind]
    return METRICS[metric].title + (f" ({unit})" if unit else "")


def tables(result: Result) -> list[TextTable]:
    """Return those tables that have rows."""
    every = (table(result) for table in (_scores, _differences, _additions, _stages, _classes, _costs))
    return [table for table in every if table.rows]


def findings(result: Result) -> list[str]:
    """Say how far the ablation is, and what it shows for each arm."""
    jobs, arms = result["jobs"], result["arms"]
    sentences = [
        f"{entry_title(one['first'], result)}, against {entry_title(one['second'], result)}: "
        f"{_spread(one['differences']['dice'], 'dice')} Dice points; {_verdicts(one)}."
        for one in result.get("comparisons", ())
        if one["kind"] == "whole"
    ]
    sentences += [
        *_best(result),
        *_advice(result),
        *_refusals(result),
        f"{jobs['finished']} of {jobs['total']} trainings on {result['dataset']} have finished, each of "
        f"{result['epochs'] * result['steps']:,} steps and scored on {len(result['cases'])} test cases.",
    ]
    if result["quick"] or result.get("medium"):
        sentences.append("The networks are small and briefly trained. Full-sized ones may rank otherwise.")
    for arm in arms.values():
        if arm["same_as"]:
            twin = arms[arm["same_as"]]["title"]
            sentences.append(
                f"{arm['title']} is identical to {twin} on these data, so they were trained once."
            )
        elif arm["differences"]:
            both = f"{arm['title']} against {arms[arm['baseline']]['title']}"
            sentences.append(f"{both}{', both alone' if arm.get('after') else ''}: {_verdicts(arm)}.")
    return sentences


def _best(result: Result) -> Iterator[str]:
    """Name the best network, and the best labels of any stage if those are others."""
    best, overall = result.get("best"), result.get("best_at_any_stage")
    rule = f"by mean rank in {all_of([METRICS[metric].title for metric in result['metrics']])}"
    so_far = " so far" if result["pending"] else ""
    if best:
        alone = (
            ", with each network alone," if any(arm.get("after") for arm in result["arms"].values()) else ""
        )
        titles = [result["arms"][arm]["title"] for arm, _ in (best["first"], *best["tied"], best["second"])]
        yield f"The best arm{so_far}{alone} {_winner(best, titles, rule)}"
    if best and overall and overall["first"][1] != ALONE:
        titles = [entry_title(one, result) for one in (overall["first"], *overall["tied"], overall["second"])]
        yield f"The best at any stage {_winner(overall, titles, 'by the same rule')}"


def _winner(best: dict[str, Any], titles: Sequence[str], rule: str) -> str:
    *winners, second = titles
    if best["tied"]:
        return f"is a tie, {rule}: {'; '.join(winners)}."
    lead = f" Against the next, {second}: {_verdicts(best)}." if best["differences"] else ""
    return f"is {winners[0]}, {rule}.{lead}"


def _advice(result: Result) -> Iterator[str]:
    if not (advice := result.get("more_seeds")):
        return
    remedy = f"Repeat the command with --seeds {advice['seeds']}, which trains only what is new."
    if not (metric := advice["metric"]):
        yield f"One seed gives no interval, so no difference can be told from luck. {remedy}"
        return
    now, then = (score_text(advice[key], metric) for key in ("now", "then"))
    yield (
        f"{len(result['seeds'])} seeds leave intervals of up to ±{now} in {heading(metric, result)}, and "
        f"{advice['seeds']} seeds would narrow that to about ±{then}. {remedy}"
    )


def refused_cases(scored: dict[str, Any]) -> list[str]:
    """Return the cases that refining refused at an arm's stage, once for each seed."""
    return [case for seed in scored.get("refused", ()) for case in seed]


def _refusals(result: Result) -> Iterator[str]:
    for name, arm in result["arms"].items():
        refined = arm.get("after", {}).get(REFINED, {})
        if (refused := refused_cases(refined)) and not arm["same_as"]:
            total = counted(len(refined["seeds"]) * len(result["cases"]), "prediction")
            yield (
                f"Refining refused {len(refused)} of {total} of {arm['title']} "
                f"({some_of(dict.fromkeys(refused), 4)}). They count with the network's own labels; the lists "
                f"of changes in jobs/{name}_seed*/{REFINED} say why."
            )


def _verdicts(arm: dict[str, Any]) -> str:
    phrases = {
        "better": "better in {}",
        "worse": "worse in {}",
        "unclear": "no clear difference in {}, where the interval includes zero",
        "no interval": "no interval for {}, which takes finite scores of two seeds and two unrelated cases",
    }
    parts = []
    for verdict, phrase in phrases.items():
        titles = [
            METRICS[metric].title for metric, one in arm["differences"].items() if one["verdict"] == verdict
        ]
        if titles:
            parts.append(phrase.format(all_of(titles)))
    return "; ".join(parts)


def score_text(value: float | str | None, metric: str, sign: str = "") -> str:
    """Format a score in the unit of its `heading`."""
    return METRICS[metric].text(value, percent=True, sign=sign)


def verdict_text(difference: dict[str, Any]) -> str:
    """Say in a word or two what a difference's interval shows."""
    return "includes zero" if difference["verdict"] == "unclear" else difference["verdict"]


def _title(arm: dict[str, Any], result: Result) -> str:
    twin = arm["same_as"] and result["arms"][arm["same_as"]]["title"]
    return arm["title"] + (f" (same as {twin})" if twin else "")


def entry_title(entry: Sequence[str], result: Result) -> str:
    """Name an arm at a stage, given as the names of both."""
    arm, stage = entry
    return f"{result['arms'][arm]['title']}, {_stage_title(result['arms'][arm], stage, result)}"


def _stage_title(arm: dict[str, Any], stage: str, result: Result) -> str:
    """Call labels refined only as far as they were."""
    scored = arm.get("after", {}).get(stage, {})
    if not (refused := len(refused_cases(scored))):
        return STAGES[stage]
    total = len(scored["seeds"]) * len(result["cases"])
    return f"refined in {total - refused} of {total} predictions"


def _scores(result: Result) -> TextTable:
    def cell(scored: dict[str, Any], metric: str) -> str:
        score = scored["scores"].get(metric, {})
        parts = (score_text(score.get(key), metric) for key in ("mean", "std"))
        return " ± ".join(parts).removesuffix(" ± -")

    metrics = result["metrics"]
    staged = any(arm.get("after") for arm in result["arms"].values())
    names = ["Arm", "Labels"] if staged else ["Arm"]
    return TextTable(
        "Scores",
        [*names, "Seeds", *(heading(metric, result) for metric in metrics)],
        [
            [
                _title(arm, result),
                *([_stage_title(arm, stage, result)] if staged else []),
                str(len(scored["seeds"])),
                *(cell(scored, metric) for metric in metrics),
            ]
            for arm in result["arms"].values()
            for stage, scored in {ALONE: arm, **({} if arm["same_as"] else arm.get("after", {}))}.items()
        ],
        "Mean over seeds and test cases, ± the standard deviation between cases. Higher Dice and clDice are "
        "better, and lower HD95 and Betti-0 error.",
        text_columns=len(names),
    )


def _spread(difference: dict[str, Any], metric: str) -> str:
    mean, low, high = (score_text(difference[key], metric, "+") for key in ("mean", "low", "high"))
    return mean if low == "-" else f"{mean} ({low} to {high})"


def _side_by_side(
    title: str, header: list[str], rows: list[tuple[str, str, dict[str, Any]]], note: str, result: Result
) -> TextTable:
    metrics = result["metrics"]
    return TextTable(
        title,
        [*header, *(heading(metric, result) for metric in metrics)],
        [
            [*texts, *(_spread(differences[metric], metric) for metric in metrics)]
            for *texts, differences in rows
        ],
        f"{note}, paired by seed and case, with its 95% interval.",
        text_columns=2,
    )


def _additions(result: Result) -> TextTable:
    rows = [
        (entry_title(one["first"], result), entry_title(one["second"], result), one["differences"])
        for one in result.get("comparisons", ())
    ]
    return _side_by_side("What Tubule's additions give", ["This", "Against"], rows, "The difference", result)


def _stages(result: Result) -> TextTable:
    rows = [
        (arm["title"], _stage_title(arm, stage, result), scored["differences"])
        for arm in result["arms"].values()
        for stage, scored in ({} if arm["same_as"] else arm.get("after", {})).items()
    ]
    note = "Both are decided on the validation cases. Each cell is the difference from the same network alone"
    return _side_by_side("What post-processing and refining give", ["Arm", "Labels"], rows, note, result)


def _differences(result: Result) -> TextTable:
    def row(arm: dict[str, Any], metric: str) -> list[str]:
        difference = arm["differences"][metric]
        mean, low, high = (score_text(difference[key], metric, "+") for key in ("mean", "low", "high"))
        verdict = verdict_text(difference)
        interval = "-" if low == "-" else f"{low} to {high}"
        return [arm["title"], heading(metric, result), mean, interval, verdict, str(difference["seeds"])]

    published = (arm for arm in result["arms"].values() if not arm.get("additions"))
    arms = [arm for arm in published if arm["differences"] and not arm["same_as"]]
    baselines = " or ".join(dict.fromkeys(result["arms"][arm["baseline"]]["title"] for arm in arms))
    return TextTable(
        "What the paper's parts give",
        ["Arm", "Score", "Difference", "95% interval", "Verdict", "Seeds"],
        [row(arm, metric) for metric in result["metrics"] for arm in arms],
        f"Each network alone, minus its baseline, {baselines}, paired by seed and case. The intervals are "
        "over both, and not corrected for the number of comparisons. One that includes zero shows neither a "
        "difference nor that there is none.",
        text_columns=2,
    )


def _classes(result: Result) -> TextTable:
    arms = {name: arm for name, arm in result["arms"].items() if arm["seeds"] and not arm["same_as"]}
    classes = {
        name: own.get("in_truth", True) for arm in arms.values() for name, own in arm["classes"].items()
    }
    return TextTable(
        "Dice by class (%)",
        ["Class", *arms],
        [
            [
                name if in_truth else f"{name} (in no truth)",
                *(score_text(arm["classes"].get(name, {}).get("dice"), "dice") for arm in arms.values()),
            ]
            for name, in_truth in (classes.items() if len(classes) > 1 else ())
        ],
        "Of the networks alone. Mean over seeds, and over the cases whose truth or prediction has the class.",
    )


def _costs(result: Result) -> TextTable:
    return TextTable(
        "Time and memory",
        ["Arm", "Name", "Device", "Patch", "Minutes", "Peak memory (GB)"],
        [
            [
                arm["title"],
                name,
                ", ".join(arm["devices"]),
                " x ".join(map(str, arm["patch"])),
                number(as_float(arm["seconds"]) / 60, 1),
                number(as_float(arm["peak_memory"]) / 1e9, 2),
            ]
            for name, arm in result["arms"].items()
            if arm["seeds"] and not arm["same_as"]
        ],
        f"The patch is in voxels along {', '.join(result['axes'])}. Minutes are the mean wall time of one "
        "training's epochs. Memory is that of the tensors on a CUDA GPU, and otherwise of the process.",
        text_columns=3,
    )
