"""Seeded models in the forms that the other tools take, and their values by plain algebra."""

import numpy as np


def random_model(seed, states=None):
    """P (A, S, S) and R (S, A). Odd seeds have absorbing states, and some seeds have only costs."""
    rng = np.random.default_rng(seed)
    S, A = states or rng.integers(3, 30), rng.integers(2, 5)
    P = np.zeros((A, S, S))
    for weight in rng.multinomial(60, [0.25] * 4, (A, S)).transpose(2, 0, 1) + 1:
        P[np.arange(A)[:, None], np.arange(S), rng.integers(0, S, (A, S))] += weight / 64
    R = rng.normal(size=(S, A)) if seed % 3 else -rng.random((S, A))
    for state in [0, S - 1] if seed % 2 else []:
        P[:, state], R[state] = np.eye(S)[state], 0
    return P, R


def slippery_grid(side):
    """Every move costs 1 until the last cell. Its diagonal is full of exact ties."""
    S, steps = side * side, [(-1, 0), (0, 1), (1, 0), (0, -1)]
    P, (rows, cols) = np.zeros((4, S, S)), np.divmod(np.arange(S), side)
    for action in range(4):
        for turn, chance in (0, 0.8), (1, 0.1), (3, 0.1):
            down, right = steps[(action + turn) % 4]
            to = (rows + down).clip(0, side - 1) * side + (cols + right).clip(0, side - 1)
            P[action, np.arange(S), to] += chance
    P[:, -1] = np.eye(S)[-1]
    return P, np.where(np.arange(S)[:, None] < S - 1, -np.ones(4), 0)


def worth(P, R, gamma, policy):
    own = np.asarray(policy), np.arange(len(R))
    return np.linalg.solve(np.eye(len(R)) - gamma * P[own], R.T[own])


def optimum(P, R, gamma):
    values = worth(P, R, gamma, R.argmax(axis=1))
    while ((q := R.T + gamma * P @ values).max(axis=0) > values + 1e-11).any():
        values = worth(P, R, gamma, q.argmax(axis=0))
    return values


def assert_solved(P, R, gamma, values, policy, tolerance, policy_tolerance=None):
    best = optimum(P, R, gamma)
    assert abs(np.asarray(values) - best).max() <= tolerance
    assert (best - worth(P, R, gamma, policy)).max() <= (policy_tolerance or tolerance)


def table(P, R):
    """The model as Gymnasium lists it."""
    return {
        s: {
            a: [(P[a, s, t], int(t), R[s, a], False) for t in np.flatnonzero(P[a, s])]
            for a in range(len(P))
        }
        for s in range(len(R))
    }
