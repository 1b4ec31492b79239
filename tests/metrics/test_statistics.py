import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tubule.metrics import PROTOCOLS, choose_protocol
from tubule.metrics.ranking import compare, rank, verdict
from tubule.metrics.statistics import describe, holm, paired_difference, paired_test


@pytest.mark.parametrize("count", [2, 3, 6, 30])
def test_the_interval_covers_the_true_mean_as_often_as_it_claims(count):
    samples = np.random.default_rng(count).beta(8, 2, (600, count))
    covered = np.mean([one["low"] <= 0.8 <= one["high"] for one in map(describe, samples)])
    assert 0.91 <= covered <= 0.98


def test_with_many_cases_the_interval_is_scipys_bootstrap():
    values = np.random.default_rng(0).exponential(size=300)
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    ours = describe(values)
    assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs), abs=0.01)
    assert describe(values[::-1]) == ours


def test_few_or_equal_values():
    assert math.isnan(describe([])["mean"])
    assert math.isnan(describe([0.5, math.nan])["low"])
    assert describe([1, 1, 1]).items() >= {"mean": 1, "std": 0, "low": 1, "high": 1, "count": 3}.items()
    assert describe([0.6, 1], limits=(0, 1))["high"] == 1


def test_pairing_finds_a_small_steady_gain_among_uneven_cases():
    rng = np.random.default_rng(0)
    baseline = rng.uniform(0.4, 0.9, 10)
    gain = paired_difference(baseline + rng.normal(0.01, 0.002, 10), baseline)
    assert 0.007 < gain["low"] < gain["mean"] < gain["high"] < 0.013


def test_quartiles_interpolate_between_cases():
    estimate = describe([4, 1, math.nan, 100, 2])
    assert (estimate["q1"], estimate["median"], estimate["q3"]) == (1.75, 3, 28)


def test_the_paired_test_counts_sign_patterns_and_skips_equal_or_undefined_cases():
    gains = [0.1, 0.2, 0.3, 0.4, 0.5]
    assert paired_test([*gains, 0, math.nan], np.zeros(7)) == 2 / 2**5
    assert paired_test([-0.05, *gains], np.zeros(6)) == 4 / 2**6
    assert paired_test(gains, gains) == 1
    assert math.isnan(paired_test([1], [0]))


@pytest.mark.parametrize("count", [5, 9, 30])
def test_the_paired_test_is_scipys_also_with_ties(count):
    differences = np.random.default_rng(count).choice([-2, -1, 1, 2, 3], count)
    assert paired_test(differences, 0) == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_holm_rejects_what_the_stepwise_procedure_rejects():
    for p in np.random.default_rng(0).uniform(0, 0.2, (200, 5)) ** 1.5:
        passed = np.cumprod(np.sort(p) <= 0.05 / np.arange(5, 0, -1)).sum()
        assert set(np.flatnonzero(holm(p) <= 0.05)) == set(np.argsort(p)[:passed])


def summaries(metrics, **methods):
    return {
        name: {str(case): dict(zip(metrics, row, strict=True)) for case, row in enumerate(rows)}
        for name, rows in methods.items()
    }


def test_methods_are_ordered_by_their_mean_rank():
    metrics = ["dice", "hd95"]
    methods = summaries(metrics, a=[(0.8, 3.0)], b=[(0.9, 1.0)], c=[(0.8, 2.0)])
    ranking = rank(methods, choose_protocol(metrics=metrics))
    assert [(row.method, row.rank, row.mean_rank) for row in ranking] == [
        ("b", 1, 1),
        ("c", 2, 2.25),
        ("a", 3, 2.75),
    ]
    assert [one["mean"] for one in compare(methods, [("a", "b")], metrics)] == pytest.approx([-0.1, 2])


def test_atm22_ranks_by_the_mean_of_its_four_scores():
    protocol = PROTOCOLS["atm22"]
    methods = summaries(
        protocol.metrics, long=[(0.95, 0.93, 0.9, 0.9, 0.5)], tidy=[(0.8, 0.7, 0.92, 0.92, 0.99)]
    )
    assert [row.method for row in rank(methods, replace(protocol, ranked=(), ranked_by="mean_rank"))] == [
        "tidy",
        "long",
    ]
    assert [(row.method, row.mean_score) for row in rank(methods, protocol)] == [
        ("long", pytest.approx(0.92)),
        ("tidy", pytest.approx(0.835)),
    ]


def test_a_protocol_ranks_by_its_official_scores_and_names_those_it_lacks():
    assert choose_protocol("atm22", tolerance=1).ranking_metrics == list(PROTOCOLS["atm22"].metrics[:4])
    assert choose_protocol("atm22", metrics="hd95").ranked_by == "mean_rank"
    assert (PROTOCOLS["aortaseg24"].omitted, choose_protocol("aortaseg24", tolerance=1).omitted) == (
        ["NSD"],
        [],
    )
    assert len(PROTOCOLS["topcow"].omitted) == 3
    assert "hierarchy_accuracy" in PROTOCOLS["atm26_track2"].ranking_metrics


def test_a_lead_that_rests_on_one_case_is_kept_only_when_that_case_is_drawn():
    methods = summaries(["dice"], lucky=[[1.0]] + [[0.5]] * 9, steady=[[0.51]] * 10, poor=[[0.1]] * 10)
    kept = {row.method: row.kept for row in rank(methods, choose_protocol(metrics="dice"))}
    drawn = pytest.approx(1 - 0.9**10, abs=0.03)
    assert kept == {"lucky": drawn, "steady": drawn, "poor": 1}


@pytest.mark.parametrize(
    ("gains", "said"),
    [
        (np.linspace(0.01, 0.02, 30), "better"),
        (np.linspace(-0.01, -0.02, 30), "worse"),
        ([*np.linspace(0.01, 0.02, 29), -0.9], "mean and median disagree"),
        ([*np.linspace(0.01, 0.02, 170), *[-0.9] * 30], "mean and median disagree"),  # Each of them is sure.
        ([*np.linspace(0.01, 0.02, 29), -0.3], "unclear"),  # The test is significant, but the mean is not.
        ([0.01, 0.011, 0.012], "unclear"),  # The interval excludes zero, but three signs prove nothing.
        ([0.1], "no interval"),
    ],
)
def test_a_difference_is_clear_only_if_the_mean_and_the_typical_case_agree(gains, said):
    gains = np.reshape(gains, (-1, 1)) * [1, -1]  # A gain raises Dice and lowers a distance.
    methods = summaries(["dice", "hd95"], a=0.95 + gains, b=0.95 + 0 * gains)
    assert list(map(verdict, compare(methods, [("a", "b")], ["dice", "hd95"]))) == [said, said]


@pytest.mark.parametrize("seed", range(10))
def test_a_method_that_ranks_first_in_one_score_is_never_clearly_worse_in_it(seed):
    rng = np.random.default_rng(seed)
    steady = rng.uniform(0.7, 0.8, (30, 1))
    fragile = np.where(rng.random((30, 1)) < 0.05, 0, steady + rng.normal(0.02, 0.01, (30, 1)))
    methods = summaries(["dice"], steady=steady, fragile=fragile)
    order = sorted(methods, key=lambda name: {"steady": steady, "fragile": fragile}[name].mean())
    assert verdict(compare(methods, [tuple(order)], ["dice"])[0]) != "better"


def test_the_correction_covers_every_score_of_every_pair():
    metrics, rows = ["dice", "cldice"], np.linspace(0.1, 0.3, 8).repeat(2).reshape(8, 2)
    methods = summaries(metrics, a=3 * rows, b=2 * rows, c=rows)
    differences = compare(methods, [("b", "a"), ("c", "a"), ("c", "b")], metrics)
    assert {(one["p"], one["p_holm"]) for one in differences} == {(2 / 2**8, 6 * 2 / 2**8)}
