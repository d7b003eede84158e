"""Maps of the Moving AI Lab's grid benchmarks."""

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats.grid import Grid
from fastdp.maze.formats.lines import Line, require_width
from fastdp.maze.grids import look_up
from fastdp.maze.layout import FLOOR, WALL, Layout
from fastdp.maze.rules import Rules

_SYMBOLS = dict.fromkeys(".GS", FLOOR) | dict.fromkeys("@OTW", WALL)


def recognises(lines: list[Line]) -> bool:
    return lines[0].text.lower().split()[0] == "type"


def read(lines: list[Line]) -> Layout:
    lines = [line for line in lines if line.text]
    header = {words[0]: words[1:] for words in (text.lower().split() for _, text in lines[:4])}
    try:
        (height,), (width,) = map(int, header["height"]), map(int, header["width"])
        if header["map"] or header["type"] != ["octile"] or min(height, width) < 1:
            raise ValueError
    except KeyError, ValueError:
        raise ModelError(
            "a Moving AI map begins with the lines 'type octile', 'height H', 'width W' and 'map'"
        ) from None
    if len(grid := lines[4:]) != height:
        raise ModelError(f"the header says height {height}, but {len(grid)} rows follow")
    require_width(grid, width)
    hint = "a Moving AI map has . G S for floor and @ O T W for walls"
    return Layout(Grid.of(grid).tiles(_SYMBOLS, hint), rules=Rules(moves=8))


def write(layout: Layout) -> bytes:
    rows, cols = layout.shape
    codes = look_up(np.frombuffer(b"@.", np.uint8), layout.free.view(np.uint8))
    body = np.pad(codes, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
    return f"type octile\nheight {rows}\nwidth {cols}\nmap\n".encode() + body
