"""A symbol for each cell, before anything is known of what the symbols mean."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats.lines import Line, characters
from fastdp.maze.grids import blocks, look_up
from fastdp.maze.layout import Cell

# A symbol is one character. A number that is not a digit takes one from a private plane of Unicode.
LARGEST_NUMBER = 32_000
NUMBER_ZERO = 0xF8000
_FEW = 12  # So many symbols are handled sooner by comparing than through a table.


def symbol_of(number: int) -> str:
    return str(number) if 0 <= number <= 9 else chr(NUMBER_ZERO + number)


def number_of(symbol: str) -> int | None:
    if "0" <= symbol <= "9":
        return int(symbol)
    number = ord(symbol) - NUMBER_ZERO
    return number if abs(number) <= LARGEST_NUMBER else None


def shown(symbol: str) -> str:
    """A symbol as an argument would give it."""
    return repr(symbol) if (number := number_of(symbol)) is None else str(number)


def among(codes: np.ndarray, symbols: Iterable[str]) -> np.ndarray:
    masks = (codes == ord(symbol) for symbol in symbols)
    if (found := next(masks, None)) is None:
        return np.zeros(codes.shape, bool)
    for mask in masks:
        found |= mask
    return found


def census(codes: np.ndarray) -> Counter[str]:
    """How often each symbol occurs."""
    counts, flat = Counter[str](), codes.ravel()
    for block in blocks(len(flat)):
        part, known = flat[block], counts if len(counts) <= _FEW else ()
        found = {symbol: int(np.count_nonzero(part == ord(symbol))) for symbol in known}
        if sum(found.values()) < len(part):
            tally = np.bincount(part)
            found = {chr(code): int(tally[code]) for code in np.flatnonzero(tally)}
        counts.update(found)
    return counts


@dataclass(frozen=True, eq=False)
class Grid:
    codes: np.ndarray  # (rows, cols) of code points.
    line_numbers: Sequence[int] = ()  # Of each row; an array has none.
    margin: int = 0  # A cell stands at column `margin + pitch * col` of its line.
    pitch: int = 1
    fences: np.ndarray | None = None
    openings: Sequence[Cell] = ()  # The cells at gaps in a thin outer wall.
    note: str = ""

    @classmethod
    def of(cls, lines: list[Line], margin: int = 0) -> Self:
        """A cell for each character."""
        return cls(characters(lines, margin), [line.number for line in lines], margin)

    @cached_property
    def counts(self) -> Counter[str]:
        return census(self.codes)

    def mask(self, symbols: Iterable[str]) -> np.ndarray:
        return among(self.codes, self.counts.keys() & set(symbols))

    def cells(self, symbols: Iterable[str]) -> Iterator[Cell]:
        """The cells that hold any of `symbols`, in reading order."""
        flat, symbols = self.codes.ravel(), self.counts.keys() & set(symbols)
        for block in blocks(len(flat)):
            for place in np.flatnonzero(among(flat[block], symbols)):
                yield divmod(block.start + int(place), self.codes.shape[1])

    def place(self, cell: Cell) -> str:
        if not self.line_numbers:
            return f"cell {cell}"
        return f"line {self.line_numbers[cell[0]]}, column {self.margin + self.pitch * cell[1] + 1}"

    def ring(self, depth: int = 0) -> Counter[str]:
        """The symbols of the cells that lie `depth` in from the edge."""
        rows, cols = self.codes.shape
        if min(rows, cols) < 3:
            return Counter()
        inner = self.codes[depth : rows - depth, depth : cols - depth]
        return census(np.concatenate([inner[0], inner[-1], inner[1:-1, 0], inner[1:-1, -1]]))

    def unknown(self, symbols: Iterable[str], hint: str) -> ModelError:
        """The error for the first of these symbols."""
        cell = next(self.cells(symbols))
        symbol = chr(self.codes[cell])
        kind = "character" if number_of(symbol) is None else "number"
        return ModelError(f"{self.place(cell)}: unknown {kind} {shown(symbol)}; {hint}")

    def tiles(self, meanings: Mapping[str, int], hint: str = "") -> np.ndarray:
        """The tile of each cell. A symbol that has none is refused, with its place and `hint`."""
        if unknown := self.counts.keys() - meanings.keys():
            raise self.unknown(unknown, hint)
        tiles = [meanings[symbol] for symbol in self.counts]
        if len(tiles) <= _FEW and max(tiles) < 256:
            return self._few_tiles(dict(zip(self.counts, tiles, strict=True)))
        table = np.zeros(max(map(ord, self.counts)) + 1, np.min_scalar_type(max(tiles)))
        table[[ord(symbol) for symbol in self.counts]] = tiles
        return look_up(table, self.codes)

    def _few_tiles(self, meanings: Mapping[str, int]) -> np.ndarray:
        tiles, flat = np.zeros(self.codes.size, np.uint8), self.codes.ravel()
        for block in blocks(len(flat)):
            for symbol, tile in meanings.items():
                if tile and (mask := flat[block] == ord(symbol)).any():
                    found = mask.view(np.uint8)
                    tiles[block] += found if tile == 1 else found * np.uint8(tile)
        return tiles.reshape(self.codes.shape)
