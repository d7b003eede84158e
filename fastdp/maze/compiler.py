"""From a layout to a model in shared form.

There is one state a cell, row by row. Cells share a pattern if they have the same tile, allow the
same moves and lie beside the same rewards. Walls and exits share pattern 0, which is terminal.
A layout's terrain becomes the model's scales.
"""

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels.threads import pieces
from fastdp.maze import sharing
from fastdp.maze.layout import FLOOR, GOAL, PIT, Layout, locked, require_grid
from fastdp.maze.moves import OUTCOMES, moves_into, offsets, open_moves
from fastdp.maze.rules import Rules
from fastdp.model import MDP
from fastdp.model.rows import ANY_OFFSET, Rows, checked_tables

_MOST_SLOTS = 1 << 18  # A larger hash table would miss the cache, to find few more cells alike.
_NONE = locked(np.empty(0))


def model_of(
    layout: Layout,
    rules: Rules,
    band: slice | np.ndarray = slice(None),
    surcharges: np.ndarray | None = None,
    *,
    harmless_pits: bool = False,
) -> MDP:
    """Compile `layout` under `rules`, which `Layout.settled_rules` gives.

    Only the rows in `band` act. Cells in other rows keep their states, as terminal ones, so a
    band read with one more row on each side compiles just as it does within the whole maze.
    A fall into a pit with no reward of its own also costs the `surcharges` of the state left.
    With `harmless_pits`, a move into any pit stays put.
    """
    require_grid(*layout.shape, 8 if layout.terrain is None else 16)
    kinds, arrivals = layout.legend["kind"], layout.arrivals(rules)
    lengths = np.array([1.0] * 4 + [rules.diagonal_cost] * (rules.moves - 4))
    if abs(rules.step_reward) * layout.dearest * max(lengths.tolist()) == np.inf:
        raise ModelError(f"a cost of {layout.dearest:g} makes the reward of a move overflow")
    allowed = open_moves(layout, rules.moves)
    if harmless_pits:
        arrivals[kinds == PIT] = 0
    for tile in GOAL, PIT:
        if arrivals[tile] and tile not in layout.tiles:
            arrivals[tile] = 0
    pays = arrivals != 0
    pays[PIT] |= surcharges is not None
    paying = moves_into(layout, pays, allowed) if pays.any() else allowed[:0]
    if harmless_pits:
        allowed &= ~moves_into(layout, kinds == PIT, allowed)
    scaled = layout.terrain is not None and rules.step_reward != 0
    grid = sharing.Grid(
        layout.tiles.ravel(),
        allowed.ravel(),
        paying.ravel(),
        offsets(layout.shape[1])[: rules.moves],
        kinds == FLOOR,
        np.where(kinds == FLOOR, layout.legend["amount"], arrivals),
        layout.terrain.ravel() if layout.terrain is not None and scaled else _NONE,
        _NONE if surcharges is None else locked(surcharges.view()),
    )
    patterns, examples = _patterns(layout, grid, band)
    tables, actions = checked_tables(_rows(grid, examples, rules, lengths), False, ANY_OFFSET)
    scales = grid.terrain if scaled else None
    if scaled and paying.size:  # An exit's reward is not scaled, so those beside it pay in full.
        scales = grid.terrain.copy()
        scales[examples[grid.paying[examples] != 0]] = 1
    return MDP(tables._replace(patterns=patterns, scales=scales), actions, len(patterns))


def _patterns(
    layout: Layout, grid: sharing.Grid, band: slice | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pattern of each cell, and one cell of each pattern after the terminal one."""
    rows, cells, moves = layout.shape[0], layout.tiles.size, len(grid.steps)
    acting = np.zeros(rows, bool)
    acting[band] = True
    tabled = min(len(grid.floor), sharing.TABLED_TILES)
    unusual = cells if tabled < len(grid.floor) else int(np.count_nonzero(grid.paying))
    most = min(cells, (tabled << moves) + unusual)
    patterns = np.empty(cells, np.uint16 if most < 2**16 else np.uint32)
    examples, count = np.empty(most, np.uint32), 0
    known = np.full((tabled + 1) << 8, -1, np.int32)
    slots = np.zeros(min(2 << unusual.bit_length(), _MOST_SLOTS), np.uint32)
    for start, stop in pieces(rows, cells // 8):
        args = grid, acting, known, slots, patterns, examples, count
        count = sharing.number_cells(*args, start, stop)
    return patterns.astype(np.uint16, copy=False) if count < 2**16 else patterns, examples[:count]


def _rows(grid: sharing.Grid, examples: np.ndarray, rules: Rules, lengths: np.ndarray) -> Rows:
    count = len(examples) * rules.moves
    memory.require(130 * count, f"a maze of {len(examples):,} unlike cells")
    steps, probs, rewards = np.empty(3 * count, np.int32), np.empty(3 * count), np.empty(count)
    chances = 1 - rules.slip, rules.slip / 2, rules.slip / 2
    args = grid, examples, OUTCOMES[rules.moves], chances, rules.step_reward, lengths
    for start, stop in pieces(len(examples), count):
        sharing.fill_rows(*args, steps, probs, rewards, start, stop)
    state_ptr = np.arange(-rules.moves, count + 1, rules.moves)
    row_ptr, terminal = np.arange(0, 3 * count + 1, 3), np.zeros(len(examples) + 1, bool)
    state_ptr[0], terminal[0] = 0, True
    return Rows(state_ptr, row_ptr[:-1], row_ptr[1:], steps, probs, rewards, terminal)
