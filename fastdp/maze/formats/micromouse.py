"""Micromouse text, whose walls stand between cells: posts `+` or `o`, walls `---` and `|`."""

import re

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze import display
from fastdp.maze.formats.lines import Line, characters, only_start
from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, FLOOR, GOAL, PIT, STANDARD, Layout
from fastdp.maze.rules import Rules

# What may stand on even and odd lines, at each of a cell's four columns. A dot is an unknown wall.
_ALLOWED = [["+o", "-. ", "-. ", "-. "], ["|. ", " ", " SGPsgp", " "]]


def recognises(lines: list[Line]) -> bool:
    return re.match(r"\s*[+o][-. ]{3}[+o]", lines[0].text) is not None


def read(lines: list[Line], rules: dict) -> Layout:
    margin = len(lines[0].text) - len(lines[0].text.lstrip())
    codes = characters(lines, margin)
    faulty = np.zeros(codes.shape, bool)
    for row, col in np.ndindex(2, 4):
        faulty[row::2, col::4] = ~_any_of(codes[row::2, col::4], _ALLOWED[row][col])
    if faulty.any():
        row, col = divmod(int(faulty.argmax()), codes.shape[1])
        raise ModelError(
            f"line {lines[row].number}, column {col + margin + 1}: unexpected character "
            f"{chr(codes[row, col])!r}; here a micromouse maze has one of "
            f"{_ALLOWED[row % 2][col % 4]!r}"
        )
    if len(codes) < 3 or len(codes) % 2 != 1 or codes.shape[1] % 4 != 1:
        raise ModelError(
            "a micromouse maze has 2R+1 lines of 4C+1 characters, "
            f"not {len(codes)} of {codes.shape[1]}"
        )
    centres, wall = codes[1::2, 2::4], codes != ord(" ")
    tiles = np.full(centres.shape, FLOOR, np.uint8)
    tiles[_any_of(centres, "Gg")], tiles[_any_of(centres, "Pp")] = GOAL, PIT
    below = wall[2::2, 1::4] | wall[2::2, 2::4] | wall[2::2, 3::4]
    fences = (below * FENCE_BELOW | wall[1::2, 4::4] * FENCE_RIGHT).astype(np.uint8)
    note = "unknown walls are read as walls" if (codes == ord(".")).any() else ""
    start = only_start(_any_of(centres, "Ss"))
    return Layout(tiles, STANDARD, start, Rules().updated(**rules), fences, note)


def _any_of(codes: np.ndarray, symbols: str) -> np.ndarray:
    return np.isin(codes, [ord(symbol) for symbol in symbols])


def drawn(codes: np.ndarray, fences: np.ndarray) -> str:
    """A grid of the plain format's characters, with thin walls between them."""
    cells = np.full((*codes.shape, 3), ord(" "), np.uint32)
    cells[..., 1] = np.where(codes == ord("."), ord(" "), codes)
    return display.fenced(cells.view("U3")[..., 0], fences) + "\n"
