"""pyamaze's CSV: a row for each cell, counted from 1, with a 1 for each open side."""

import csv
import re

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats.cells import symbol_in
from fastdp.maze.formats.lines import Line
from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, FLOOR, GOAL, Cell, Layout

_CELL = re.compile(r"\W*(\d{1,9})\W+(\d{1,9})\W*")
_TITLES = ("CELL", "E", "W", "N", "S")
_NOTE = "pyamaze's (1, 1) is (0, 0) here; by default that is the goal, and the last cell the start"


def _is_header(line: Line) -> bool:
    return set(re.findall(r"\w+", line.text[:200].upper())) >= set(_TITLES)


def recognises(lines: list[Line]) -> bool:
    return any(map(_is_header, lines[:5]))


def _sides(lines: list[Line]) -> dict[Cell, list[bool]]:
    """Which of E, W, N and S are open, for each cell."""
    lines = lines[next(place for place, line in enumerate(lines) if _is_header(line)) :]
    delimiter = max(",;\t|", key=lines[0].text.count)
    cells: dict[Cell, list[bool]] = {}
    places: list[int] = []
    for number, text in lines:
        try:
            (fields,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
            fields = [field.strip().upper() for field in fields]
            if not places or not any(fields):
                places = places or [fields.index(title) for title in _TITLES]
                continue
            name, *flags = (fields[place] for place in places)
            row, col = map(int, (_CELL.findall(name) or [()])[0])
            sides = [{"0": False, "1": True}[symbol_in(flag) or ""] for flag in flags]
        except csv.Error, LookupError, ValueError:
            raise ModelError(
                f"line {number}: pyamaze's columns are cell, such as (1, 2), "
                "and E, W, N and S, each 0 or 1"
            ) from None
        if min(row, col) < 1 or cells.setdefault((row, col), sides) != sides:
            raise ModelError(f"line {number}: cell ({row}, {col}) is below (1, 1), or given twice")
    return cells


def read(lines: list[Line]) -> Layout:
    if not (cells := _sides(lines)):
        raise ModelError("the file holds no grid")
    height, width = map(max, zip(*cells, strict=True))
    if len(cells) < height * width:
        places = (divmod(place, width) for place in range(height * width))
        row, col = next((r + 1, c + 1) for r, c in places if (r + 1, c + 1) not in cells)
        raise ModelError(f"cell ({row}, {col}) has no line")

    table = np.array([cells[cell] for cell in sorted(cells)], bool).reshape(height, width, 4)
    east, west, north, south = np.moveaxis(table, 2, 0)
    for side, differs in (("E", east[:, :-1] != west[:, 1:]), ("S", south[:-1] != north[1:])):
        if differs.any():
            row, col = np.argwhere(differs)[0] + 1
            raise ModelError(f"cell ({row}, {col}) and its neighbour disagree on its side {side}")
    tiles = np.full((height, width), FLOOR, np.uint8)
    tiles[0, 0] = GOAL
    fences = (~south * FENCE_BELOW | ~east * FENCE_RIGHT).astype(np.uint8)
    return Layout(tiles, start=(height - 1, width - 1), fences=fences, note=_NOTE)
