"""Cutting one rank's rows out of a model, and giving their next states that rank's numbers."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from fastdp import archive, memory
from fastdp.errors import ModelError
from fastdp.kernels.tables import Tables, pointer_type
from fastdp.maze.grids import blocks
from fastdp.model import MDP
from fastdp.model.names import Names
from fastdp.model.patterns import check_patterns, check_scales
from fastdp.model.rows import MAX_STATES, Rows
from fastdp.model.storage import Stored, check_states
from fastdp.mpi.stripes import Stripes, stripe_count
from fastdp.mpi.team import Team

_PIECE = 1 << 19  # Entries of a mapped file that are in memory at once.


def cut(team: Team, model: Stored) -> tuple[MDP, Stripes, np.ndarray]:
    """This rank's model, stripes and ghosts. Checks what it reads of `model`, and reads no more."""
    cutter = _plain if model.tables.patterns is None else _shared
    tables, actions, stripes, ghosts = cutter(team, model.tables, model.actions)
    return MDP(tables, actions, tables.n_states, model.minimize), stripes, ghosts


def _renumber(stripes: Stripes, targets: np.ndarray, out: np.ndarray) -> tuple:
    """Write `targets` to `out` by this rank's numbers. Returns the states held, and the ghosts."""
    count, parts = int(stripes.edges[-1]), blocks(len(targets))
    if tabled := count <= len(targets):  # A table of all states is no larger than these rows.
        met = np.zeros(count, bool)
        for part in parts:
            met[targets[part].astype(np.intp)] = True
        for start, stop in stripes.own:
            met[start:stop] = False
        found = [met.nonzero()[0]]
    else:
        found = [np.zeros(0, np.int64), *(stripes.foreign(targets[part]) for part in parts)]
    ghosts = stripes.foreign(np.concatenate(found))
    held = np.sort(np.concatenate([stripes.states(), ghosts]), kind="stable")
    if len(held) > MAX_STATES:
        raise ModelError(f"a rank can hold {MAX_STATES:,} states, not {len(held):,}; use more")
    if tabled:
        table = np.zeros(count, np.uint32)
        table[held] = np.arange(len(held), dtype=np.uint32)
    for part in parts:
        out[part] = table.take(targets[part]) if tabled else held.searchsorted(targets[part])
    return held, ghosts


@dataclass(frozen=True)
class _WholeNumbers(Names):
    """Errors call a state by its number in the whole model."""

    held: np.ndarray = field(kw_only=True)

    def state(self, number: int) -> str:
        return str(self.held[number])


def own_rows(rows: Rows, stripes: Stripes) -> tuple[Rows, np.ndarray]:
    """The rows of one stripe by this rank's numbers, with ghosts as terminal states; the ghosts."""
    targets, (first, stop), count = np.asarray(rows.next_states), stripes.own[0], stripes.edges[-1]
    if targets.size and not 0 <= targets.min() <= targets.max() < count:
        outside = (targets < 0) | (targets >= count)
        pointers = np.append(rows.starts, len(targets))[rows.state_ptr]
        read = outside & np.repeat(~rows.terminal, np.diff(pointers))
        if read.any():
            state = first + pointers.searchsorted(read.argmax(), "right") - 1
            cause = f"next state {targets[read.argmax()]} is outside 0 to {count - 1}"
            raise ModelError(f"state {state}: {cause}")
        targets = np.where(outside, 0, targets)  # A terminal state's rows do not count.
    memory.require(4 * len(targets) + 32 * (stop - first), "this rank's block")
    local = np.empty(len(targets), np.int32)
    held, ghosts = _renumber(stripes, targets, local)
    around = (before := int(ghosts.searchsorted(first))), len(ghosts) - before
    return rows._replace(
        state_ptr=np.pad(rows.state_ptr, around, "edge"),
        terminal=np.pad(rows.terminal, around, constant_values=True),
        next_states=local,
        names=_WholeNumbers(held=held),
    ), ghosts


def _plain(team: Team, whole: Tables, actions: np.ndarray) -> tuple:
    def row(state: int) -> int:
        return min(int(whole.state_ptr[state]), len(whole.rewards))

    def entry(state: int) -> int:
        found = min(int(whole.row_ptr[row(state)]), len(whole.probs))
        archive.release(whole.probs)
        return found

    def even_edges(start: int, stop: int, parts: int) -> list[int]:
        """Cut these states into parts with as many entries each."""
        marks = np.linspace(entry(start), entry(stop), parts + 1)[1:-1]
        states = range(whole.n_states)
        return [
            start,
            *sorted(bisect_left(states, at, start, stop, key=entry) for at in marks),
            stop,
        ]

    def pieces() -> Iterator[tuple[int, int]]:
        for start, stop in stripes.own:
            edges = even_edges(start, stop, 1 + max(0, entry(stop) - entry(start)) // _PIECE)
            yield from pairwise(edges)

    count = stripe_count(whole.n_states, None, team.size)
    stripes = Stripes(team, np.array(even_edges(0, whole.n_states, count)))
    n_rows, n_entries = (sum(max(0, f(b) - f(a)) for a, b in stripes.own) for f in (row, entry))
    n_own = int((stripes.stops - stripes.starts).sum())
    memory.require(12 * n_entries + 20 * n_rows + 32 * n_own, "this rank's block")
    pointer = pointer_type(n_entries)
    lengths, row_ptr = np.zeros(n_own, pointer), np.zeros(n_rows + 1, pointer)
    targets, probs = np.empty(n_entries, np.uint32), np.empty(n_entries)
    rewards, numbers = np.empty(n_rows), np.empty(n_rows, np.int32)
    states = rows = entries = slice(0, 0)
    for start, stop in pieces():
        check_states(whole, actions, start, stop)
        their_rows, theirs = slice(row(start), row(stop)), slice(entry(start), entry(stop))
        states = slice(states.stop, states.stop + stop - start)
        rows = slice(rows.stop, rows.stop + their_rows.stop - their_rows.start)
        entries = slice(entries.stop, entries.stop + theirs.stop - theirs.start)
        lengths[states] = np.diff(whole.state_ptr[start : stop + 1])
        row_ptr[1:][rows] = whole.row_ptr[1:][their_rows] - theirs.start + entries.start
        targets[entries], probs[entries] = whole.targets[theirs], whole.probs[theirs]
        rewards[rows], numbers[rows] = whole.rewards[their_rows], actions[their_rows]
    archive.release(whole.probs)

    held, ghosts = _renumber(stripes, targets, targets)
    sizes = np.zeros(len(held) + 1, pointer)
    sizes[1:][stripes.owner(held) == team.rank] = lengths
    own = Tables(sizes.cumsum(dtype=pointer), row_ptr, targets, probs, rewards)
    return own, numbers, stripes, ghosts


def _shared(team: Team, whole: Tables, actions: np.ndarray) -> tuple:
    """Holding every state within reach of a stripe keeps the offsets between states as they are."""
    every, ghostly = np.asarray(whole.patterns), len(whole.state_ptr) - 1
    check_states(whole, actions, 0, ghostly)
    reach = int(np.abs(whole.targets.view(np.int32).astype(np.int64)).max(initial=0))
    stripes = Stripes.even(team, len(every), reach)
    ghosts = stripes.beside(reach)
    count = int((stripes.stops - stripes.starts).sum()) + len(ghosts)
    memory.require((5 if whole.scales is None else 13) * count, "this rank's block")
    patterns = np.full(count, ghostly, np.uint16 if ghostly < 2**16 else np.uint32)
    scales = None if whole.scales is None else np.ones(count)
    for start, stop in stripes.own:
        check_patterns(whole, every, slice(start, stop))
        check_scales(whole, slice(start, stop))
        first = int(stripes.below(np.array(start)) + ghosts.searchsorted(start))
        patterns[first : first + stop - start] = every[start:stop]
        if scales is not None and whole.scales is not None:
            scales[first : first + stop - start] = whole.scales[start:stop]
        archive.release(every)
    state_ptr = np.append(whole.state_ptr, whole.state_ptr[-1:])
    own = Tables._make([state_ptr, *(np.array(array) for array in whole[1:5]), patterns, scales])
    return own, actions.copy(), stripes, ghosts
