"""A maze's values and policy as a CSV file."""

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.kernels import decimals
from fastdp.maze.grids import blocks
from fastdp.maze.layout import Layout
from fastdp.maze.moves import NAMES

HEADER = b"row,col,value,action\r\n"
_ENDINGS = np.array([f",{name}\r\n" for name in (*NAMES, "")], "S")
_WORTH_COMPILING = 2000  # Lines.


def write_csv(path: PathLike, layout: Layout, values: np.ndarray, policy: np.ndarray) -> None:
    """Write `row, col, value, action` for each free cell. An exit's action is empty."""
    tiles = layout.tiles.ravel()
    with replacing(path) as file:
        file.write(HEADER)
        for part in blocks(len(tiles)):
            file.write(lines(part.start, layout.shape[1], tiles[part], values[part], policy[part]))


def lines(
    first: int, cols: int, tiles: np.ndarray, values: np.ndarray, policy: np.ndarray
) -> bytes:
    """The lines of some consecutive states, from `first` on."""
    free = np.flatnonzero(tiles)
    places, values, actions = np.divmod(first + free, cols), values[free], policy[free]
    sizes = abs(values)
    plain = (sizes >= decimals.LEAST) & (sizes < decimals.LIMIT) | (sizes == 0) | np.isinf(sizes)
    if len(free) < _WORTH_COMPILING or not plain.all():
        columns = (column.tolist() for column in (*places, values, _ENDINGS[actions]))
        return b"".join(map(b"%d,%d,%r%b".__mod__, zip(*columns, strict=True)))
    text = np.empty(decimals.LONGEST_LINE * len(free), np.uint8)
    endings = _ENDINGS.view(np.uint8).reshape(len(_ENDINGS), -1)
    return text[: decimals.fill_lines(*places, values, actions, endings, text)].tobytes()
