"""Checks that every rank of a job runs: `mpiexec -n 3 python on_ranks.py FOLDER [NAME...]`.

test_mpi.py starts the jobs. An assertion that fails on one rank fails on all.
"""

import random
import sys
import warnings
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import oracle
import pytest
from float_oracle import FloatOracle
from maze_helpers import random_maze, rough_maze
from mpi4py import MPI
from programs import room_for
from random_models import bulk, medium_model, seeds, small_model, to_mdp

import fastdp
from bench import grids, leaks, models
from fastdp import MDP, Maze, ModelError, archive, memory, mpi
from fastdp.mpi import Block, MazeBlock, cutting, evaluator, stripes
from fastdp.solvers.core.process import Process

WORLD = MPI.COMM_WORLD
FIRST = WORLD.rank == 0
FOLDER = Path(sys.argv[1])
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


@contextmanager
def case(label, thin=False):
    """With `thin`, even a small model is cut into many stripes, and read in many pieces."""
    with pytest.MonkeyPatch.context() as patch:
        if thin:
            patch.setattr(stripes, "_THINNEST", 1)
            patch.setattr(cutting, "_PIECE", 500)
            patch.setattr(archive, "MAPPED_FROM", 1)
        try:
            with mpi.together():
                yield
        except BaseException as error:
            error.add_note(f"in case {label}")
            raise


def saved(thing, name):
    with mpi.together():
        pass  # No rank still reads the old file.
    with mpi.together():
        if FIRST:
            thing.save(FOLDER / name)
    return FOLDER / name


def own_rows(csr, start, stop):
    rows = slice(csr.state_ptr[start], csr.state_ptr[stop])
    entries = slice(csr.row_ptr[rows.start], csr.row_ptr[rows.stop])
    return (
        csr.state_ptr[start : stop + 1] - rows.start,
        csr.row_ptr[rows.start : rows.stop + 1] - entries.start,
        csr.next_states[entries],
        csr.probs[entries],
        csr.rewards[rows],
        csr.terminal[start:stop],
        csr.actions[rows],
    )


def any_block(rng, mdp):
    if (way := rng.choice(["mdp", "file", "csr"])) == "csr":
        cuts = sorted(rng.randint(0, mdp.n_states) for _ in range(WORLD.size - 1))
        start, stop = list(pairwise([0, *cuts, mdp.n_states]))[WORLD.rank]
        return Block.from_csr(*own_rows(mdp.to_csr(), start, stop), minimize=mdp.minimize)
    return Block.from_mdp(mdp) if way == "mdp" else Block.load(saved(mdp, "model.npz"))


def solved_unless_refused(block, gamma, tol=1e-6):
    try:
        return mpi.solve(block, gamma, tol)
    except ModelError as error:
        assert gamma == 1 and "solve it in one process" in str(error)


def assert_within(found, expected, bound):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    slack = 1e-13 * abs(expected[finite]).max(initial=0)
    assert abs(found[finite] - expected[finite]).max(initial=0) <= bound + slack


def assert_agrees(result, mdp):
    """With one process, on the values and on what the policy earns."""
    assert result.converged
    if whole := result.gather():
        values, policy = whole
        alone = fastdp.solve(mdp, result.gamma, threads=1)
        assert_within(values, alone.values, result.error_bound + alone.error_bound)
        earned = fastdp.evaluate_policy(mdp, policy, result.gamma, threads=1)
        assert_within(values, earned.values, result.policy_bound + earned.error_bound)
        np.testing.assert_array_equal(result.values, values[result.states])
        np.testing.assert_array_equal(result.policy, policy[result.states])


@check
def small_models_meet_the_exact_oracle():
    solved = 0
    for seed in seeds(60):
        rng = random.Random(f"{seed} {WORLD.size}")
        model, gamma = small_model(rng), rng.choice([1, 1, 0, 0.5, 0.99, 0.999999])
        mdp = to_mdp(model, rng.random() < 0.3, minimize := rng.random() < 0.3)
        with case(seed, rng.random() < 0.5):
            if result := solved_unless_refused(any_block(rng, mdp), gamma):
                solved += 1
                assert result.converged
                if whole := result.gather():
                    values = (-whole[0] if minimize else whole[0]).tolist()
                    best = oracle.optimal_values(model, gamma)
                    assert oracle.distance(values, best) <= result.error_bound
                    earned = oracle.policy_values(model, whole[1].tolist(), gamma)
                    assert oracle.distance(values, earned) <= result.policy_bound
    assert solved > 30


@check
def medium_models_meet_the_float_oracle():
    for seed in seeds(12):
        rng = random.Random(f"{seed} {WORLD.size}")
        gamma, tol = rng.choice([1, 1, 0.5, 0.95, 0.999]), rng.choice([1e-6, 1e-2])
        model = (bulk if gamma == 1 else medium_model)(rng, rng.choice([12, 30]))
        with case(seed, rng.random() < 0.5):
            block = any_block(rng, to_mdp(model, rng.random() < 0.3))
            if result := solved_unless_refused(block, gamma, tol):
                assert result.converged
                if whole := result.gather():
                    truth = FloatOracle(model, gamma)
                    assert_within(whole[0], truth.optimal_values(), result.error_bound)
                    assert_within(whole[0], truth.policy_values(whole[1]), result.policy_bound)


@check
def scales_are_cut_with_their_states():
    for seed in seeds(8):
        rng = random.Random(f"{seed} {WORLD.size}")
        model, gamma = bulk(rng, 20), [1, 0.95][seed % 2]
        mdp = to_mdp(model, True, seed % 3 == 0, [rng.uniform(0.5, 9) for _ in model])
        with case(seed, thin=True):
            block = Block.from_mdp(mdp) if seed < 4 else Block.load(saved(mdp, "model.npz"))
            if result := solved_unless_refused(block, gamma):
                assert_agrees(result, mdp)


@check
def mazes_with_a_cost_in_every_cell_agree_with_one_process():
    for seed in seeds(4):
        maze = rough_maze(seed).replace(slip=0.2 * (seed % 2))
        with case(seed, thin=True):
            block = MazeBlock.load(saved(maze, "m.npz")) if seed < 2 else MazeBlock.from_maze(maze)
            assert_agrees(mpi.solve(block, 1), maze.to_mdp())


@check
def hard_shapes_agree_with_one_process():
    field = grids.field(41, 0.1, WORLD.size)
    workloads = [
        models.garnet(2000, 4, 5, 0.99, 0),
        models.garnet(2000, 4, 5, 0.999999, 0),
        models.queue(25, 0.999),
        models.savings(40, 0.96),
        models.savings(150, 0.96),
        models.queue(25, 0.999999),
        models.chain(20, 30, 1.0, 0),
        grids.walk(field, 2 / 3, 1.0),
        grids.walk(field, 0.2, 1.0, wind=0.4),
        grids.walk(field, 0.2, 1.0, restarts=0.02),
        grids.goals(field, 0.2, 1.0, 5, 30.0, -100.0),
        models.shuffled(grids.terrain(field, 0.2, 1.0), 0),
    ]
    for number, w in enumerate(workloads):
        with case(number, thin=number % 2):
            mdp = MDP.from_csr(*w[:-1])
            assert_agrees(mpi.solve(Block.from_mdp(mdp), w.gamma, threads=1 + number % 2), mdp)


@check
def mazes_agree_with_one_process():
    for seed in seeds(40):
        rng = random.Random(f"{seed} {WORLD.size}")
        maze, gamma = random_maze(rng.randrange(10**6), seed % 2), rng.choice([1, 1, 0.9])
        if seed % 5 == 0:
            kind = rng.choice(["dfs", "field", "rooms"])
            features = {"pits": rng.choice([0, 0.02]), "terrain": rng.choice([0, 0.2])}
            maze = Maze.generate(61, 31, seed, generator=kind, **features).replace(slip=0.2)
        with case(seed, thin=seed % 3 > 0):
            block = (
                MazeBlock.load(saved(maze, "maze.npz")) if seed % 4 else MazeBlock.from_maze(maze)
            )
            assert (block.shape, block.start, block.n_free) == (maze.shape, maze.start, maze.n_free)
            if result := solved_unless_refused(block, gamma):
                assert_agrees(result, maze.to_mdp())
                assert result.count_cut_off() == maze.cut_off().sum()
                arrival = result.arrival()
                if whole := result.gather():
                    route = maze.route(whole[1])
                    assert (arrival and arrival[:2]) == (
                        None if route is None else (len(route) - 1, tuple(route[-1]))
                    )
            else:
                assert maze.rules.step_reward == 0 or (maze.costs == 0).any()


@check
def a_fall_costs_the_same_as_in_one_process():
    for size in (41, 103):
        maze = Maze.generate(size, size, pits=0.2).replace(slip=0.2)
        with case(size, thin=True):
            block = MazeBlock.load(saved(maze, "maze.npz"))
            start = maze.state(maze.start)
            value = mpi.solve(block, 1, 1e-4).value(start)
            assert value < maze.settled_rules().pit_reward
            assert value == pytest.approx(fastdp.solve(maze.to_mdp(), 1).values[start], abs=1e-3)


@check
def a_saved_maze_takes_other_exits_and_rules():
    maze = Maze.generate(41, 21, generator="field", obstacles=0.1, pits=0.03)
    floor = list(map(tuple, np.argwhere(maze.kinds == 1).tolist()))
    wall = tuple(np.argwhere(~maze.free)[-30].tolist())
    changes = {"start": floor[-9], "pits": floor[5::90], "moves": 8, "slip": 0.1}
    with case("changed", thin=True):
        path = saved(maze, "maze.npz")
        block = MazeBlock.load(path, [floor[0], floor[300]], **changes)
        changed = maze.replace(goals=[floor[0], floor[300]], **changes)
        assert block.start == floor[-9]
        assert_agrees(mpi.solve(block, 1), changed.to_mdp())
    for wrong in (
        {"goals": [wall]},
        {"start": wall},
        {"pits": [(41, 3)]},
        {"pits": maze.goals},
        {"goals": []},
        {"slip": 2},
    ):
        with pytest.raises(ModelError) as alone:
            maze.replace(**wrong).to_mdp()
        with pytest.raises(ModelError) as many:
            MazeBlock.load(path, **wrong)
        assert str(alone.value) in str(many.value)


@check
def a_discounted_policy_arrives_where_values_cannot_tell():
    maze = Maze.generate(81, 41, 1, loops=0.02).replace(slip=0.2)
    with case("far", thin=True):
        result = mpi.solve(MazeBlock.from_maze(maze), 0.7)
        assert_agrees(result, maze.to_mdp())
        if whole := result.gather():
            assert np.isfinite(fastdp.evaluate_policy(maze.to_mdp(), whole[1], 1).values).all()


@check
def a_rank_holds_only_its_states_and_their_border():
    block = MazeBlock.load(saved(Maze.generate(1025, 33), "maze.npz"))
    own = sum(map(len, block.stripes))
    assert WORLD.allreduce(own) == block.n_states and own < 1.01 * block.n_states / WORLD.size
    assert block._mdp.n_states == own + block.n_ghosts < 1.06 * own


@check
def written_results_are_those_of_one_process():
    maze = Maze.generate(31, 21, terrain=0.2)
    ending = {0: {"=go": [(1, 1, -1)], "stop": [(1, 0, -5, True)]}, 1: {"on": [(1, 0, -2, True)]}}
    named = MDP.from_function(ending.get, [0], minimize=True)
    with case("written", thin=True):
        for block, mdp in (
            (MazeBlock.from_maze(maze), maze.to_mdp()),
            (Block.from_mdp(named), named),
        ):
            result = mpi.solve(block, 0.5)
            result.to_csv(FOLDER / "ranks.csv")
            result.to_npz(FOLDER / "ranks.npz")
            last = result.value(mdp.state_names[1])
            assert_agrees(result, mdp)
            if whole := result.gather():
                assert last == whole[0][1]
                if mdp is named:
                    fastdp.model.write_policy_csv(FOLDER / "one.csv", mdp, *whole)
                else:
                    fastdp.maze.formats.answers.write_csv(FOLDER / "one.csv", maze, *whole)
                assert (FOLDER / "ranks.csv").read_bytes() == (FOLDER / "one.csv").read_bytes()
                with np.load(FOLDER / "ranks.npz") as arrays:
                    np.testing.assert_equal((arrays["values"], arrays["policy"]), whole)
    with pytest.raises(FileNotFoundError):
        result.to_csv(FOLDER / "nowhere" / "ranks.csv")


@check
def an_error_on_one_rank_is_raised_on_all():
    rank, last = WORLD.rank, WORLD.size - 1

    def ring(next_state=None, chance=1.0, reward=-1.0):
        own = (next_state, chance) if rank == last else (None, 1.0)
        onward = (rank + 1) % WORLD.size if own[0] is None else own[0]
        return Block.from_csr([0, 1], [0, 1], [onward], [own[1]], [reward])

    with pytest.raises(ModelError, match=f"state {last}, action 0: the probabilities sum to 0.5"):
        ring(chance=0.5)
    with pytest.raises(ModelError, match=f"state {2 * last + 1} is terminal, so its reward of 5"):
        ends = [2 * rank + 1] * 2
        Block.from_csr([0, 1, 2], [0, 1, 2], ends, [1, 1], [-1, 5 * (rank == last)], [1])
    with pytest.raises(ModelError, match=f"state {last}: next state {2**40} is outside"):
        ring(next_state=2**40)
    with pytest.raises(ValueError, match=r"gamma is 0\.5 on rank 0, but 0\.9 on rank 1"):
        mpi.solve(ring(), 0.9 if rank else 0.5)
    with pytest.raises(ModelError, match="needs every move to cost"):
        mpi.solve(ring(reward=0.0 if rank == last else -1.0), 1)
    with pytest.raises(ModelError, match="overflow"):
        mpi.solve(ring(reward=1e308), 0.9)
    good = saved(to_mdp([{}]), "model.npz")
    with pytest.raises(FileNotFoundError):
        Block.load(FOLDER / "missing.npz" if rank == last else good)
    trap = to_mdp([{0: (-1, [(1, 1)]), 1: (-1, [(2, 1)])}, {0: (-1, [(1, 1)])}, {}])
    with pytest.raises(ModelError, match="states that can never end"):
        mpi.solve(Block.from_mdp(trap), 1)

    class Unpicklable(Exception):
        pass

    with pytest.raises(Exception, match="mine") as raised, mpi.together():
        if rank == last:
            raise Unpicklable("mine")
        mpi.solve(ring(), 0.5)
    assert raised.value.failed_rank == last
    assert mpi.solve(ring(), 0.5).value(0) == pytest.approx(-2, abs=1e-6)


@check
def a_failure_at_any_pass_of_a_solve_ends_all():
    block = Block.from_mdp(MDP.from_csr(*models.garnet(60, 3, 3, 0.3, 0)[:-1]))  # It takes several.
    calls, require = [], Process.improve

    def failing(*args, **more):
        calls.append(None)
        if len(calls) == fatal and WORLD.rank == 1:
            raise MemoryError("no room")
        return require(*args, **more)

    for fatal in (1, 2):  # noqa: B007
        calls.clear()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError, match="no room"):
            patch.setattr(Process, "improve", failing)
            mpi.solve(block, 0.3)


@check
def damaged_files_are_refused_or_solved_right():
    maze = Maze.generate(15, 11).replace(slip=0.2)
    plain = MDP.from_csr(*maze.to_mdp().to_csr())
    expected = fastdp.solve(plain, 0.9).values
    kinds = (maze, MazeBlock), (maze.to_mdp(), Block), (plain, Block)
    for seed in seeds(45):
        rng, (thing, kind) = np.random.default_rng(seed), kinds[seed % 3]
        with case(seed, thin=seed % 2):
            path, forged = saved(thing, "damaged.npz"), kind is Block and seed % 5 < 3
            with mpi.together():
                if FIRST and forged:  # Bad contents under good checksums.
                    note, vectors = archive.read(path, "model")
                    name = rng.choice([key for key in vectors if key != "rewards"])
                    vectors[name] = vector = vectors[name].copy()
                    vector[rng.integers(len(vector))] = rng.choice([0, 7, 60_000])
                    archive.write(path, "model", note, vectors)
                elif FIRST:
                    data = bytearray(path.read_bytes())
                    data[rng.integers(len(data))] ^= 1 << rng.integers(8)
                    path.write_bytes(data)
            try:
                result = mpi.solve(kind.load(path), 0.9)
            except ModelError as error:
                assert "damaged.npz" in str(error)
                continue
            truth = fastdp.solve(MDP.load(path), 0.9).values if forged else expected
            assert_within(result.values, truth[result.states], 2e-6)


@check
def a_rank_with_no_room_for_exact_factors_goes_on_without():
    (mdp, gamma), refused = leaks.random_walk(40), []

    def require(size, job):
        if FIRST and "exactly" in job:
            refused.append(size)
            raise MemoryError(job)

    with case("no room"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluator.BlockEvaluator, "_thoroughness", evaluator._EXACT)
        patch.setattr(memory, "require", require)
        result = mpi.solve(Block.from_mdp(mdp), gamma)
    assert result.converged and bool(refused) == FIRST
    assert_agrees(result, mdp)


@check
def a_full_disk_fails_on_every_rank_and_keeps_the_old_file():
    with case("full disk", thin=True):
        result = mpi.solve(MazeBlock.from_maze(Maze.generate(61, 61)), 1)
        for write in result.to_csv, result.to_npz:
            write(path := FOLDER / "kept")
            whole = path.read_bytes()
            for room in 100, len(whole) - 1:
                with pytest.raises(OSError, match=r"too large.*kept"), room_for(room):
                    write(path)
                assert path.read_bytes() == whole
                assert not (FIRST and list(FOLDER.glob(".*")))  # It may have begun the next.


@check
def each_communicator_solves_its_own_model():
    half = WORLD.Split(WORLD.rank % 2)
    stray = half.irecv()  # The caller's own wildcard must catch nothing of the solver's.
    maze = Maze.generate(21, 21, seed=WORLD.rank % 2).replace(slip=0.2)
    result = mpi.solve(MazeBlock.from_maze(maze, comm=half), 1)
    assert result.ranks == half.size
    assert_agrees(result, maze.to_mdp())
    half.isend("mine", half.rank).wait()
    assert stray.wait() == "mine"
    half.Free()


if __name__ == "__main__":
    warnings.simplefilter("error")
    for name in sys.argv[2:] or CHECKS:
        try:
            with mpi.together():
                CHECKS[name]()
        except BaseException as error:
            if error.failed_rank == WORLD.rank:
                raise
            sys.exit(1)
        if FIRST:
            print("passed", name, flush=True)
