"""The compact format: a NumPy archive of bit planes, from which a band of rows can be read alone.

Version 1 holds `fastdp_maze` (the version), `settings` (JSON of the shape, start and rules),
`legend`, `tiles`, and `fences` if there are any. A grid is stored as bytes of shape
(rows, bits, ⌈cols / 8⌉), with the lowest bit first. Version 2 adds `terrain`, a float64 for each
cell, and is written only for a maze that has one.

A zip's directory has no checksum, so damage can hide a member. So the settings also list the
`grids`, except in files of 0.1.0.
"""

import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.maze.grids import compilable, look_up, require_grid
from fastdp.maze.layout import FLOOR, PIT, STANDARD, TILE, Layout
from fastdp.maze.rules import Rules

VERSION = 2
_PIECE = 1 << 20  # Bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, ValueError, SyntaxError),
)


def write(layout: Layout, file: BinaryIO) -> None:
    settings = {"shape": layout.shape, "start": layout.start, "rules": vars(layout.rules)}
    arrays = {
        "fastdp_maze": np.array(1 if layout.terrain is None else 2),
        "settings": np.array(json.dumps(settings | {"grids": list(layout.grids)})),
        "legend": layout.legend,
        "tiles": _packed(layout.tiles),
    }
    if layout.fences is not None:
        arrays["fences"] = _packed(layout.fences)
    if layout.terrain is not None:
        arrays["terrain"] = layout.terrain
    # `np.savez_compressed` takes several times as long, for a file little smaller.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            # Real numbers hardly compress, and take a hundred times as long to.
            entry = zipfile.ZipInfo("terrain.npy") if name == "terrain" else f"{name}.npy"
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _packed(grid: np.ndarray) -> np.ndarray:
    bits = range(max(1, int(grid.max()).bit_length()))
    return np.stack([np.packbits(grid & (1 << bit), axis=1) for bit in bits], axis=1)


@contextmanager
def _readable(path: PathLike) -> Iterator[BinaryIO]:
    with open(path, "rb") as file:
        try:
            yield file
        except ModelError:
            raise
        except _DAMAGE as error:
            raise ModelError(f"this is no NumPy file, or a damaged one: {error}") from None


def _array(file: IO[bytes], size: int, band: slice | None = None) -> np.ndarray:
    """An array in .npy format, or a band of its rows. The file holds at most `size` bytes."""
    old = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size:
        raise ModelError(f"the file is too short for an array of shape {shape}")
    if band is not None:
        first, last, _ = band.indices(shape[0])
        skipped = first * math.prod(shape[1:]) * dtype.itemsize
        if last < shape[0]:
            file.seek(file.tell() + skipped)
        else:  # The last band verifies the member's checksum, which seeking would switch off.
            for done in range(0, skipped, _PIECE):
                file.read(min(_PIECE, skipped - done))
        shape = (max(0, last - first), *shape[1:])
    memory.require(2 * (length := math.prod(shape) * dtype.itemsize), "the array")
    return np.frombuffer(file.read(length), dtype).reshape(shape, order="F" if fortran else "C")


def _member(archive: zipfile.ZipFile, name: str, band: slice | None = None) -> np.ndarray:
    size = 1100 * Path(archive.filename or "").stat().st_size  # The most that deflate can give.
    with archive.open(f"{name}.npy") as file:
        return _array(file, size, band)


def plain_array(path: Path) -> np.ndarray | None:
    """The array in a .npy file or alone in a .npz, or None if this is a saved maze."""
    with _readable(path) as file:
        if file.read(2) != b"PK":
            file.seek(0)
            return _array(file, path.stat().st_size)
        with zipfile.ZipFile(file) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if "fastdp_maze" in names:
                return None
            if len(names) != 1:
                raise ModelError(f"this is neither a saved maze nor one array: it holds {names}")
            return _member(archive, names[0])


def holds_maze(path: Path) -> bool:
    """Whether this is a saved maze, from which bands can be read."""
    with suppress(*_DAMAGE):
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return "fastdp_maze.npy" in archive.namelist()
    return False


def _settings(archive: zipfile.ZipFile) -> dict:
    if (version := int(_member(archive, "fastdp_maze"))) not in range(1, VERSION + 1):
        raise ModelError(f"this maze has format version {version}; it needs a newer fastdp")
    settings = json.loads(str(_member(archive, "settings")))
    for name in [*settings.get("grids", ()), *["terrain"] * (version > 1)]:
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"it lacks its {name}")
    return settings


def shape(path: PathLike) -> tuple[int, int]:
    """The rows and columns of a saved maze, without reading its cells."""
    with _readable(path) as file, zipfile.ZipFile(file) as archive:
        rows, cols = _settings(archive)["shape"]
        return int(rows), int(cols)


def read(path: PathLike, band: slice = slice(None)) -> Layout:
    """A saved maze, or a band of its rows, which has the start only if it lies there."""
    with _readable(path) as file, zipfile.ZipFile(file) as archive:
        settings = _settings(archive)
        rows, cols = settings["shape"]
        first, last, _ = band.indices(rows)
        require_grid(last - first, cols, 3)
        grids = {
            name: _unpacked(_member(archive, name, band), last - first, cols)
            for name in ("tiles", "fences")
            if f"{name}.npy" in archive.namelist()
        }
        legend, fixed = _member(archive, "legend"), len(STANDARD)
        if legend.dtype != TILE or legend[:fixed].tobytes() != STANDARD.tobytes():
            raise ValueError("its legend is not a maze's")
        added = legend["kind"][fixed:]
        if grids["tiles"].max() >= len(legend) or ((added < FLOOR) | (added > PIT)).any():
            raise ValueError("its tiles do not match its legend")
        start = settings["start"]
        start = (start[0] - first, start[1]) if start and first <= start[0] < last else None
        if "terrain.npy" in archive.namelist():
            grids["terrain"] = _terrain(_member(archive, "terrain", band), grids["tiles"], legend)
        rules, fences = Rules(**settings["rules"]), grids.get("fences")
        return Layout(grids["tiles"], legend, start, rules, fences, terrain=grids.get("terrain"))


def _terrain(costs: np.ndarray, tiles: np.ndarray, legend: np.ndarray) -> np.ndarray:
    floor = legend["kind"] == FLOOR
    listed, floor[FLOOR] = legend["amount"][floor], False
    if costs.shape != tiles.shape or costs.dtype.str[1:] != "f8" or look_up(floor, tiles).any():
        raise ValueError("its costs do not match its cells")
    if not listed.min() <= costs.min() <= costs.max() <= listed.max():
        raise ValueError("its costs do not match its legend")
    return compilable(costs)


def _unpacked(planes: np.ndarray, rows: int, cols: int) -> np.ndarray:
    if planes.shape[::2] != (rows, -(-cols // 8)) or not 1 <= planes.shape[1] <= 32:
        raise ValueError("its cells do not match its shape")
    grid = np.zeros((rows, cols), np.min_scalar_type(2 ** planes.shape[1] - 1))
    for bit in reversed(range(planes.shape[1])):
        grid += grid
        grid |= np.unpackbits(planes[:, bit], axis=1, count=cols)
    return grid
