"""Time each adapter beside its original, from constructor to result: `python -m bench.adapters`.

Name rows by any parts of their labels: `quantecon` runs all of its rows, `quantecon,maze` those
with both words, and several arguments run the rows of each.
"""

import argparse
import importlib
import time
import warnings
from functools import cache, partial

import numpy as np

from bench.grids import maze, walk
from bench.models import dense, garnet, savings
from fastdp.compat.mdptoolbox.example import forest

NO_CAP = 10**9
MODULES = {
    "pymdptoolbox": ("mdptoolbox.mdp", "fastdp.compat.mdptoolbox.mdp"),
    "hiive": ("hiive.mdptoolbox.mdp", "fastdp.compat.hiive.mdp"),
    "quantecon": ("quantecon.markov", "fastdp.compat.quantecon"),
    "bettermdptools": ("bettermdptools.algorithms.planner", "fastdp.compat.bettermdptools"),
}

# pymdptoolbox's checks need memory for S² entries, which limits the size of its models.
MODELS = {
    "tiny": lambda: garnet(10, 3, 3, 0.95, 0),
    "tiny-maze": lambda: walk(maze(7, 0.05, 0), 0.2, 0.95),
    "dense": lambda: dense(1000, 4, 0.95, 0),
    "dense-local": lambda: dense(1000, 4, 0.95, 0, reach=5.0),
    "maze-2k": lambda: walk(maze(61, 0.05, 0), 0.2, 0.99),
    "maze-5k": lambda: walk(maze(101, 0.05, 0), 0.2, 0.99),
    "maze-20k": lambda: walk(maze(201, 0.05, 0), 0.2, 0.999),
    "maze-125k": lambda: walk(maze(501, 0.05, 0), 0.2, 0.99),
    "garnet-5k": lambda: garnet(5000, 4, 5, 0.95, 0),
    "garnet-100k": lambda: garnet(100_000, 8, 10, 0.95, 0),
    "savings": lambda: savings(500, 0.96),
}


@cache
def model(name):
    return MODELS[name]()


def is_array(name):
    """Whether users would hold this model in a dense array."""
    return name.startswith(("tiny", "dense"))


def toolbox(name, method):
    if name == "forest":
        (P, R), gamma = forest(), 0.9
    else:
        w = model(name)
        R, gamma, rows = w.rewards.reshape(len(w.terminal), -1), w.gamma, w.matrix()
        P = [rows[action :: R.shape[1]] for action in range(R.shape[1])]
        P = np.array([matrix.toarray() for matrix in P]) if is_array(name) else P
    settings = {"RelativeValueIteration": (), "FiniteHorizon": (gamma, 50)}.get(method, (gamma,))

    def run(module):
        solver = getattr(module, method)(P, R, *settings)
        solver.run()
        return getattr(solver, "iter", 50)

    return run


def quantecon(name, method):
    w = model(name)
    count, states = len(w.terminal), w.owners()
    given = w.rewards, w.matrix(), w.gamma, states, np.arange(len(states)) - w.state_ptr[states]
    if is_array(name):
        given = w.rewards.reshape(count, -1), given[1].toarray().reshape(count, -1, count), w.gamma

    def run(module):
        ddp = module.DiscreteDP(*given)
        if method == "backward_induction":
            return len(module.backward_induction(ddp, 100)[1])
        # Its policy iteration keeps the default cap, as it can cycle between ties for ever.
        return ddp.solve(method, max_iter=None if method == "pi" else NO_CAP).num_iter

    return run


def bettermdptools(name, method):
    w = model(name)
    probs, targets, ends = w.probs.tolist(), w.next_states.tolist(), w.terminal.tolist()
    table = {state: {} for state in range(len(ends))}
    for row, (state, reward) in enumerate(
        zip(w.owners().tolist(), w.rewards.tolist(), strict=True)
    ):
        span = range(w.row_ptr[row], w.row_ptr[row + 1])
        outcomes = [(probs[i], targets[i], reward, ends[targets[i]]) for i in span]
        table[state][len(table[state])] = outcomes

    def run(module):
        np.random.seed(0)
        _, track, _ = getattr(module.Planner(table), method)(w.gamma, 5000, 1e-4, np.float64)
        return len(np.trim_zeros(abs(track).sum(axis=1), "b")) - 1

    return run


CALLERS = {
    "pymdptoolbox": toolbox,
    "hiive": toolbox,
    "quantecon": quantecon,
    "bettermdptools": bettermdptools,
}

# Tool, methods, models, and how many times faster the adapter must be; 1 allows a millisecond.
VI, PI, MPI = "ValueIteration", "PolicyIteration", "PolicyIterationModified"
TOOLBOX = [VI, PI, MPI, "ValueIterationGS", "FiniteHorizon"]
SOLVERS = ["vi", "pi", "mpi", "backward_induction"]
PLANNERS = ["value_iteration", "value_iteration_vectorized", "policy_iteration"]
GOALS = [
    ("pymdptoolbox", TOOLBOX, ["forest", "tiny-maze", "dense", "dense-local"], 1),
    ("pymdptoolbox", ["RelativeValueIteration"], ["forest", "dense"], 1),
    ("pymdptoolbox", [VI, "FiniteHorizon"], ["maze-5k"], 50),
    ("pymdptoolbox", [PI, MPI, "RelativeValueIteration"], ["garnet-5k"], 50),
    ("hiive", [VI, PI], ["forest", "tiny-maze", "dense", "dense-local"], 1),
    ("hiive", [VI], ["maze-5k"], 50),
    ("hiive", [PI], ["garnet-5k"], 50),
    ("quantecon", SOLVERS, ["tiny", "dense"], 1),
    ("quantecon", ["vi", "mpi", "backward_induction"], ["maze-125k", "garnet-100k"], 2),
    ("quantecon", SOLVERS, ["savings"], 2),
    ("quantecon", ["pi"], ["maze-20k"], 10),
    ("bettermdptools", PLANNERS, ["tiny"], 1),
    ("bettermdptools", PLANNERS[:2], ["maze-2k"], 50),
    ("bettermdptools", PLANNERS, ["garnet-5k"], 50),
]
ROWS = [
    (tool, method, name, goal)
    for tool, methods, names, goal in GOALS
    for name in names
    for method in methods
]


def best(run):
    """The least time of up to 200 runs in a second or two, and the iterations."""
    times = []
    while len(times) < 200 and (sum(times) < 0.3 or (len(times) < 3 and sum(times) < 1.5)):
        start = time.perf_counter()
        iterations = run()
        times.append(time.perf_counter() - start)
    return min(times), iterations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[""], help="words, joined by commas")
    parser.add_argument("--alone", action="store_true", help="without the originals")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Tool | Method | Model | Original, ms | fastdp, ms | Iterations | Ratio | Goal |")
    print("| --- " * 8 + "|")
    for tool, method, name, goal in ROWS:
        label = f"| {tool} | `{method}` | {name} |"
        if not any(all(word in label for word in words.split(",")) for words in args.rows):
            continue
        run = CALLERS[tool](name, method)
        original, adapter = (partial(run, importlib.import_module(m)) for m in MODULES[tool])
        adapter()  # Loads the compiled code.
        ours, our_count = best(adapter)
        if args.alone:
            print(f"{label} | {ours * 1e3:,.2f} | {our_count} | | |", flush=True)
            continue
        if tool == "quantecon":  # It has compiled code too.
            quantecon("maze-2k", "mpi")(importlib.import_module(MODULES[tool][0]))
        theirs, count = best(original)
        met = ours <= theirs + 1e-3 if goal == 1 else theirs >= goal * ours
        print(
            f"{label} {theirs * 1e3:,.2f} | {ours * 1e3:,.2f} | {count}, {our_count} |"
            f" {theirs / ours:,.1f} | {goal}{'' if met else ', missed'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
