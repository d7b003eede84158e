"""fastdp as a guest in other people's programs."""

import gc
import inspect
import multiprocessing
import os
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial

import numpy as np
import psutil
import pytest
from programs import ROOT, finish, posix_only, run, start

import fastdp
from bench import leaks, models
from fastdp import MDP, Maze
from fastdp.kernels.threads import interruptibly, pieces
from fastdp.solvers.core.arguments import process_of

MAIN_JOB = "-m", "fastdp", "solve", ROOT / "mazes" / "large.txt", "--slip", "0.2"


def from_workload(workload):
    return MDP.from_csr(*workload[:-1]), workload.gamma


BUILDERS = {
    "maze": lambda: (Maze.generate(301, 301, 1, loops=0.05).to_mdp(slip=0.2), 1.0),
    "discounted maze": lambda: (Maze.generate(301, 301, 2, loops=0.05).to_mdp(slip=0.2), 0.9),
    "garnet": lambda: from_workload(models.garnet(40_000, 3, 10, 0.9, 0)),
    "queue": lambda: from_workload(models.queue(260, 0.95)),
    "savings": lambda: from_workload(models.savings(150, 0.9)),
}


@cache
def model(name):
    return BUILDERS[name]()


@cache
def expected(name):
    return fastdp.solve(*model(name), threads=1)


def assert_same(result, wanted):
    np.testing.assert_array_equal(result.values, wanted.values)
    np.testing.assert_array_equal(result.policy, wanted.policy)
    assert result.error_bound == wanted.error_bound


@pytest.mark.parametrize("name", BUILDERS)
def test_the_thread_count_never_changes_an_answer(name):
    mdp, gamma = model(name)
    assert len(pieces(mdp.n_states, process_of(mdp, gamma).work)) > 1
    assert expected(name).converged
    for threads in (2, 3, 16):
        assert_same(fastdp.solve(mdp, gamma, threads=threads), expected(name))


@pytest.mark.parametrize("name", ["discounted maze", "garnet"])
@pytest.mark.parametrize(
    "method",
    [
        lambda *given, **threads: fastdp.value_iteration(*given, in_place=False, **threads),
        lambda *given, **threads: fastdp.value_iteration(*given, **threads),
        lambda *given, **threads: fastdp.policy_iteration(*given, 5, **threads),
    ],
    ids=["synchronous", "in place", "truncated"],
)
def test_nor_does_it_change_a_named_method(name, method):
    assert_same(method(*model(name), threads=3), method(*model(name), threads=1))


def test_threads_can_solve_the_same_models_at_once():
    names = [*BUILDERS] * 3
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda name: fastdp.solve(*model(name), threads=2), names))
    for name, result in zip(names, results, strict=True):
        assert_same(result, expected(name))


def test_threads_can_race_to_make_the_first_call():
    out, _ = run("""
        from concurrent.futures import ThreadPoolExecutor
        import fastdp

        def job(_):
            return fastdp.solve(fastdp.Maze.generate(41, 41, 1).to_mdp(slip=0.2), 1).values.min()

        print(len(set(ThreadPoolExecutor(6).map(job, range(6)))))
    """)
    assert out == "1\n"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("how", multiprocessing.get_all_start_methods())
def test_child_processes_solve_after_the_parent_has(how):
    names = "maze", "garnet"
    fastdp.solve(*model("garnet"), threads=2)  # Its threads do not survive a fork.
    with multiprocessing.get_context(how).Pool(2) as pool:
        jobs = [pool.apply_async(fastdp.solve, model(name), {"threads": 2}) for name in names]
        for name, job in zip(names, jobs, strict=True):
            assert_same(job.get(300), expected(name))


def test_a_solve_can_run_while_the_interpreter_exits():
    out, err = run("""
        import atexit
        import fastdp

        mdp = fastdp.Maze.generate(301, 301, 1).to_mdp(slip=0.2)
        fastdp.solve(mdp, 1, threads=2)
        atexit.register(lambda: print(fastdp.solve(mdp, 1, threads=2).converged))
    """)
    assert (out, err) == ("True\n", "")


def test_a_thread_can_make_the_first_call_after_the_main_one_has_ended():
    out, err = run("""
        import threading
        import fastdp

        def job():
            threading.main_thread().join()
            mdp = fastdp.Maze.generate(301, 301, 1).to_mdp(slip=0.2)
            print(fastdp.solve(mdp, 1, threads=2).converged)

        threading.Thread(target=job).start()
    """)
    assert (out, err) == ("True\n", "")


def test_solves_run_beside_parallel_numba_code():
    # The workqueue layer aborts the process if two threads enter it at once.
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import numba, numpy as np
        import fastdp

        @numba.njit(parallel=True, nogil=True)
        def total(x):
            result = 0.0
            for i in numba.prange(len(x)):
                result += x[i]
            return result

        mdp, ones = fastdp.Maze.generate(301, 301, 1).to_mdp(slip=0.2), np.ones(100_000)
        wanted = fastdp.solve(mdp, 1).values
        total(ones)
        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(fastdp.solve, mdp, 1, threads=2) for _ in range(10)]
            while not all(job.done() for job in jobs):
                assert total(ones) == len(ones)
        print(all(np.array_equal(job.result().values, wanted, equal_nan=True) for job in jobs))
    """
    assert run(source, NUMBA_THREADING_LAYER="workqueue")[0] == "True\n"


@pytest.mark.parametrize("name", ["maze", "savings"])
def test_models_and_results_pickle(name):
    (mdp, gamma), result = pickle.loads(pickle.dumps((model(name), expected(name))))
    assert_same(result, expected(name))
    assert_same(fastdp.solve(mdp, gamma), expected(name))
    np.testing.assert_array_equal(result.q_values(), expected(name).q_values())


def test_mazes_and_other_results_pickle():
    maze, (mdp, _) = Maze.generate(11, 11, 1), from_workload(models.garnet(20, 2, 5, 0.9, 0))
    plan, average = fastdp.finite_horizon(mdp, 3, 1), fastdp.average_reward(mdp)
    copies = pickle.loads(pickle.dumps((maze, plan, average)))
    np.testing.assert_array_equal(copies[0].tiles, maze.tiles)
    np.testing.assert_array_equal(copies[1].values, plan.values)
    np.testing.assert_array_equal(copies[2].bias, average.bias)


def test_the_library_is_silent_and_leaves_global_state_alone():
    source = """
        import logging, os, random, signal, sys, threading, warnings
        import numba, numpy as np
        from numba.np.ufunc import parallel
        import scipy.sparse.linalg  # It adds warning filters of its own.

        def state():
            return (
                {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
                parallel._is_initialized, np.geterr(), np.get_printoptions(),
                np.random.get_state()[1].tolist(), random.getstate(), dict(os.environ),
                list(warnings.filters), signal.getsignal(signal.SIGINT), logging.root.handlers[:],
                sys.excepthook, sys.unraisablehook, threading.excepthook, sys.getrecursionlimit(),
                sys.float_info.min / 2 > 0,
            )

        numba.njit(lambda: 0)()
        before = state()
        import fastdp
        mdp = fastdp.Maze.generate(41, 41, 1, loops=0.1).to_mdp(slip=0.2)
        for gamma in (0.9, 1):
            for method in (fastdp.solve, fastdp.value_iteration, fastdp.policy_iteration):
                fastdp.evaluate_policy(mdp, method(mdp, gamma).policy, gamma)
        assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
    """
    assert run(source) == ("", "")


def test_importing_compiles_nothing_and_loads_no_other_tool(tmp_path):
    source = """
        import sys, threading
        import fastdp
        assert "numba" not in sys.modules and set(fastdp.__all__) <= set(dir(fastdp))

        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            from fastdp import *
            import fastdp.cli, fastdp.lab, fastdp.mpi
        assert not compiled.buffer and threading.active_count() == 1
        assert not {"scipy.sparse", "matplotlib", "PIL", "mpi4py", "dask"} & sys.modules.keys()
    """
    assert run(source, NUMBA_CACHE_DIR=str(tmp_path)) == ("", "")
    assert not list(tmp_path.iterdir())


def test_a_thousand_solves_leak_nothing():
    small, large = Maze.generate(21, 21, 1, loops=0.1), model("savings")

    def usage(solves):
        for count in range(solves):
            fastdp.solve(small.to_mdp(slip=0.2), (1, 0.9)[count % 2])
            if count % 100 == 0:
                fastdp.solve(*large, threads=2)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], psutil.Process().memory_info().rss

    usage(2)
    others = set(threading.enumerate())
    tracemalloc.start()
    try:
        before, after = usage(50), usage(1000)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 200_000
    assert after[1] - before[1] < 30_000_000
    assert len(set(threading.enumerate()) - others) <= os.cpu_count()


@pytest.mark.parametrize("name", leaks.JOBS)
def test_a_solve_frees_its_arrays_without_the_garbage_collector(name):
    method, build = leaks.JOBS[name]
    job = partial(method, *build(40))
    job()
    with arrays_left() as sizes:
        job()
    assert sum(sizes) < 500


def test_so_does_a_long_call_that_fails():
    def failing():
        held = np.ones(10_000)
        raise MemoryError(len(held))

    with arrays_left() as sizes, suppress(MemoryError):
        interruptibly(failing, (), 10**9)
    assert sizes == []


@contextmanager
def arrays_left():
    """Afterwards, the sizes of the arrays made inside that are still held."""
    gc.disable()
    tracemalloc.start()
    try:
        yield (sizes := [])
        traces = tracemalloc.take_snapshot().traces
        sizes += [trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain]
    finally:
        tracemalloc.stop()
        gc.enable()


def test_processes_can_race_to_fill_a_cold_cache(tmp_path):
    racers = [start(*MAIN_JOB, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    outputs = [finish(racer) for racer in racers]
    assert any("compiling" in err for _, err in outputs)
    assert "compiling" not in finish(start(*MAIN_JOB, NUMBA_CACHE_DIR=str(tmp_path)))[1]

    # As a power cut or a full disk might leave them.
    for pattern in ("*.nbc", "*.nbi"):
        min(tmp_path.rglob(pattern), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert "compiling" in finish(start(*MAIN_JOB, NUMBA_CACHE_DIR=str(tmp_path)))[1]
    assert "compiling" not in finish(start(*MAIN_JOB, NUMBA_CACHE_DIR=str(tmp_path)))[1]


@posix_only
def test_ctrl_c_during_start_up_leaves_no_traceback():
    source = """if True:
        import runpy, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press(event, arguments):
            if event == "import" and arguments[0] == "numpy":
                signal.raise_signal(signal.SIGINT)

        sys.addaudithook(press)
        runpy.run_module("fastdp", run_name="__main__")
    """
    assert finish(start("-c", source), -signal.SIGINT) == ("", "")


def test_every_public_function_has_a_signature():
    for name in fastdp.__all__:
        if inspect.isfunction(function := getattr(fastdp, name)):
            assert inspect.signature(function).parameters
