"""Arrays of numbers, in memory or in a MATLAB file. They mean what they would mean as text."""

import math
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.maze.formats import text
from fastdp.maze.formats.given import Given
from fastdp.maze.formats.grid import LARGEST_NUMBER, NUMBER_ZERO, Grid
from fastdp.maze.grids import require_grid, two_dimensional
from fastdp.maze.layout import Layout

_DAMAGE = (zlib.error, OSError, LookupError, TypeError, ValueError, ArithmeticError)
_NUMERIC = ("double", "single", "logical", "sparse", "int", "uint")


def read(data: Any, given: Given) -> Layout:
    """Booleans are true where free."""
    array = data
    with suppress(ValueError):  # Rows of different lengths are refused below.
        array = np.asarray(data)
    if isinstance(array, np.ndarray) and array.dtype.kind in "US":
        return text.read(text.lines_of(data), given)
    array = two_dimensional("a maze", array)
    require_grid(len(array), array.shape[1], 3)
    if array.dtype != bool:
        return text.layout_of(Grid(_codes(array)), given)
    if given.wall not in (None, 0, 1, "0", "1"):
        raise ModelError(f"in an array of booleans, wall must be 0 or 1, not {given.wall!r}")
    free = np.ascontiguousarray(array != bool(int(given.wall or 0)))
    return Layout(free.view(np.uint8)).replace(start=given.start, goals=given.goals)


def _codes(array: np.ndarray) -> np.ndarray:
    unsigned = array.view(array.dtype.str.replace("i", "u"))  # Negative integers become large.
    digits = unsigned.max() <= 9 and (array.dtype.kind != "f" or array.min() >= 0)
    require_grid(len(array), array.shape[1], 3 if digits else 12)
    with np.errstate(invalid="ignore"):
        numbers: np.ndarray = array.astype(np.uint8 if digits else np.int32, order="C")
    if array.dtype.kind == "f" or not digits:
        odd = numbers != array
        if not digits:
            odd |= (numbers < -LARGEST_NUMBER) | (numbers > LARGEST_NUMBER)
        if odd.any():
            cell = divmod(int(odd.argmax()), array.shape[1])
            raise ModelError(
                f"cell {cell} holds {array[cell]}, not a whole number up to {LARGEST_NUMBER:,}; "
                "give Maze.from_array a boolean mask of the free cells, and any costs as costs="
            )
    if not digits:
        numbers[(numbers < 0) | (numbers > 9)] += NUMBER_ZERO - ord("0")
    numbers += ord("0")
    return numbers


def from_matlab(path: Path) -> np.ndarray:
    """The one matrix in a .mat file. MATLAB's logicals are read as 0 and 1."""
    from scipy import io, sparse

    with open(path, "rb") as file:
        try:
            held = io.whosmat(file)
            arrays = {
                name: shape
                for name, shape, kind in held
                if kind.startswith(_NUMERIC) and len(shape) == 2
            }
            grids = {name: shape for name, shape in arrays.items() if min(shape) > 1} or arrays
            if len(grids) != 1:
                raise ModelError(
                    f"this MATLAB file holds {[name for name, _, _ in held]}, not one matrix; "
                    "open it with scipy.io.loadmat, and pass a maze to Maze.from_array, "
                    "or a model to MDP.from_arrays"
                )
            ((name, shape),) = grids.items()
            memory.require(16 * math.prod(shape), f"the matrix {name}")
            matrix = io.loadmat(file, variable_names=[name], spmatrix=False)[name]
        except ModelError:
            raise
        except NotImplementedError:
            raise ModelError("MATLAB's format 7.3 is not read; save it with '-v7'") from None
        except (*_DAMAGE, io.matlab.MatReadError) as error:
            raise ModelError(f"this is no MATLAB file, or a damaged one: {error}") from None
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    return matrix.view(np.uint8) if matrix.dtype == bool else matrix
