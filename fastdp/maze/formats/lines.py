"""What the text formats share: numbered lines, and their characters as a grid."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.maze.grids import require_grid

EMOJI_SELECTOR = "\ufe0f"  # It only changes how the character before it is drawn.
EMPTY = "␣"  # A cell that is listed but blank, which trimming must not take away.


class Line(NamedTuple):
    number: int
    text: str


def read_lines(path: Path) -> list[Line]:
    """The file's lines, without spaces at their ends or blank lines around them."""
    memory.require(4 * path.stat().st_size, f"reading {path.name}")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError(f"line {number} is not UTF-8 text; save the file as UTF-8") from None
    return numbered(text)


def numbered(text: str) -> list[Line]:
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    texts = text.removeprefix("\ufeff").replace(EMOJI_SELECTOR, "").split("\n")
    return trimmed([Line(number, text.rstrip()) for number, text in enumerate(texts, 1)])


def trimmed(lines: list[Line]) -> list[Line]:
    filled = [place for place, line in enumerate(lines) if line.text]
    if not filled:
        raise ModelError("the file holds no grid")
    return lines[filled[0] : filled[-1] + 1]


def listed(cells: Iterable[str]) -> str:
    """A row of these cells."""
    return "\t".join(cell if cell.strip() else EMPTY for cell in cells)


def require_width(lines: list[Line], width: int) -> None:
    for number, text in lines:
        if len(text) != width:
            raise ModelError(f"line {number} has {len(text)} characters, not {width}")


def characters(lines: list[Line], margin: int = 0) -> np.ndarray:
    """A grid of code points from column `margin` on, with short lines padded by spaces."""
    width = max(len(line.text) for line in lines)
    narrow = all(line.text.isascii() for line in lines)
    require_grid(len(lines), width - margin, 4 if narrow else 12)
    encoding, code = ("ascii", "u1") if narrow else ("utf-32-le", "<u4")
    codes = np.empty((len(lines), width), code)
    data, size = codes.data.cast("B"), codes[0].nbytes
    for row, (_, text) in enumerate(lines):
        data[row * size : (row + 1) * size] = text.ljust(width).encode(encoding)
    return codes[:, margin:]


def indent(lines: list[Line]) -> int:
    return min(len(text) - len(text.lstrip()) for _, text in lines if text)
