"""A maze's values and policy as a CSV file."""

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.maze.layout import Layout, blocks
from fastdp.maze.moves import NAMES


def write_csv(path: PathLike, layout: Layout, values: np.ndarray, policy: np.ndarray) -> None:
    """Write `row, col, value, action` for each free cell. An exit's action is empty."""
    names, tiles = np.array([*NAMES, ""], object), layout.tiles.ravel()
    with replacing(path) as file:
        file.write(b"row,col,value,action\r\n")
        for block in blocks(len(tiles)):
            states = np.flatnonzero(tiles[block]) + block.start
            columns = *np.divmod(states, layout.shape[1]), values[states], names[policy[states]]
            lines = map("{},{},{!r},{}\r\n".format, *(column.tolist() for column in columns))
            file.write("".join(lines).encode())
