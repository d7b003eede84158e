"""Solving (I − γP) x = b for one policy, whose chain has one row a state."""

from typing import NamedTuple

import numpy as np

from fastdp.kernels.bellman import expectation
from fastdp.kernels.jit import inline, kernel, rough
from fastdp.kernels.tables import ONE, Tables, entries


class Triangle(NamedTuple):
    pointers: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Factors(NamedTuple):
    """I − γP, renumbered, as D (I − lower + I − upper + excess), for pivots D chosen so that
    D (I − lower)(I − upper) is close to it."""

    lower: Triangle
    upper: Triangle
    pivots: np.ndarray
    excess: np.ndarray


@kernel
def eliminate(
    chain: Tables, gamma: float, live: np.ndarray, matrix: np.ndarray, x: np.ndarray
) -> None:
    """Replace b, held in `x`, with the solution, by dense elimination.

    `matrix` starts as zeros, with one more column than rows for the chance of leaving. Each pivot
    is summed from such chances (Grassmann, Taksar and Heyman), so nothing cancels.
    """
    size = len(x)
    for state in range(size):
        matrix[state, size] = 1 - gamma if live[state] else 1.0
        for entry in entries(chain.row_ptr, np.uint64(state)):
            matrix[state, chain.targets[entry]] += gamma * chain.probs[entry]
    for state in range(size):
        later = range(np.uint64(state + 1), np.uint64(size + 1))
        pivot = 0.0
        for column in later:
            pivot += matrix[state, column]
        for column in later:
            matrix[state, column] /= pivot
        x[state] /= pivot
        for other in range(state + 1, size):
            share = matrix[other, state]
            if share != 0:
                x[other] += share * x[state]
                for column in later:
                    matrix[other, column] += share * matrix[state, column]
    for state in range(size - 1, -1, -1):
        for column in range(state + 1, size):
            x[state] += matrix[state, column] * x[column]


@kernel
def factor(
    chain: Tables,
    gamma: float,
    order: np.ndarray,
    places: np.ndarray,
    lumping: float,
    onward: np.ndarray,
    factors: Factors,
) -> None:
    """Eliminate the states in `order`, dropping all fill. `places` inverts it, with -1 for exits.

    A share `lumping` of the dropped fill goes to the diagonal, as if it returned at once.
    `onward` is scratch space.
    """
    lower, upper = factors.lower, factors.upper
    below = above = np.uint64(0)
    for place in range(len(order)):
        diagonal, returning = 1 - gamma, 0.0
        for entry in entries(chain.row_ptr, np.uint64(order[place])):
            other, weight = places[chain.targets[entry]], gamma * chain.probs[entry]
            if other != place:
                diagonal += weight
            if other > place:
                upper.columns[above], upper.weights[above] = other, weight
                above += ONE
            elif 0 <= other < place:
                lower.columns[below], lower.weights[below] = other, weight
                below += ONE
                back = 0.0
                if upper.pointers[other + 1] - upper.pointers[other] <= 16:
                    for step in entries(upper.pointers, np.uint64(other)):
                        back += upper.weights[step] if upper.columns[step] == place else 0.0
                returning += weight * (back + lumping * (onward[other] - back))
        lower.pointers[place + 1], upper.pointers[place + 1] = below, above
        pivot = diagonal - returning
        pivot = pivot if pivot > 1e-14 * diagonal else 1e-14 * diagonal
        factors.pivots[place], factors.excess[place] = pivot, diagonal / pivot - 2
        for step in entries(lower.pointers, np.uint64(place)):
            lower.weights[step] /= pivot
        onward[place] = 0.0
        for step in entries(upper.pointers, np.uint64(place)):
            upper.weights[step] /= pivot
            onward[place] += upper.weights[step]


@inline
def _substitute(triangle: Triangle, place: int, x: np.ndarray, total: float) -> float:
    for step in entries(triangle.pointers, place):
        total += triangle.weights[step] * x[triangle.columns[step]]
    x[place] = total
    return total


@inline
def _solve_upper(factors: Factors, b: np.ndarray, x: np.ndarray) -> None:
    place = np.uint64(len(b))
    while place > 0:
        place -= ONE
        _substitute(factors.upper, place, x, b[place])


@inline
def _apply(
    factors: Factors, x: np.ndarray, y: np.ndarray, scratch: np.ndarray, against: np.ndarray
) -> tuple:
    """y = the preconditioned matrix times x, in one pass over each triangle (Eisenstat's trick).

    Returns y·against and y·y.
    """
    _solve_upper(factors, x, y)
    product = square = 0.0
    for place in range(np.uint64(len(x))):
        y[place] += _substitute(
            factors.lower, place, scratch, x[place] + factors.excess[place] * y[place]
        )
        product += y[place] * against[place]
        square += y[place] * y[place]
    return product, square


@kernel
def bicgstab(
    factors: Factors, reduction: float, patience: int, work: np.ndarray, x: np.ndarray
) -> tuple:
    """Replace b, held in `x`, with a solution whose residual is `reduction` times that of 0.

    Stops after `patience` steps at most. `work` is seven rows of zeros as long as `x`.
    Returns the steps taken and the reduction achieved.
    """
    r, shadow, p, v = work[0], work[1], work[2], work[3]
    t, total, scratch = work[4], work[5], work[6]
    places = range(np.uint64(len(x)))
    rho = initial = 0.0
    for i in places:
        p[i] = _substitute(factors.lower, i, r, x[i] / factors.pivots[i])
        # A shadow equal to r breaks down when r is sparse, so a scrambled term is added.
        shadow[i] = ((i * np.uint64(2654435761)) & np.uint64(0xFFFF)) / 65536.0 - 0.25
        rho += shadow[i] * r[i]
        initial += r[i] * r[i]
    steps, square = 0, initial
    while steps < patience and square > reduction * reduction * initial:
        steps += 1
        alpha = rho / _apply(factors, p, v, scratch, shadow)[0]
        for i in places:
            r[i] -= alpha * v[i]
        product, length = _apply(factors, r, t, scratch, r)
        omega = product / length if length > 0 else 0.0
        previous, rho, square = rho, 0.0, 0.0
        for i in places:
            total[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * t[i]
            rho += shadow[i] * r[i]
            square += r[i] * r[i]
        beta = rho / previous * alpha / omega
        for i in places:
            p[i] = r[i] + beta * (p[i] - omega * v[i])
    _solve_upper(factors, total, x)
    return steps, (square / initial) ** 0.5 if initial > 0 else 0.0


@kernel
def sweep(
    chain: Tables, gamma: float, source: np.ndarray, result: np.ndarray, start: int, stop: int
) -> tuple:
    """`bellman.sweep` with no choice to make, for exits worth 0. Returns the extreme changes."""
    low, high = np.inf, -np.inf
    for state in range(np.uint64(start), np.uint64(stop)):
        value = chain.rewards[state] + gamma * expectation(chain, state, 0, source, 0.0)[0]
        result[state], change = value, value - source[state]
        low = change if change < low else low
        high = change if change > high else high
    return low, high


@rough
def _subtract(after: np.ndarray, before: np.ndarray, live: np.ndarray, step: np.ndarray) -> float:
    total = 0.0
    for state in range(np.uint64(len(step))):
        step[state] = after[state] - before[state] if live[state] else 0.0
        total += step[state]
    return total


@kernel
def subtract(after: np.ndarray, before: np.ndarray, live: np.ndarray, step: np.ndarray) -> float:
    """Fill `step` with the change in each live state, and return their sum."""
    return _subtract(after, before, live, step)


@kernel
def misfit(step: np.ndarray, last: np.ndarray, rate: float) -> float:
    """The largest magnitude in `step` − `rate` · `last`. Its bits sort as it does, and faster."""
    largest = np.int64(0)
    for state in range(np.uint64(len(step))):
        largest = max(largest, np.float64(abs(step[state] - rate * last[state])).view(np.int64))
    return np.int64(largest).view(np.float64)
