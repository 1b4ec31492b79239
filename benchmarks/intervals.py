"""How often the ablation's 95% intervals hold the true mean, beside the usual interval over cases.

python benchmarks/intervals.py
"""

import numpy as np
from scipy.special import stdtrit

from tubule.ablation import mean_interval

REPEATS = 4000
# Seeds, cases, the deviations of the seed effect, case effect and noise, and what they are drawn from.
SCENARIOS = [
    (3, 20, (0, 1, 1), "normal"),
    (3, 20, (0.3, 1, 1), "normal"),
    (3, 20, (1, 1, 1), "normal"),
    (3, 20, (3, 1, 1), "normal"),
    (3, 20, (0, 0, 1), "normal"),
    (3, 4, (1, 1, 1), "normal"),
    (2, 20, (1, 1, 1), "normal"),
    (5, 20, (1, 1, 1), "normal"),
    (10, 100, (0.3, 1, 1), "normal"),
    (3, 20, (1, 1, 1), "heavy tails"),
    (3, 20, (1, 1, 1), "skewed"),
    (3, 20, (3, 1, 1), "skewed"),
    (3, 20, (0, 3, 1), "skewed"),
]
DRAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3),
    "skewed": lambda rng, size: rng.exponential(size=size) - 1,
}


def ours(table):
    interval = mean_interval(table)
    return interval["high"] - interval["mean"]


def over_cases(table):
    means = table.mean(axis=0)
    return stdtrit(len(means) - 1, 0.975) * means.std(ddof=1) / np.sqrt(len(means))


def main():
    rng = np.random.default_rng(0)
    print("| Seeds | Cases | Seed, case, noise | Drawn from | Tubule | Cases only |")
    print("|---:|---:|---|---|---:|---:|")
    for seeds, cases, deviations, kind in SCENARIOS:
        shapes = (REPEATS, seeds, 1), (REPEATS, 1, cases), (REPEATS, seeds, cases)
        tables = sum(size * DRAWS[kind](rng, shape) for size, shape in zip(deviations, shapes, strict=True))
        covered = (
            f"{np.mean([abs(table.mean()) <= reach(table) for table in tables]):.1%}"
            for reach in (ours, over_cases)
        )
        print(f"| {seeds} | {cases} | {', '.join(map(str, deviations))} | {kind} | {' | '.join(covered)} |")


if __name__ == "__main__":
    main()
