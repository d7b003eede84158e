"""Grids of 0 and 1, as CSV text or NumPy arrays. Sources disagree on which is the wall."""

import re
from dataclasses import replace

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats.lines import Line, characters, only_start, translated
from fastdp.maze.layout import FLOOR, GOAL, STANDARD, WALL, Layout, from_arrays

_SEPARATORS = ",;\t|"
_PADDING = " \"'\xa0"
_MARKS = dict.fromkeys("Ss", FLOOR) | dict.fromkeys("GgEeFf", GOAL)
_DELETE = str.maketrans("", "", _SEPARATORS + _PADDING)


def recognises(lines: list[Line]) -> bool:
    """Whether the text has zeros, or ones between separators, as a plain maze has not."""
    if any("#" in text for _, text in lines[:3]):
        return False
    return any(mark in text for _, text in lines for mark in ("0", "1,", "1;", "1\t"))


def _note(wall: int) -> str:
    return f"{wall} is read as a wall; --wall {1 - wall}, or wall={1 - wall}, flips that"


def read(lines: list[Line], rules: dict, wall: int | None) -> Layout:
    wall = 1 if wall is None else wall
    lines = [line for line in lines if line.text.strip(_SEPARATORS + _PADDING)]
    if not lines:
        raise ModelError("the file holds no grid")
    separator = next((mark for mark in ";\t,| " if mark in lines[-1].text.strip()), None)
    rows = [Line(number, _cells(number, text, separator)) for number, text in lines]
    for number, text in rows:
        if len(text) != len(rows[0].text):
            raise ModelError(
                f"line {number} has {len(text)} cells, "
                f"but line {rows[0].number} has {len(rows[0].text)}"
            )
    codes = characters(rows)
    symbols = {str(wall): WALL, str(1 - wall): FLOOR} | _MARKS
    tiles = translated(codes, symbols, rows, "a 0/1 grid has 0, 1, S, and G, E or F for a goal")
    start = only_start((codes == ord("S")) | (codes == ord("s")))
    return Layout(tiles, STANDARD, start, note=_note(wall)).replace(**rules)


def _cells(number: int, text: str, separator: str | None) -> str:
    """One character for each cell of a line."""
    text = text.strip(" ").rstrip(separator)
    if separator is None:
        return text.translate(_DELETE)
    if text[1::2] == separator * (len(text) // 2) and separator not in text[::2]:
        return text[::2]
    fields = text.split(None if separator == " " else separator)
    symbols = {field: _symbol(field.strip(_PADDING)) for field in set(fields)}
    if None in symbols.values():
        column = next(place for place, field in enumerate(fields) if symbols[field] is None)
        raise ModelError(
            f"line {number}, column {column + 1}: {fields[column][:40]!r} is not a cell; "
            "a 0/1 grid has only 0, 1, S and G, with no title, header or index"
        )
    return "".join(map(symbols.__getitem__, fields))  # type: ignore[arg-type]


def _symbol(field: str) -> str | None:
    """A lone character, or the digit of a number such as 1.0 or 0.000e+00."""
    if len(field) == 1:
        return field
    return field[0] if re.fullmatch(r"[01]([.,]0*)?([eE][+-]?0+)?", field) else None


def from_array(array: np.ndarray, wall: int | None) -> Layout:
    """Booleans are true where free, as in `Maze.from_array`. Numbers are read as in a CSV."""
    wall = int(array.dtype != bool) if wall is None else wall
    ones = from_arrays(array)
    return replace(ones, tiles=ones.tiles ^ np.uint8(wall), note=_note(wall))
