"""The models on which fastdp's speed goals are stated. Each entry builds a `Workload`."""

from collections.abc import Callable

import numpy as np

from bench.grids import (
    costly_pits,
    field,
    goals,
    lake,
    laps,
    maze,
    pits,
    racetrack,
    reward_field,
    terrain,
    walk,
)
from bench.models import (
    Workload,
    acyclic,
    chain,
    dense,
    gambler,
    garnet,
    inventory,
    queue,
    random_exit,
    river,
    savings,
    shuffled,
)

Group = dict[str, Callable[[], Workload]]

WORKLOADS: Group = {
    "maze": lambda: walk(maze(1001, 0.05, 0), 0, 1.0),
    "slippery-maze": lambda: walk(maze(1001, 0.05, 0), 0.2, 1.0),
    "discounted-maze": lambda: walk(maze(1001, 0.05, 0), 0.2, 0.999),
    "perfect-maze": lambda: walk(maze(1001, 0, 0), 0.2, 1.0),
    "field": lambda: walk(field(801, 0.2, 0), 0.2, 1.0),
    "discounted-field": lambda: walk(field(801, 0.2, 0), 0.2, 0.99),
    "ice": lambda: walk(field(301, 0.1, 0), 2 / 3, 1.0),
    "queue": lambda: queue(300, 0.999),
    "savings": lambda: savings(800, 0.96),
    "garnet": lambda: garnet(200_000, 8, 10, 0.99, 0),
}

# The same models at other sizes, seeds and settings.
VARIANTS: Group = {
    "maze-2": lambda: walk(maze(1401, 0.15, 23), 0, 1.0),
    "slippery-maze-2": lambda: walk(maze(851, 0.03, 23), 0.3, 1.0),
    "discounted-maze-2": lambda: walk(maze(901, 0.1, 23), 0.1, 0.9995),
    "discounted-maze-3": lambda: walk(maze(801, 0.1, 7), 0.1, 0.9995),
    "perfect-maze-2": lambda: walk(maze(1151, 0, 23), 0.1, 1.0),
    "field-2": lambda: walk(field(741, 0.3, 23), 0.3, 1.0),
    "discounted-field-2": lambda: walk(field(871, 0.1, 23), 0.1, 0.98),
    "ice-2": lambda: walk(field(371, 0.05, 23), 0.6, 1.0),
    "queue-2": lambda: queue(220, 0.9995, arrivals=0.28),
    "savings-2": lambda: savings(600, 0.98),
    "garnet-2": lambda: garnet(280_000, 5, 6, 0.95, 23),
}

# Structure that defeats one shortcut or another.
CLIFFS: Group = {
    "many-goals": lambda: goals(field(501, 0.2, 0), 0.2, 1.0, 100, 200.0),
    "pits-beside-goals": lambda: goals(field(501, 0.2, 0), 0.2, 1.0, 10, 100.0, -1000.0),
    "pits": lambda: pits(field(301, 0.1, 0), 0.2, 1.0, 0.05, -2000.0, 0.0),
    "free-moves": lambda: pits(field(501, 0.1, 0), 0.2, 1.0, 0.1, 0.0, 1.0, cost=0.0),
    "frozen-lake": lambda: pits(field(201, 0.0, 0), 2 / 3, 1.0, 0.1, 0.0, 1.0, cost=0.0),
    "discounted-free-moves": lambda: pits(field(401, 0.2, 0), 0.2, 0.99, 0.0, 0.0, 1.0, cost=0.0),
    "terrain": lambda: terrain(field(1201, 0.1, 0), 0, 1.0),
    "slippery-terrain": lambda: terrain(field(401, 0.1, 0), 0.2, 1.0),
    "eight-moves": lambda: walk(field(501, 0.2, 0), 0.2, 1.0, moves=8),
    "wind-0.3": lambda: walk(field(251, 0.1, 0), 0.2, 1.0, wind=0.3),
    "wind-0.4": lambda: walk(field(151, 0.1, 0), 0.2, 1.0, wind=0.4),
    "racetrack": lambda: racetrack(80, 8, 4),
    "restarts": lambda: walk(field(301, 0.1, 0), 0.2, 1.0, restarts=0.02),
    "frequent-restarts": lambda: walk(field(101, 0.0, 0), 0.2, 1.0, restarts=0.2),
    "acyclic": lambda: acyclic(500_000, 1000, 0),
    "inventory": lambda: inventory(1000, 150),
    "chain": lambda: chain(2000, 50, 1.0, 0),
    "discounted-chain": lambda: chain(3000, 50, 0.999, 0),
    "dense": lambda: dense(1500, 6, 0.99, 0),
    "dense-local": lambda: dense(1200, 5, 0.999, 0, reach=5.0),
    "shuffled-field": lambda: shuffled(walk(field(401, 0.2, 0), 0.2, 1.0), 0),
    "shuffled-queue": lambda: shuffled(queue(130, 0.999), 0),
    "patient-maze": lambda: walk(maze(401, 0.05, 0), 0.2, 0.999999),
    "patient-garnet": lambda: garnet(100_000, 8, 10, 0.999999, 0),
    "patient-queue": lambda: queue(120, 0.999999),
    "16-states": lambda: walk(np.pad(np.ones((4, 4), bool), 1), 0.2, 0.9),
}

# Ordinary models on which a wavefront or plain policy iteration takes far too long.
HARD: Group = {
    "costly-pits": lambda: costly_pits(field(501, 0.2, 0), 0.01),
    "steep-slip": lambda: walk(maze(401, 0.05, 0), 0.9, 1.0),
    "lake": lambda: lake(250, 0.1, 0),
    "laps": lambda: laps(200, 1 - 1e-6),
    "reward-field": lambda: reward_field(300, 0.999, 0),
    "river": lambda: river(10_000, 0.9999),
    "random-exit": lambda: random_exit(100_000, 0),
    "gambler": lambda: gambler(10_000, 10, 18 / 38),
}

GROUPS = {"workloads": WORKLOADS, "variants": VARIANTS, "cliffs": CLIFFS, "hard": HARD}
ALL = WORKLOADS | VARIANTS | CLIFFS | HARD

# How many times faster than the fastest peer `solve` must be.
_RATIOS = {
    "maze": 5,
    "slippery-maze": 1000,
    "discounted-maze": 200,
    "perfect-maze": 35,
    "field": 56,
    "discounted-field": 42,
    "ice": 34,
    "queue": 20,
    "savings": 3,
    "garnet": 4,
}
GOALS: dict[str, float] = _RATIOS | {f"{name}-2": 2 * each / 3 for name, each in _RATIOS.items()}
GOALS |= {"queue-2": 20, "savings-2": 3, "discounted-maze-3": GOALS["discounted-maze-2"]}
GOALS |= dict.fromkeys(CLIFFS, 2) | dict.fromkeys(HARD, 5) | {"costly-pits": 20, "steep-slip": 2}
GOALS |= dict.fromkeys(
    ("free-moves", "frozen-lake", "acyclic", "inventory", "chain", "discounted-chain"), 3
)
