"""A maze's values and policy as a CSV file."""

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.maze.layout import Layout, blocks
from fastdp.maze.moves import NAMES

HEADER = b"row,col,value,action\r\n"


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
    names, free = np.array([*NAMES, ""], object), np.flatnonzero(tiles)
    columns = *np.divmod(first + free, cols), values[free], names[policy[free]]
    return "".join(map("{},{},{!r},{}\r\n".format, *(each.tolist() for each in columns))).encode()
