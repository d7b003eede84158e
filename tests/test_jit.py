"""The kernel cache never serves old code, and kernels also run as plain Python."""

import pickle
from functools import partial

import numpy as np
import pytest
from programs import finish, posix_only, run, start

import fastdp
from bench import grids, leaks
from fastdp import MDP, Maze, lab
from fastdp.maze import GENERATORS

# A kernel and its callee. The kernel's own bytecode never changes.
CALLER = """
from callee import number
from fastdp.kernels.jit import kernel

@kernel
def answer():
    return number()
"""
CALLEE = "from fastdp.kernels.jit import inline\nnumber = inline(lambda: {})\n"


@pytest.fixture
def ask(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def ask(number, first="pass"):
        (tmp_path / "callee.py").write_text(CALLEE.format(number))
        source = f"import caller; {first}; print(caller.answer())"
        cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return int(run(source, cwd=tmp_path, **cache)[0])

    return ask


@posix_only
def test_a_failed_cache_write_does_not_bring_old_code_back(ask, tmp_path):
    assert ask(1) == 1
    (index,), (code,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    old, room = (index.read_bytes(), code.read_bytes()), index.stat().st_size + 100
    assert ask(2, f"from resource import *; setrlimit(RLIMIT_FSIZE, ({room}, {room}))") == 2
    assert index.read_bytes() != old[0] and code.read_bytes() == old[1]
    assert ask(2) == 2


def test_code_edited_after_import_is_not_cached_as_the_new(ask):
    assert ask(1, f"open('callee.py', 'w').write({CALLEE.format(2)!r})") == 1
    assert ask(2) == 2


# So that models of a hundred states take the routes of large ones.
SMALL = {"TINY": 400, "DENSE_STATES": 20, "ERRAND": 100, "ORDERED": 10, "SHARED_WORK": 500}
SMALL |= {"FACTORING": 1e6, "PLANNING": 3, "SLOW_ROUNDS": 1, "MANY_ACTIONS": 8, "TRIAL": 8}


def answers():
    found = {name: method(*build(11)).values for name, (method, build) in leaks.JOBS.items()}
    found["lake"] = fastdp.solve(*leaks.plain(grids.lake(18, 0.1, 0))).values
    for generator in GENERATORS:
        found[generator] = Maze.generate(15, 15, 1, generator=generator).tiles
    maze = Maze.generate(15, 15, 1)
    maze.to_mdp(slip=0.2).save("model")
    result = fastdp.solve(MDP.load("model"), 1)
    found["Q"], found["route"] = result.q_values(), maze.route(result.policy)
    found["cut off"] = Maze.generate(15, 15, 1, generator="field").cut_off()
    found["returns"] = lab.rollouts(maze, result.policy, slip=0.2, episodes=5).returns
    found["ties"] = fastdp.solve(maze.to_mdp(), 0.1).values
    return found


def test_every_route_gives_the_same_without_the_compiler(tmp_path, monkeypatch):
    source = f"""
        import pickle, warnings
        from fastdp import tuning

        vars(tuning).update({SMALL})
        import test_jit

        warnings.simplefilter("error")
        with open("answers", "wb") as file:
            pickle.dump(test_jit.answers(), file)
    """
    monkeypatch.chdir(tmp_path)
    assert run(source, NUMBA_DISABLE_JIT="1") == ("", "")
    interpreted = pickle.loads((tmp_path / "answers").read_bytes())
    for name, compiled in answers().items():
        np.testing.assert_allclose(interpreted[name], compiled, 1e-6, 2e-6, err_msg=name)


def test_the_command_writes_the_same_table_without_the_compiler(tmp_path):
    Maze.generate(25, 25, 1, loops=0.1).save(tmp_path / "maze.txt")
    for off in "01":
        command = "-m", "fastdp", "solve", "maze.txt", "--slip", 0.2, "--json", "-o", f"{off}.csv"
        finish(start(*command, cwd=tmp_path, NUMBA_DISABLE_JIT=off))
    read = partial(np.loadtxt, delimiter=",", skiprows=1, usecols=(0, 1, 2))
    np.testing.assert_allclose(read(tmp_path / "1.csv"), read(tmp_path / "0.csv"), atol=2e-6)


def test_a_search_over_mostly_free_moves_runs_as_plain_python():
    source = """
        import numpy as np, fastdp
        states = np.arange(2400)
        scales = 1.0 * (states == 7)
        given = np.minimum(states, 1), [0, 0, 2], [0, 1, 2], [-1, -1], [1, 1], [-1, -2], [0]
        result = fastdp.solve(fastdp.MDP.from_patterns(*given, scales=scales), 1)
        assert result.routes == ("search",) and (result.values == -1.0 * (states >= 7)).all()
    """
    assert run(source, NUMBA_DISABLE_JIT="1") == ("", "")
