"""Exact values of small models, by trying every deterministic policy in rational arithmetic.

A model is a list with one dict a state, from action to `(reward, [(next_state, weight), ...])`.
A terminal state's dict is empty. Each row's weights are normalised exactly.

At γ = 1 a walk ends up in a recurrent class. Staying in one is worth 0 if nothing there pays or
costs, and -inf if the mean reward is negative. Otherwise its total grows or swings for ever.
"""

from fractions import Fraction
from itertools import product
from math import inf


class Unbounded(Exception):
    """`states` lie on loops whose total grows or swings for ever."""

    def __init__(self, states):
        self.states = states


def optimal_values(model, gamma):
    best, unbounded = [-inf] * len(model), set()
    for policy in policies(model):
        try:
            best = list(map(max, best, policy_values(model, policy, gamma), strict=True))
        except Unbounded as error:
            unbounded |= error.states
    if unbounded:
        raise Unbounded(unbounded)
    return best


def policies(model):
    return product(*(list(actions) or [-1] for actions in model))


def policy_values(model, policy, gamma):
    """`policy` holds, for each state, an action or a dict from action to weight."""
    P, r, pays = chain(model, policy)
    fixed = {}
    if gamma == 1:
        means = {loop: mean_reward(P, r, loop) for loop in recurrent_classes(P)}
        paying = [loop for loop in means if any(pays[s] for s in loop)]
        if unbounded := {s for loop in paying if means[loop] >= 0 for s in loop}:
            raise Unbounded(unbounded)
        fixed = {s: Fraction(0) for loop in means for s in loop}
        for s in range(len(P)):
            if any(loop & reachable(P, s) for loop in paying):
                fixed[s] = -inf
    rest = [s for s in range(len(P)) if s not in fixed]
    equations = [[(s == t) - Fraction(gamma) * P[s][t] for t in rest] + [r[s]] for s in rest]
    values = fixed | dict(zip(rest, solve_linear(equations), strict=True))
    return [values[s] for s in range(len(P))]


def chain(model, policy):
    """The policy's matrix and expected rewards, and whether each state ever pays or costs."""
    n = len(model)
    P, r, pays = [[Fraction(0)] * n for _ in model], [Fraction(0)] * n, [False] * n
    for s, (actions, choice) in enumerate(zip(model, policy, strict=True)):
        if not actions:
            P[s][s] = Fraction(1)
            continue
        for action, share in normalised(choice.items() if type(choice) is dict else [(choice, 1)]):
            reward, outcomes = actions[action]
            r[s] += share * Fraction(reward)
            pays[s] |= reward != 0
            for t, p in normalised(outcomes):
                P[s][t] += share * p
    return P, r, pays


def normalised(weighted):
    total = sum(Fraction(weight) for _, weight in weighted)
    return [(item, Fraction(weight) / total) for item, weight in weighted if weight]


def reachable(P, start):
    seen = {start}
    while more := {t for s in seen for t, p in enumerate(P[s]) if p} - seen:
        seen |= more
    return frozenset(seen)


def recurrent_classes(P):
    reach = [reachable(P, s) for s in range(len(P))]
    return {ahead for s, ahead in enumerate(reach) if all(s in reach[t] for t in ahead)}


def mean_reward(P, r, loop):
    """The rewards of a recurrent class, weighted by its stationary distribution."""
    states = sorted(loop)
    balance = [[P[s][t] - (s == t) for s in states] + [0] for t in states[1:]]
    shares = solve_linear([*balance, [Fraction(1)] * (len(states) + 1)])
    return sum(share * r[s] for share, s in zip(shares, states, strict=True))


def solve_linear(rows):
    """Gauss-Jordan elimination; each row ends with its right-hand side."""
    for i in range(len(rows)):
        pivot = next(j for j in range(i, len(rows)) if rows[j][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for j, row in enumerate(rows):
            if j != i and row[i]:
                rows[j] = [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


def distance(values, exact):
    """The largest difference, computed exactly. A NaN is infinitely far from everything."""
    return max(
        0 if v == x else abs(Fraction(v) - x) if abs(v) < inf and abs(x) < inf else inf
        for v, x in zip(values, exact, strict=True)
    )


def outside(lower, upper, exact):
    """The states whose exact value is not within their bounds."""
    bounds = zip(map(float, lower), exact, map(float, upper), strict=True)
    return [s for s, (low, value, high) in enumerate(bounds) if not low <= value <= high]


def stopped_at(model, states):
    return [{} if s in states else actions for s, actions in enumerate(model)]


def chances(model, policy, target, avoid=()):
    """The policy's chance of reaching `target` before `avoid`."""
    P, _, _ = chain(stopped_at(model, {*target, *avoid}), policy)
    rest = [s for s in range(len(P)) if s not in target and reachable(P, s) & set(target)]
    equations = [[(s == t) - P[s][t] for t in rest] + [sum(P[s][t] for t in target)] for s in rest]
    found = dict(zip(rest, solve_linear(equations), strict=True))
    return [Fraction(s in target) + found.get(s, 0) for s in range(len(P))]


def totals_until(model, policy, target, missing):
    """The policy's total reward until `target`, or `missing` where it may never get there."""
    P, r, _ = chain(stopped_at(model, target), policy)
    sure = [s for s, chance in enumerate(chances(model, policy, target)) if chance == 1]
    rest = [s for s in sure if s not in target]
    equations = [[(s == t) - P[s][t] for t in rest] + [r[s]] for s in rest]
    found = dict(zip(rest, solve_linear(equations), strict=True))
    return [found.get(s, Fraction(0)) if s in sure else missing for s in range(len(P))]
