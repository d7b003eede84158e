"""The wavefront on grids that are large enough for it, and the radii that it can add up."""

import random
from fractions import Fraction

import numpy as np
import pytest
from float_oracle import FloatOracle
from numpy.testing import assert_array_equal
from random_models import seeds

import fastdp
from bench import grids
from fastdp import MDP, Maze
from fastdp.kernels.radii import fill_shortfalls
from fastdp.kernels.stencils import fill_advantages
from fastdp.solvers.core import monitor
from fastdp.solvers.core.arguments import process_of
from fastdp.solvers.core.checkpoint import Checkpoint
from fastdp.solvers.routes.wavefront import Wavefront
from fastdp.solvers.structure import proper
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.stencils import stencils_of


def as_lists(mdp):
    """The form that the oracles take."""
    state_ptr, row_ptr, targets, probs, rewards, terminal, *_ = mdp.to_csr()

    def row(number):
        span = slice(*row_ptr[number : number + 2])
        return rewards[number], list(zip(targets[span].tolist(), probs[span].tolist(), strict=True))

    return [
        {} if ends else dict(enumerate(map(row, range(*state_ptr[state : state + 2]))))
        for state, ends in enumerate(terminal)
    ]


def random_grid(rng):
    generator = rng.choice(["dfs", "rooms", "field"])
    options = {"pits": rng.choice([0, 0.01, 0.05]), "terrain": rng.choice([0, 0, 0.3])}
    side, goals = rng.choice([31, 37, 43]), rng.choice([1, 1, 4])
    maze = Maze.generate(
        side, side, rng.randrange(1000), generator=generator, goals=goals, **options
    )
    slip, moves = rng.choice([0.01, 0.2, 0.5, 0.9, 1]), rng.choice([4, 4, 8])
    mdp = maze.to_mdp(slip=slip, moves=moves, pit_reward=-rng.choice([10, 1e4, 1e6]))
    return mdp if rng.random() < 0.5 else MDP.from_csr(*mdp.to_csr())


def assert_encloses(result, mdp, gamma):
    oracle, (lower, upper) = FloatOracle(as_lists(mdp), gamma), result.interval()
    best, earned = oracle.optimal_values(), oracle.policy_values(np.asarray(result.policy))
    slack = 1e-13 * np.abs(best[np.isfinite(best)]).max()  # The oracle's own.
    assert ((lower - slack <= best) & (best <= upper + slack)).all()
    assert (earned >= result.values - result.policy_bound - slack).all()


@pytest.mark.parametrize("seed", seeds(30))
def test_the_bounds_of_a_grid_hold(seed):
    rng = random.Random(seed)
    mdp, gamma, tol = random_grid(rng), rng.choice([1, 1, 0.9999, 0.95]), rng.choice([1e-6, 1e-2])
    result = fastdp.solve(mdp, gamma, tol)
    assert result.routes[0] == "wavefront" and result.error_bound <= tol
    assert_encloses(result, mdp, gamma)


@pytest.mark.parametrize("seed", seeds(20))
def test_shared_blocks_hold_each_states_own_rows(seed):
    rng = random.Random(seed)
    mdp = random_grid(rng) if seed else Maze.generate(31, 31, generator="field").to_mdp()
    process = process_of(mdp, 0.9, 1, None)
    stencils, values = stencils_of(process), np.random.default_rng(seed).random(mdp.n_states)
    values *= process.live
    gains = np.empty((mdp.n_states, len(stencils.actions)))
    fill_advantages(stencils, values, np.zeros_like(values), gains.ravel(), 0, mdp.n_states)
    for state, rows in enumerate(as_lists(mdp)):
        for action, (reward, outcomes) in rows.items():
            gain = reward + sum(0.9 * p * values[end] for end, p in outcomes) - values[state]
            leaving = 1 - 0.9 * dict(outcomes).get(state, 0)
            assert gains[state, action] == pytest.approx(gain / leaving)


def pitted(side, pits, **rules):
    return Maze.generate(side, side, 1, generator="field", pits=pits).to_mdp(slip=0.2, **rules)


@pytest.mark.parametrize("gamma", [1, 0.9999])
@pytest.mark.parametrize("tol", [1e-6, 1e4])
@pytest.mark.parametrize("pits", [0.01, 0.05])
def test_huge_fines_leave_the_tolerance_proved(pits, tol, gamma):
    mdp = pitted(81, pits, pit_reward=-2e6)
    result = fastdp.solve(mdp, gamma, tol)
    assert (result.status, result.routes) == ("converged", ("wavefront",))
    assert result.sweeps < 300
    assert_encloses(result, mdp, gamma)


@pytest.mark.parametrize("scale", [0.01, -1.0, np.nan])
def test_radii_that_are_too_small_are_not_believed(scale, monkeypatch):
    mdp, correction = pitted(61, 0.05, pit_reward=-2e6), Wavefront.correction
    monkeypatch.setattr(Wavefront, "correction", lambda *given: scale * correction(*given))
    result = fastdp.solve(mdp, 1)
    assert result.routes != ("wavefront",)
    assert_encloses(result, mdp, 1)


@pytest.mark.parametrize("seed", seeds(5))
def test_a_shortfall_is_never_understated(seed):
    rng, mdp = np.random.default_rng(seed), pitted(9, 0.1, pit_reward=-2e6)
    gamma = (1, 0.99)[seed % 2]
    process, result = process_of(mdp, gamma, 1, None), fastdp.solve(mdp, gamma)
    values, choice = np.nan_to_num(result.values, neginf=0), result.policy.clip(0).astype(np.int32)
    radii, shortfalls = rng.uniform(0, 1e-9, len(values)) * process.live, np.zeros(len(values))
    given = process.gamma, process.live, values, choice, radii, radii.max(), shortfalls
    process.over_states(fill_shortfalls, *given)

    def rise(state, row, side):
        ends = [
            Fraction(values[end]) + side * Fraction(radii[end]) for end in (state, *dict(row[1]))
        ]
        weights = [Fraction(weight) for _, weight in row[1]]
        mean = sum(map(Fraction.__mul__, weights, ends[1:], strict=True)) / sum(weights)
        return Fraction(row[0]) + Fraction(gamma) * mean - ends[0]

    for state, rows in enumerate(as_lists(mdp)):
        if rows:
            up = max(rise(state, row, 1) for row in rows.values())
            exact = max(up, -rise(state, rows[choice[state]], -1))
            assert exact <= shortfalls[state] <= exact + 1e-7


HARDER = {
    "corridors": (lambda: Maze.generate(201, 201, loops=0.05).to_mdp(slip=0.2), 10),
    "steep slip": (lambda: Maze.generate(201, 201, loops=0.05).to_mdp(slip=0.88), 150),
    "pits": (lambda: pitted(201, 0.01), 45),
    "corridors with pits": (
        lambda: Maze.generate(201, 201, loops=0.05, pits=0.01).to_mdp(slip=0.2),
        100,
    ),
    "restarts": (
        lambda: MDP.from_csr(*grids.walk(grids.field(151, 0.1, 0), 0.2, 1, restarts=0.02)[:-1]),
        150,
    ),
}


@pytest.mark.parametrize("name", HARDER)
def test_the_wavefront_needs_no_help(name, tmp_path):
    build, most = HARDER[name]
    mdp = build()
    result = fastdp.solve(mdp, 1, threads=1)
    assert (result.status, result.routes) == ("converged", ("wavefront",))
    assert result.sweeps <= most
    # With a checkpoint, states are not renumbered.
    for options in {"threads": 3}, {"checkpoint": tmp_path / "run"}:
        again = fastdp.solve(mdp, 1, **options)
        assert_array_equal(again.values, result.values)
        assert_array_equal(again.interval(), result.interval())


def test_progress_moves_among_pits(monkeypatch):
    mdp, lines = pitted(201, 0.01), []
    monkeypatch.setattr(monitor, "_REPORT_EVERY", 0)
    monkeypatch.setattr(fastdp.tuning, "BACKUPS_A_CALL", 50_000)
    fastdp.solve(mdp, 1, progress=lines.append)
    shares = [int(line.split()[1].rstrip("%")) for line in lines]
    shares = shares[: shares.index(100) + 1]
    assert 0 <= min(np.diff(shares)) <= max(np.diff(shares)) < 25


def test_a_front_that_0_1_0_saved_is_resumed(tmp_path):
    mdp, path = Maze.generate(101, 101, loops=0.05).to_mdp(slip=0.2), tmp_path / "run"
    wanted = fastdp.solve(mdp, 1)
    order = Exits(process_of(mdp, 1, 1, None)).layers.order
    values, head = wanted.values.copy(), len(order) * 4 // 5
    values[order[head:]] = np.nan
    cursor = np.array([head - 300, head, 1, 0])
    Checkpoint(path, mdp, 1.0, "solve", None).save("front", values=values, cursor=cursor)
    result = fastdp.solve(mdp, 1, checkpoint=path)
    assert result.routes == ("wavefront",) and result.sweeps < wanted.sweeps / 2
    np.testing.assert_allclose(result.values, wanted.values, rtol=0, atol=2e-6)


@pytest.mark.parametrize("seed", seeds(3))
def test_tied_states_arrive_though_some_cannot_follow_the_layers(seed, monkeypatch):
    steer, failed = proper.steer_nearer, []

    def fail_at_some(*given):
        *_, choice, guides, start, stop = given
        steer(*given)
        failed.append(states := np.arange(start, stop, 7))
        choice[states], guides[states] = 0, states
        return False

    monkeypatch.setattr(proper, "steer_nearer", fail_at_some)
    mdp = Maze.generate(151, 151, seed, generator="field").to_mdp(slip=(0, 0.1, 0.4)[seed % 3])
    result = fastdp.solve(mdp, 0.85)
    assert failed
    earned = fastdp.evaluate_policy(mdp, result.policy, 0.85, tol=1e-10)
    assert (earned.values >= result.values - result.policy_bound - 1e-10).all()
    assert np.isfinite(fastdp.evaluate_policy(mdp, result.policy, 1).values).all()
