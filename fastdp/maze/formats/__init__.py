"""Maze files, one module a format. Binary ones are known by suffix, and text by its content."""

from pathlib import Path

import numpy as np

from fastdp.errors import ModelError
from fastdp.files import PathLike, replacing
from fastdp.maze.formats import arrays, image, movingai, npz, text
from fastdp.maze.formats.given import Given
from fastdp.maze.formats.lines import read_lines
from fastdp.maze.layout import GOAL, PIT, STANDARD, Layout
from fastdp.maze.rules import Rules
from fastdp.model.formats import refuse_as_maze

_TEXT = ("", ".txt", ".maze")
_WALLS_ONLY = (".map", ".pgm", ".pbm")
_WRITTEN = (*_TEXT, ".npz", ".map", *image.FORMATS)


def read(path: PathLike, given: Given) -> Layout:
    if Path(path).suffix.lower() not in image.ros.SUFFIXES:
        refuse_as_maze(path)
    try:
        return _parsed(Path(path), given)
    except ModelError as error:
        raise ModelError(f"{Path(path)}: {error}") from None


def _parsed(path: Path, given: Given) -> Layout:
    suffix = path.suffix.lower()
    if suffix in image.SUFFIXES:
        return image.read(path, given.goals, given.start, given.wall)
    if suffix == ".mat":
        return arrays.read(arrays.from_matlab(path), given)
    if suffix not in (".npy", ".npz"):
        return text.read(read_lines(path), given)
    if (array := npz.plain_array(path)) is not None:
        return arrays.read(array, given)
    return given.applied_to(npz.read(path))


def suffix_to_write(path: PathLike) -> str:
    """The suffix of `path`, if mazes can be saved under it."""
    if (suffix := Path(path).suffix.lower()) not in _WRITTEN:
        raise ModelError(f"a maze cannot be saved as {suffix}; use {' '.join(_WRITTEN).strip()}")
    return suffix


def write(layout: Layout, path: PathLike) -> None:
    suffix = suffix_to_write(path)
    if lost := _beyond(layout, suffix):
        raise ModelError(f"{suffix or 'text'} cannot hold this maze's {lost}; save it as .npz")
    with replacing(path) as file:
        if suffix == ".npz":
            npz.write(layout, file)
        elif suffix in image.FORMATS:
            image.write(layout, file, suffix)
        else:
            file.write((movingai if suffix == ".map" else text).write(layout))


def _beyond(layout: Layout, suffix: str) -> str | None:
    """What would change the maze's answers if it were saved with this suffix."""
    thin = layout.fences is not None
    if suffix == ".npz" or (suffix in _TEXT and not thin):
        return None
    if thin and suffix not in _TEXT:
        return "thin walls"
    if layout.tiles.max() >= len(STANDARD) or layout.terrain is not None:
        return "costs and rewards"
    if thin and layout.start is not None and layout.kinds[layout.start] >= GOAL:
        return "start on an exit"
    if suffix in _WALLS_ONLY and np.any(layout.tiles == PIT):
        return "pits"
    return None


def left_out(layout: Layout, path: PathLike) -> str:
    """What a file in this format leaves for its reader to give again, such as "start, goals"."""
    suffix = suffix_to_write(path)
    if suffix in (*_TEXT, ".npz"):
        return ""
    missing = {
        "start": suffix in _WALLS_ONLY and layout.start is not None,
        "goals": suffix in _WALLS_ONLY and np.any(layout.tiles == GOAL),
        "rules": layout.rules != Rules(moves=8 if suffix == ".map" else 4),
    }
    return ", ".join(name for name, absent in missing.items() if absent)
