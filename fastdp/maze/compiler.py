"""From a layout to a model in shared form.

There is one state a cell, row by row. Cells share a pattern if they have the same tile, allow the
same moves and lie beside the same rewards. Walls and exits share pattern 0, which is terminal.
A layout's terrain becomes the model's scales.
"""

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.kernels.threads import default_threads, over_range
from fastdp.maze import sharing
from fastdp.maze.grids import locked, require_grid
from fastdp.maze.layout import FLOOR, PIT, Layout
from fastdp.maze.moves import OUTCOMES, moves_into, offsets, open_moves
from fastdp.maze.rules import Rules
from fastdp.maze.terrain import BYTE, with_costs
from fastdp.model import MDP
from fastdp.model.rows import ANY_OFFSET, Rows, checked_tables

_NONE = locked(np.empty(0))


def model_of(
    layout: Layout,
    rules: Rules,
    band: np.ndarray | None = None,
    surcharges: np.ndarray | None = None,
    *,
    harmless_pits: bool = False,
) -> MDP:
    """Compile `layout` under `rules`, which `Layout.settled_rules` gives if there are pits.

    Only the rows in the mask `band` act. Cells in others keep their states, as terminal ones, so a
    band read with one more row on each side compiles just as it does within the whole maze.
    A fall into a pit with no reward of its own also costs the `surcharges` of the state left.
    With `harmless_pits`, a move into any pit stays put.
    """
    require_grid(*layout.shape, 8 if layout.terrain is None else 16)
    if layout.terrain is None and FLOOR in layout.legend["kind"][BYTE:].tobytes():
        layout = with_costs(layout, layout.costs)
    kinds, arrivals = layout.legend["kind"], layout.arrivals(rules)
    lengths = [1.0] * 4 + [rules.diagonal_cost] * (rules.moves - 4)
    if abs(rules.step_reward) * layout.dearest * max(lengths) == np.inf:
        raise ModelError(f"a cost of {layout.dearest:g} makes the reward of a move overflow")
    floor, allowed = kinds == FLOOR, open_moves(layout, rules.moves)
    if harmless_pits:
        arrivals[kinds == PIT] = 0
    pays = arrivals != 0
    pays[PIT] |= surcharges is not None
    paying = moves_into(layout, pays, allowed) if np.count_nonzero(pays) else allowed[:0]
    if harmless_pits:
        allowed &= ~moves_into(layout, kinds == PIT, allowed)
    terrain = _NONE if layout.terrain is None or not rules.step_reward else layout.terrain.ravel()
    grid = sharing.Grid(
        layout.tiles.ravel(),
        allowed.ravel(),
        paying.ravel(),
        offsets(layout.shape[1])[: rules.moves],
        floor,
        np.where(floor, layout.legend["amount"], arrivals),
        terrain,
        _NONE if surcharges is None else locked(surcharges.view()),
    )
    acting = grid.tiles if band is None else locked(layout.tiles * band[:, None]).ravel()
    patterns, examples, paid = _patterns(grid, acting)
    tables, actions = checked_tables(_rows(grid, examples, rules, lengths), False, ANY_OFFSET)
    scales = terrain if len(terrain) else None
    if scales is not None and len(paid):  # An exit's reward must not be scaled.
        scales = terrain.copy()
        scales[paid] = 1
    return MDP(tables._replace(patterns=patterns, scales=scales), actions, len(patterns))


def _patterns(grid: sharing.Grid, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's pattern, a cell of each but the terminal one, and the cells beside a reward.

    The cells that act are those that are floor in `tiles`.
    """
    cells, threads, floor = len(tiles), default_threads(), grid.floor[:BYTE]
    table = np.full((len(floor) + 1, 256), -1, np.int32)
    args = tiles, grid.allowed, grid.paying, table.ravel()
    over_range(sharing.find_examples, args, cells, cells // 4, threads)
    keys = ((table[:-1] >= 0) & floor[:, None]).ravel().nonzero()[0]
    examples, paid = table.take(keys), keys[:0]
    if len(grid.paying):
        paid = np.flatnonzero(grid.paying != 0)
        paid = paid[grid.floor[tiles[paid]]]
        twins = _twins(grid, paid)
        first = twins == np.arange(len(paid))
        places = first.cumsum()[twins] + (len(keys) - 1)
        examples = np.concatenate([examples, paid[first]], dtype=np.int32)

    order = _order(grid, examples)
    numbers = np.empty(len(order), np.uint16 if len(order) < 2**16 else np.uint32)
    numbers[order] = np.arange(1, len(order) + 1)
    patterns, numbered = np.empty(cells, numbers.dtype), np.zeros(table.size, numbers.dtype)
    numbered[keys] = numbers[: len(keys)]
    args = tiles, grid.allowed, numbered, patterns
    over_range(sharing.look_up_patterns, args, cells, cells // 4, threads)
    if len(paid):
        patterns[paid] = numbers[places]
    return patterns, examples[order], paid


def _twins(grid: sharing.Grid, cells: np.ndarray) -> np.ndarray:
    """For each of these cells beside a reward, the place of the first that is like it."""
    twins = np.arange(len(cells))
    if not len(grid.terrain):  # Or else each has its own cost in its rows.
        slots = np.full(2 << len(cells).bit_length(), -1, np.int32)
        over_range(sharing.find_twins, (grid, cells, slots, twins), len(cells), 32 * len(cells))
    return twins


def _order(grid: sharing.Grid, examples: np.ndarray) -> np.ndarray:
    """Sort patterns by cost, moves and arrivals.

    A maze then has the same model however it was read, which checkpoints rely on.
    """
    tiles, arrivals = grid.tiles[examples], []
    if len(grid.paying):
        paying = grid.paying[examples]
        for move, step in reversed(list(enumerate(grid.steps))):
            reached = grid.tiles.take(examples + step, mode="clip")
            arrivals.append(np.where(paying >> move & 1, grid.amounts[reached], 0))
    return np.lexsort([*arrivals, grid.allowed[examples], grid.amounts[tiles], tiles != FLOOR])


def _rows(grid: sharing.Grid, examples: np.ndarray, rules: Rules, lengths: list[float]) -> Rows:
    chances = np.array([1 - rules.slip, rules.slip / 2, rules.slip / 2] if rules.slip else [1.0])
    count, width = len(examples) * rules.moves, len(chances)
    memory.require(130 * count, f"a maze of {len(examples):,} unlike cells")
    steps, probs = np.empty(width * count, np.int32), np.empty(width * count)
    rewards = np.empty(count)
    given = grid, examples, OUTCOMES[rules.moves], chances, rules.step_reward, np.array(lengths)
    args = *given, steps, probs, rewards
    over_range(sharing.fill_rows, args, len(examples), width * count, default_threads())
    state_ptr = np.arange(-rules.moves, count + 1, rules.moves)
    row_ptr, terminal = np.arange(0, width * count + 1, width), np.zeros(len(examples) + 1, bool)
    state_ptr[0], terminal[0] = 0, True
    return Rows(state_ptr, row_ptr[:-1], row_ptr[1:], steps, probs, rewards, terminal)
