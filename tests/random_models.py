"""Seeded models with the structure that trips solvers, in the form that `oracle` reads."""

import os
import random
from contextlib import suppress
from functools import partial
from itertools import accumulate
from math import inf

import numpy as np
import oracle

import fastdp

PALETTES = [
    [-1],
    [-1, -2, -3],
    [0, 0, -1],
    [0, 0, 0, 1],
    [-1, 1],
    [0, 0, -1, -2, 1],
    [-3, -2, -1, 0, 1, 2],
    [-0.3, -(0.1 + 0.2), -1e-7, 0],
]


def seeds(count):
    """FASTDP_CASES=20 runs twenty times as many cases."""
    return range(count * int(os.environ.get("FASTDP_CASES", 1)))


def small_model(rng: random.Random, scale=1.0, stickiness=0.9, most=6):
    n = max(rng.randint(1, most), rng.randint(1, most))
    palette = rng.choice([*PALETTES, [rng.uniform(-1, 0.3) for _ in range(9)]])
    prizes = rng.choice([[0], [1], [0, 5, -5], [100, -1]])
    widest = rng.choice([1, 2, 3])
    kinds = rng.choices(["acts", "terminal", "goal", "trap"], [24, 3, 1, 1], k=n)
    kinds[rng.randrange(n)] = rng.choice(["acts", "terminal", "terminal", "goal"])
    forward = rng.random() < 0.3  # Rewards are safe from loops if moves mostly lead onward.

    def row(s):
        targets = rng.choices(range(s if forward else 0, n), k=rng.randint(1, widest))
        weights = [rng.choice([1, 1, 2, 3, rng.uniform(0.3, 3)]) for _ in targets]
        outcomes = [(t, weight / sum(weights)) for t, weight in zip(targets, weights, strict=True)]
        reward = rng.choice(palette)
        if forward and s in targets:
            reward = min(reward, 0)
        if any(kinds[t] in ("terminal", "goal") for t in targets):
            reward += rng.choice(prizes)
        if rng.random() < 0.15:
            outcomes = [(s, stickiness)] + [(t, p * (1 - stickiness)) for t, p in outcomes]
        if rng.random() < 0.1:
            outcomes = [(t, p * (1 + 3e-6)) for t, p in outcomes]
        if rng.random() < 0.1:
            outcomes.append((rng.randrange(n), 0.0))
        return reward * scale, outcomes

    def actions(s):
        if kinds[s] != "acts":
            reward = {"goal": 0.0, "trap": -scale}.get(kinds[s])
            return {} if reward is None else {rng.randrange(2): (reward, [(s, 1.0)])}
        rows = [row(s) for _ in range(rng.randint(1, 3 if n < 5 else 2))]
        if rng.random() < 0.25:  # An exact tie, or a way to stay for nothing.
            rows.append(rng.choice([rows[0], (0.0, [(s, 1.0)]), (0.0, [(rng.randrange(n), 1.0)])]))
        rng.shuffle(rows)
        return dict(zip(sorted(rng.sample(range(4), len(rows))), rows, strict=True))

    model = [actions(s) for s in range(n)]
    return small_model(rng, scale, stickiness, most) if undecidable(model) else model


def undecidable(model):
    """Whether some loop's mean reward is so near 0 that rounding could change its sign."""
    for policy in oracle.policies(model):
        P, r, _ = oracle.chain(model, policy)
        for loop in oracle.recurrent_classes(P):
            if min(r[s] for s in loop) < 0 < max(r[s] for s in loop):
                size = oracle.mean_reward(P, list(map(abs, r)), loop)
                if 0 < abs(oracle.mean_reward(P, r, loop)) < 1e-12 * size:
                    return True
    return False


def bulk(rng: random.Random, side):
    """About side² states with no reward above 0. The last is terminal."""
    n, shape = side * side, rng.choice(["grid", "grid", "band", "onward", "anywhere"])
    slip = rng.choice([0, 0.2, 0.2, 2 / 3])
    costs = rng.choice([[1], [1], [1, 1, 20], [0, 1, 1], [0, 0, 0, 1], [0], [1e-3, 1]])
    walls = {s for s in range(n - 1) if rng.random() < 0.15}

    def beside(s, direction):
        down, right = [(-1, 0), (0, 1), (1, 0), (0, -1)][direction % 4]
        row, col = s // side + down, s % side + right
        free = 0 <= row < side and 0 <= col < side and row * side + col not in walls
        return row * side + col if free else s

    def targets(s, action):
        if shape == "grid":
            return [beside(s, action + turn) for turn in (0, -1, 1)]
        if shape == "anywhere":  # Slips go to a few hubs, which keeps the oracle's factors sparse.
            return [rng.randrange(n), n - 1 - rng.randrange(side), n - 1 - rng.randrange(side)]
        return [
            max(0, min(n - 1, s + rng.randint(1 if shape == "onward" else -30, 50))) for _ in "abc"
        ]

    def actions(s):
        reward, probs = -float(rng.choice(costs)), (1 - slip, slip / 2, slip / 2)
        return {a: (reward, list(zip(targets(s, a), probs, strict=True))) for a in range(4)}

    return [actions(s) for s in range(n - 1)] + [{}]


def medium_model(rng: random.Random, side):
    """A large regular part with ways into small hard models, and dearer ways back out of them."""
    model = bulk(rng, side)
    inside = len(model) - 1
    for _ in range(rng.choice([0, 1, 3, 30])):
        part = small_model(rng, most=4)
        with suppress(oracle.Unbounded):
            toll = (
                float(max(0, *oracle.optimal_values(part, 1))) + 1
            )  # So that no round trip gains.
            for s, actions in enumerate(part):
                if not actions and rng.random() < 0.5:
                    part[s] = {0: (-toll, [(rng.randrange(inside) - len(model), 1.0)])}
            attach(rng, model, part, inside)
    return (
        renumbered(model, rng.sample(range(len(model)), len(model)))
        if rng.random() < 0.3
        else model
    )


def attach(rng: random.Random, model, part, inside):
    """Append `part`, and divert into it some moves of the first `inside` states."""
    first = len(model)
    model += [retargeted(actions, lambda t: first + t) for actions in part]
    for _ in range(3):
        actions, entrance = model[rng.randrange(inside)], rng.randrange(first, len(model))
        for a in rng.sample(list(actions), len(actions))[: rng.choice([1, 4])]:
            reward, outcomes = actions[a]
            share = rng.choice([1.0, 0.1])
            actions[a] = reward, [(entrance, share)] + [(t, p * (1 - share)) for t, p in outcomes]


def retargeted(actions, move):
    return {a: (r, [(move(t), p) for t, p in outcomes]) for a, (r, outcomes) in actions.items()}


def renumbered(model, old):
    new = {s: place for place, s in enumerate(old)}
    return [retargeted(model[s], new.get) for s in old]


def random_policy(rng: random.Random, model):
    return np.array([rng.choice(list(actions) or [-1]) for actions in model])


def scaled(model, scales):
    return [
        {a: (reward * scale, outcomes) for a, (reward, outcomes) in actions.items()}
        for actions, scale in zip(model, scales, strict=True)
    ]


def to_mdp(model, shared=False, minimize=False, scales=None):
    """Gaps in a state's action numbers become rows that are empty, or infinitely bad."""
    sign = -1 if minimize else 1

    def rows(s, actions):
        for a in range(max(actions, default=-1) + 1):
            reward, outcomes = actions.get(a, (-inf, [(s, 1.0)]) if a % 2 else (0.0, []))
            yield sign * reward, tuple((t - s if shared else t, p) for t, p in outcomes)

    states = [tuple(rows(s, actions)) for s, actions in enumerate(model)]
    kinds = list(dict.fromkeys(states)) if shared else states
    flat = [row for kind in kinds for row in kind]
    arrays = (
        [0, *accumulate(map(len, kinds))],
        [0, *accumulate(len(outcomes) for _, outcomes in flat)],
        [t for _, outcomes in flat for t, _ in outcomes],
        [p for _, outcomes in flat for _, p in outcomes],
        [reward for reward, _ in flat],
        np.array([not kind for kind in kinds]),
    )
    if not shared:
        return fastdp.MDP.from_csr(*arrays, minimize=minimize)
    number = {kind: place for place, kind in enumerate(kinds)}
    patterns = [number[kind] for kind in states]
    return fastdp.MDP.from_patterns(patterns, *arrays, scales=scales, minimize=minimize)


def copies(model, count):
    """So many copies side by side, whose values repeat the model's."""
    n = len(model)
    return [
        retargeted(actions, lambda t, k=k: k * n + t) for k in range(count) for actions in model
    ]


def woven(rng: random.Random, model, count, reach):
    """Copies that behave as the model does, but whose moves land up to `reach` copies away.

    A component of the model so becomes one large one, which is a band or else scattered.
    """
    n = len(model)

    def land(k, t):
        return (k + rng.randint(-reach, reach)) % count * n + t

    return [retargeted(actions, partial(land, k)) for k in range(count) for actions in model]
