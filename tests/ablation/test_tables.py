import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from tubule.ablation import choose_arms, documents
from tubule.ablation.comparison import Training, compare
from tubule.ablation.text_tables import findings, tables
from tubule.io import json_text

CASES = ["a", "b", "c", "d"]
HOSTILE = r"<b>x</b> | *y* _z_ `c` [a](http://b) ![i](j) www.d.org \input{/etc} 50% & $m$ #1 ~~^" + "\n# head"


def outcome(dice, hd95=5.0, name="trunk"):
    summaries = (
        {"dice": value, "cldice": 0.9, "hd95": hd95 + index, "betti0_error": 1.0}
        for index, value in enumerate(np.broadcast_to(dice, 4))
    )
    classes = {
        value: {"name": own, "in_truth": 4 * (value == "1"), "statistics": {"dice": {"mean": np.mean(dice)}}}
        for value, own in (("1", name), ("2", None))
    }
    cases = {case: {"summary": summary} for case, summary in zip(CASES, summaries, strict=True)}
    return Training({"unit": "mm", "cases": cases, "classes": classes}, 120, 2 * 10**9, "cpu")


def result_of(outcomes, dataset="vessels", seeds=3):
    arms = {arm.name: asdict(arm) | {"patch": [8, 8], "same_as": None} for arm in choose_arms(["cal"])}
    arms["cal_fdps"]["same_as"], arms["cal_both"]["same_as"] = "cal", "cal_mpc"
    design = {
        "dataset": dataset,
        "cases": CASES,
        "groups": [0, 1, 2, 3],
        "seeds": [*range(seeds)],
        "arms": arms,
    }
    design |= {"epochs": 2, "steps": 3, "quick": True, "axes": ["y", "x"]}
    return compare(design, {"plain": {}, "cal": {}, "cal_mpc": {}} | outcomes)


@pytest.fixture
def result():
    hard = np.array([0.1, 0.4, 0.6, 0.8])
    return result_of(
        {
            "cal": {seed: outcome(hard + 0.03 * seed) for seed in range(3)},
            "cal_mpc": {seed: outcome(hard + 0.031 * seed + 0.02, hd95=7) for seed in range(3)},
            "plain": {2: outcome(hard)},
        }
    )


def test_pairing_finds_a_small_gain_among_uneven_cases_and_seeds(result):
    differences = result["arms"]["cal_mpc"]["differences"]
    assert differences["dice"]["mean"] == pytest.approx(0.021)
    verdicts = [differences[metric]["verdict"] for metric in ("dice", "hd95", "cldice")]
    assert verdicts == ["better", "worse", "unclear"]
    assert (
        "CAL + MPC-Skel against CAL: better in Dice; worse in HD95; no clear difference in clDice and "
        "Betti-0 error, where the interval includes zero."
    ) in findings(result)


def test_an_unfinished_arm_is_compared_on_its_own_seeds_only(result):
    difference = result["arms"]["plain"]["differences"]["dice"]
    assert difference["mean"] == pytest.approx(-0.06)
    assert difference["verdict"] == "no interval"
    assert result["pending"] == ["plain:0", "plain:1"]


def test_twins_share_their_scores_and_the_table_says_so(result):
    arms, scores = result["arms"], tables(result)[0]
    assert arms["cal_both"]["differences"] == arms["cal_mpc"]["differences"]
    assert arms["cal_fdps"]["differences"]["dice"]["verdict"] == "identical"
    assert scores.rows[2][:3] == ["CAL + FDPS (same as CAL)", "3", "50.50 ± 29.86"]


def test_each_stage_is_compared_and_the_additions_stand_apart_from_the_paper_s_parts():
    def trained(dice, postprocessing, refining):
        stages = {"postprocessed": postprocessing, "refined": refining}
        return {
            seed: replace(
                outcome(own), after={stage: outcome(own + gain).scores for stage, gain in stages.items()}
            )
            for seed in range(3)
            if (own := dice + np.array([0, 0.1, 0.2, 0.3]) + 0.01 * seed).any()
        }

    wanted = ["baseline", "paper", "defaults", "defaults-context"]
    arms = choose_arms(["cal"], wanted, ("cal", "fdps", "mpc"))
    gains = [(0.3, 0.02, 0.05), (0.31, 0.02, 0.05), (0.35, 0.01, 0.1), (0.33, 0.01, 0.16)]
    design = result_of({}) | {
        "arms": {arm.name: asdict(arm) | {"patch": [8, 8], "same_as": None} for arm in arms}
    }
    result = compare(design, {arm.name: trained(*gain) for arm, gain in zip(arms, gains, strict=True)})
    assert findings(result)[0].startswith(
        "Tubule's defaults, refined, against CAL, with nnU-Net's post-processing: +13.00 (+13.00 to +13.00) Dice"
    )
    rows = {table.title: table.rows for table in tables(result)}
    assert {row[0] for row in rows["What the paper's parts give"]} == {"CAL + both as published"}
    assert [float(row[2].split()[0]) for row in rows["What Tubule's additions give"]] == [13, 5, 4, 9, -2, 4]
    assert [float(row[2].split()[0]) for row in rows["What post-processing and refining give"]][:2] == [2, 5]
    assert [row[-2] for row in documents.records(result)[1][:12:4]] == ["alone", "postprocessed", "refined"]
    assert tables(json.loads(json_text(result))) == tables(result)


def test_the_best_arm_is_named_and_set_against_the_next():
    hard = np.array([0.1, 0.4, 0.6, 0.8])
    gains = {"plain": 0, "cal": 0.1, "cal_mpc": 0.05}
    result = result_of({arm: dict.fromkeys(range(3), outcome(hard + gain)) for arm, gain in gains.items()})
    assert findings(result)[0].startswith(
        "The best arm is CAL, by mean rank in Dice, clDice, HD95 and Betti-0 error. "
        "Against the next, CAL + MPC-Skel: better in Dice;"
    )
    assert result["more_seeds"] is None


def test_equal_arms_tie_and_an_unfinished_ablation_says_so():
    said = findings(result_of({"plain": {0: outcome(0.5)}, "cal": {0: outcome(0.5)}}))[0]
    assert said.startswith("The best arm so far is a tie")
    assert said.endswith("Plain nnU-Net; CAL.")


def test_two_seeds_that_disagree_bring_the_advice_to_train_more():
    baseline = {seed: outcome(0.5) for seed in range(2)}
    result = result_of({"cal": baseline, "cal_mpc": {0: outcome(0.6), 1: outcome(0.44)}}, seeds=2)
    deviation = 100 * np.std([0.1, -0.06], ddof=1)
    now, then = (stats.t.ppf(0.975, seeds - 1) * deviation / seeds**0.5 for seeds in (2, 5))
    assert (
        f"2 seeds leave intervals of up to ±{min(now, 100):.2f} in Dice (%), and 5 seeds would narrow that to "
        f"about ±{then:.2f}. Repeat the command with --seeds 5, which trains only what is new."
    ) in findings(result)
    assert any("--seeds 3" in text for text in findings(result_of({"cal": {0: outcome(0.5)}}, seeds=1)))


def test_more_seeds_are_not_advised_where_only_more_cases_would_help():
    uneven = {seed: outcome(np.array([0.2, 0.4, 0.6, 0.9]) + 1e-4 * seed) for seed in range(3)}
    result = result_of({"cal": {seed: outcome(0.5) for seed in range(3)}, "cal_mpc": uneven})
    assert (result["arms"]["cal_mpc"]["differences"]["dice"]["verdict"], result["more_seeds"]) == (
        "unclear",
        None,
    )


def test_predictions_that_refining_refused_are_counted_wherever_it_is_named():
    def trained(*refused):
        return replace(outcome(0.5), after={"refined": outcome(0.6).scores}, refused=refused)

    result = result_of({"cal": {0: trained("a", "c"), 1: trained("a"), 2: trained()}})
    assert result["arms"]["cal"]["after"]["refined"]["refused"] == [["a", "c"], ["a"], []]
    assert "Refining refused 3 of 12 predictions of CAL (a, c)." in " ".join(findings(result))
    labels = {row[1] for table in tables(result)[:2] for row in table.rows}
    assert labels == {"alone", "refined in 9 of 12 predictions"}
    header, rows = documents.records(result)
    assert {(row[header.index("stage")], row[-1]) for row in rows} == {("alone", None), ("refined", 3)}


def test_stored_results_give_the_same_tables(result):
    assert tables(json.loads(json_text(result))) == tables(result)


def test_a_class_that_no_truth_has_is_marked(result):
    assert [row[0] for row in tables(result)[2].rows] == ["1 trunk", "2 (in no truth)"]


def test_nothing_finished_is_a_table_too():
    result = result_of({})
    assert "0 of 9 trainings" in documents.markdown(result)
    assert documents.records(result)[1] == []


def test_the_csv_has_unrounded_numbers(result):
    header, rows = documents.records(result)
    row = dict(zip(header, next(row for row in rows if row[:2] == ["cal_mpc", "dice"]), strict=True))
    assert (row["mean"], row["difference_mean"]) == pytest.approx((0.526, 0.021))


def test_names_stay_text_in_markdown():
    text = documents.markdown(result_of({"cal": {0: outcome(0.5, name=HOSTILE)}}, HOSTILE))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert sum(HOSTILE.replace("\n", " ") in child.content for child in inline) == 2


def test_names_stay_text_in_latex():
    plain, hostile = (
        documents.latex(result_of({"cal": {0: outcome(0.5, name=name)}}, name))
        for name in ("NAME", "\\x{&%$#_~^\n\n")
    )
    escaped = r"\textbackslash{}x\{\&\%\$\#\_\textasciitilde{}\textasciicircum{}"
    assert hostile.replace(escaped + " ", escaped).replace(escaped, "NAME").count("NAME") == plain.count(
        "NAME"
    )
    assert len(hostile.splitlines()) == len(plain.splitlines())
