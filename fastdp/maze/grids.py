"""Checking and handling large two-dimensional arrays, whatever their cells mean."""

from typing import Any

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.model.rows import MAX_STATES

_BLOCK = 1 << 18


def require_grid(rows: int, cols: int, bytes_a_cell: float) -> None:
    """Refuse a grid that is empty, or too large for a model or for memory."""
    if rows < 1 or cols < 1 or rows * cols > MAX_STATES:
        raise ModelError(f"a maze must have 1 to {MAX_STATES:,} cells, not {rows}x{cols}")
    memory.require(rows * cols * bytes_a_cell, f"a {rows}x{cols} maze")


def blocks(count: int) -> list[slice]:
    """Cut `range(count)` so that NumPy's temporaries stay in cache and Ctrl-C gets through."""
    return [slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]


def look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, without widening all the indices to eight bytes at once."""
    found, flat = np.empty(indices.size, table.dtype), indices.ravel()
    for block in blocks(len(flat)):
        table.take(flat[block], out=found[block], mode="clip")
    return found.reshape(indices.shape)


def locked(array: np.ndarray) -> np.ndarray:
    """`array`, made read-only: writing to it could not change the maze that it describes."""
    array.setflags(write=False)
    return array


def compilable(array: np.ndarray) -> np.ndarray:
    """`array`, contiguous and of a type that kernels take, copied only if it must be."""
    odd = array.dtype.kind == "f" and array.itemsize not in (4, 8)
    native = np.ascontiguousarray(array, np.float64 if odd else array.dtype.newbyteorder("="))
    return native if native.flags.aligned else native.copy()


def two_dimensional(name: str, data: Any) -> np.ndarray:
    try:
        grid = np.asarray(data)
    except ValueError:
        raise ModelError(f"the rows of {name} differ in length") from None
    if grid.ndim != 2 or grid.dtype.kind not in "biuf":
        raise ModelError(
            f"{name} must be a two-dimensional array of numbers or booleans, "
            f"not {grid.dtype} of shape {grid.shape}"
        )
    return grid
