"""Reducing an undiscounted model to one in which every state can exit and every loop loses.

Only then has the Bellman equation one solution, which every method finds. Each reduction keeps
the states' numbers, and maps values and choices both ways.
"""

from collections.abc import Callable

import numpy as np

from fastdp import tuning
from fastdp.errors import UnboundedError
from fastdp.kernels.pruning import drop_futile
from fastdp.solvers.core.process import Process
from fastdp.solvers.structure import graphs
from fastdp.solvers.structure.end_components import end_components, touring_rows
from fastdp.solvers.structure.exits import Exits
from fastdp.solvers.structure.loops import row_on_endless_loop
from fastdp.solvers.structure.pruning import RowGraph

Namer = Callable[[int], str]  # Words a state for an error.
# Given kept rows and the states that must be left by them, improves a choice that is slow to.
Hasten = Callable[[RowGraph, np.ndarray, np.ndarray, np.ndarray], None]


class Reduction:
    """The states that do not act in `inner` get their values and rows from `lift`."""

    inner: Exits

    def lift_values(self, values: np.ndarray) -> np.ndarray:
        return values

    def lift_radii(self, radii: np.ndarray) -> np.ndarray:
        return radii

    def lift_choice(self, choice: np.ndarray, hasten: Hasten) -> np.ndarray:
        return choice

    def lower_values(self, values: np.ndarray) -> np.ndarray:
        return values

    def lower_choice(self, choice: np.ndarray) -> np.ndarray:
        return choice


class Gathered:
    """A process made from some rows of `graph`, and how the two number those rows."""

    def __init__(self, graph: RowGraph, process: Process, origins: np.ndarray) -> None:
        self.first, self.process, self.origins = graph.tables.state_ptr, process, origins

    def taken(self, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outer states whose rows `choice` takes, and the choices of those rows."""
        acting = self.process.live.nonzero()[0]
        rows = self.origins[self.process.tables.state_ptr[acting].astype(np.int64) + choice[acting]]
        rows = rows[rows >= 0].astype(self.first.dtype)
        owners = np.searchsorted(self.first, rows, "right") - 1
        return owners, rows - self.first[owners]

    def lower_choice(self, choice: np.ndarray) -> np.ndarray:
        """Rows that are gone become row 0."""
        wanted = (self.first[:-1].astype(np.int64) + choice)[self.first[1:] > self.first[:-1]]
        lowered, pointers = (
            self.process.new_choice(),
            self.process.tables.state_ptr.astype(np.int64),
        )
        found = np.isin(self.origins, wanted).nonzero()[0]
        owners = np.searchsorted(pointers, found, "right") - 1
        lowered[owners] = found - pointers[owners]
        return lowered


class DeadEnds(Reduction):
    """Removes the states that cannot surely exit, which are worth −inf, and the rows into them.

    The exits in the mask `traps` do not count, and are worth −inf too.
    """

    def __init__(self, exits: Exits, traps: np.ndarray | None = None) -> None:
        process, self._rows = exits.process, None
        if traps is None:
            self._dead = dead = exits.stranded_states
            leading = graphs.search_back(exits.predecessors, dead, process.live.copy())
            if len(leading.order) == len(dead):
                self.inner = exits.without_stranded()  # No row leads there, so none need go.
                return
        graph, ends = RowGraph(process), ~process.live if traps is None else ~(process.live | traps)
        sure, kept, _ = graph.surely_reaching(ends, process.live)
        self._dead = ~(sure | ends)
        self._rows = Gathered(graph, *graph.gather(kept, sure.nonzero()[0]))
        self.inner = Exits(self._rows.process)

    def lift_values(self, values: np.ndarray) -> np.ndarray:
        values[self._dead] = -np.inf
        return values

    def lift_choice(self, choice: np.ndarray, hasten: Hasten) -> np.ndarray:
        if self._rows is not None:
            owners, chosen = self._rows.taken(choice)
            choice[owners] = chosen
        return choice

    def lower_choice(self, choice: np.ndarray) -> np.ndarray:
        return choice if self._rows is None else self._rows.lower_choice(choice)


class Quotient(Reduction):
    """Merges each of the end components `labels` into its first state.

    That state gets every row that is not part of the tour, and with `may_stay`, last a row that
    ends for nothing. With `free`, only rows that pay nothing are part of a tour. With both,
    rows that cannot beat that last one are left out.
    """

    def __init__(self, graph: RowGraph, labels: np.ndarray, free: bool, may_stay: bool) -> None:
        self._graph, self._touring = graph, labels > 0
        self._tours = touring_rows(graph, labels, free)
        count, self._members = len(labels), (members := self._touring.nonzero()[0])
        firsts = np.zeros(labels.max() + 1, np.uint32)
        firsts[labels[members[::-1]]] = members[::-1]
        self.leaders = leaders = np.arange(count, dtype=np.uint32)
        leaders[members] = firsts[labels[members]]
        stops = np.zeros(count + 1, bool)
        stops[leaders[members]] = may_stay
        states = graph.process.live.nonzero()[0]
        states = states[np.argsort(leaders[states], kind="stable")]
        kept, process = ~self._tours, graph.process
        if free and may_stay:
            process.over_states(drop_futile, labels, process.live, kept, work=graph.work_in(labels))
        self.rows = Gathered(graph, *graph.gather(kept, states, leaders, stops))
        self.inner = Exits(self.rows.process)
        if self.inner.process.n_live > tuning.SPRAWLING:  # A merged state would hide the shape.
            self.inner.shape = Exits(graph.process).shape

    def lift_values(self, values: np.ndarray) -> np.ndarray:
        values[self._members] = values[self.leaders[self._members]]
        return values[:-1]

    def lift_radii(self, radii: np.ndarray) -> np.ndarray:
        return self.lift_values(radii)

    def lift_choice(self, choice: np.ndarray, hasten: Hasten) -> np.ndarray:
        """Members head for the one whose row was chosen, or just keep touring."""
        owners, chosen = self.rows.taken(choice)
        graph, touring, choice = self._graph, self._touring, choice[:-1]
        doors = owners[touring[owners]]
        order = graph.leading_to(doors, touring, self._tours)[1]
        graph.choose(touring, self._tours, order, choice)
        hasten(graph, self._tours, order[len(doors) :], choice)
        choice[owners] = chosen
        return choice

    def lower_values(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, 0.0)

    def lower_choice(self, choice: np.ndarray) -> np.ndarray:
        return self.rows.lower_choice(choice)


def merge_free_loops(exits: Exits, name: Namer, may_stay: bool) -> list[Reduction]:
    """The quotient, if one is needed. Raises UnboundedError for a loop that does not lose."""
    parts = exits.modest_components
    if (parts and not len(parts.cycles)) or exits.best_move < 0:
        return []
    graph, quotient = RowGraph(exits.process), None
    # On a large grid nearly all is one component, which a search would only confirm.
    whole = not exits.known_components and exits.process.n_live > tuning.SPRAWLING
    parts = None if whole and exits.shape.reversible else exits.components
    if (labels := end_components(graph, parts, free=True)).any():
        quotient = Quotient(graph, labels, free=True, may_stay=may_stay)
    inner = quotient.inner if quotient else exits
    if exits.best_move > 0 and (row := row_on_endless_loop(inner)) is not None:
        row = quotient.rows.origins[row] if quotient else row
        state = int(np.searchsorted(graph.tables.state_ptr, row, "right")) - 1
        raise UnboundedError(
            f"at gamma = 1 the total reward has no limit: state {name(state)} lies on a loop whose "
            "total grows or swings for ever; use gamma < 1, mark the states that end an episode, "
            "or ask reach_reward for the total until a target"
        )
    return [quotient] if quotient else []


def reduce(exits: Exits, name: Namer) -> list[Reduction]:
    """The reductions that a total reward needs, in order."""
    if exits.process.gamma < 1 or not exits.process.n_live:
        return []
    reductions = merge_free_loops(exits, name, may_stay=True)
    exits = reductions[-1].inner if reductions else exits
    return reductions if exits.all_arrive else [*reductions, DeadEnds(exits)]
