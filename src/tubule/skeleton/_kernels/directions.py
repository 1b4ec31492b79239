"""Give each segment of a forest the direction that makes the whole cheapest, by passing costs up and down.

Segment `s` has the arms `2 * s` and `2 * s + 1`, one at each of its nodes. A node is a root, and all its arms
leave it; or one arm feeds it, and each other either leaves it or also arrives.
"""

from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import kernel, routine

ARRIVES, LEAVES = 0, 1
ROOT = -1


class Prices(NamedTuple):
    """What each state of a node costs. Node `n` has the arms `arms[starts[n]:starts[n + 1]]`."""

    starts: np.ndarray
    arms: np.ndarray
    root: np.ndarray
    """For each node."""
    first_pair: np.ndarray
    """Where a node's pairs start: a square table with a row for the arm that feeds it, and a column for another."""
    leaving: np.ndarray
    arriving: np.ndarray
    """For each pair, if the other arm leaves, and if it arrives too."""


@kernel
def cheapest_directions(prices: Prices, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arm that feeds each node or `ROOT`, whether each arm arrives, and the table `beyond`.

    `nodes` has each arm's node. `beyond[arm, state]` is the least cost of all beyond an arm in that state.
    """
    starts, arms = prices.starts, prices.arms
    order, upward = _walk(prices, nodes)
    beyond = np.zeros((len(nodes), 2))
    for node in order[::-1]:
        if upward[node] >= 0:
            _pass_on(prices, beyond, node, upward[node])
    feeders, arrives = np.empty(len(order), np.int64), np.zeros(len(nodes), np.bool_)
    for node in order:
        held = upward[node]
        feeder = _best(prices, beyond, node, held, ARRIVES if held >= 0 and arrives[held] else LEAVES)[1]
        feeders[node] = ROOT if feeder == ROOT else arms[starts[node] + feeder]
        degree = starts[node + 1] - starts[node]
        for other in range(degree):
            arm = arms[starts[node] + other]
            if arm == held:
                continue
            if feeder != ROOT:
                pair = prices.first_pair[node] + feeder * degree + other
                as_arriving = beyond[arm, ARRIVES] + prices.arriving[pair]
                arrives[arm] = other == feeder or as_arriving < beyond[arm, LEAVES] + prices.leaving[pair]
            arrives[arm ^ 1] = not arrives[arm]
            _pass_on(prices, beyond, node, arm)
    return feeders, arrives, beyond


@kernel
def _walk(prices: Prices, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes, each after the one that it was reached from, and each one's arm back to that, or -1."""
    count = len(prices.root)
    order, upward, seen = np.empty(count, np.int64), np.full(count, -1), np.zeros(count, np.bool_)
    taken, found = 0, 0
    for first in range(count):
        if not seen[first]:
            order[found], seen[first] = first, True
            found += 1
        while taken < found:
            node = order[taken]
            taken += 1
            for at in range(prices.starts[node], prices.starts[node + 1]):
                back = prices.arms[at] ^ 1
                if not seen[nodes[back]]:
                    order[found], seen[nodes[back]], upward[nodes[back]] = nodes[back], True, back
                    found += 1
    return order, upward


@routine
def _pass_on(prices: Prices, beyond: np.ndarray, node: int, arm: int) -> None:
    """Tell the far end of `arm` what this side costs. What arrives here leaves there."""
    for state in range(2):
        beyond[arm ^ 1, 1 - state] = _best(prices, beyond, node, arm, state)[0]


@routine
def _best(prices: Prices, beyond: np.ndarray, node: int, held: int, state: int) -> tuple[float, int]:
    """Return a node's least cost with the arm `held` in this state, less what is beyond that, and its feeder."""
    first = prices.starts[node]
    degree = prices.starts[node + 1] - first
    least, best = np.inf, ROOT
    for feeder in range(ROOT, degree):
        cost = prices.root[node] if feeder == ROOT else 0.0
        for other in range(degree):
            arm = prices.arms[first + other]
            arriving, leaving = beyond[arm, ARRIVES], beyond[arm, LEAVES]
            if arm == held:
                arriving, leaving = (0.0, np.inf) if state == ARRIVES else (np.inf, 0.0)
            if feeder == ROOT:
                cost += leaving
            elif other == feeder:
                cost += arriving
            else:
                pair = prices.first_pair[node] + feeder * degree + other
                cost += min(arriving + prices.arriving[pair], leaving + prices.leaving[pair])
        if cost < least:
            least, best = cost, feeder
    return least, best
