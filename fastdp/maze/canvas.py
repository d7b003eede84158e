"""Painting a maze with Pillow. A picture is a grid of palette indices, which is quick to save."""

import io
from functools import cache
from typing import Any

import numpy as np

from fastdp import memory
from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, FLOOR, GOAL, Layout
from fastdp.maze.moves import STEPS

# The palette: a ramp from the worst value to the best, shades from paper to ink, and the rest.
LEVELS, SHADES = 200, 16
PAPER, INK = LEVELS, LEVELS + SHADES - 1
ROUTE, HAZARD, STONE, BLANK, CUT_OFF = range(INK + 1, INK + 6)
_RAMP = "4b2a8c 3b5bb5 2590c4 22b8a8 7bd46b f7e84a"
_OTHERS = "ff2e63 ff9a1f 141726 e9ebf0 8b8f9c"

_LINE_FROM, _ARROWS_FROM, _NUMBERS_FROM, _LARGEST_CELL = 9, 14, 56, 110  # Pixels.
_MOST_MARKERS = 200


def pillow() -> Any:
    try:
        import PIL.Image
        import PIL.ImageDraw
        import PIL.ImageFont
    except ImportError:
        raise ImportError("pictures need Pillow: python -m pip install pillow") from None
    return PIL


@cache
def font(size: int) -> Any:
    return pillow().ImageFont.load_default(size)


@cache
def _palette() -> bytes:
    def blend(colours: str, count: int) -> np.ndarray:
        stops = np.frombuffer(bytes.fromhex(colours), np.uint8).reshape(-1, 3)
        places = np.linspace(0, len(stops) - 1, count)
        return np.stack([np.interp(places, range(len(stops)), part) for part in stops.T], axis=1)

    parts = blend(_RAMP, LEVELS), blend("ffffff 141726", SHADES), blend(_OTHERS, 5)
    return np.concatenate(parts).round().astype(np.uint8).tobytes()


def paletted(indices: np.ndarray) -> Any:
    image = pillow().Image.fromarray(indices)
    image.putpalette(_palette())
    return image


class Canvas:
    """A maze fitted into `size` pixels a side. A patch is a cell, or a block of tiny ones."""

    def __init__(self, layout: Layout, size: int) -> None:
        memory.require(8 * size**2 + 4 * layout.tiles.size, f"a picture of {size:,} pixels a side")
        self.layout, self.kinds, side = layout, layout.kinds, max(layout.shape)
        self.block = 1 if 2 * side <= size else max(2, -(-side // size))
        self.pitch = min(size // -(-side // self.block), _LARGEST_CELL)
        self._frame = 3 if self.pitch >= _ARROWS_FROM else 8  # A marker at the edge stays whole.
        self.floor = self.kinds == FLOOR
        self._goals = np.stack(np.divmod(np.flatnonzero(self.kinds == GOAL), layout.shape[1]), 1)
        self._ground = np.array([STONE, STONE, PAPER, HAZARD], np.uint8)[
            self.kinds[:: self.block, :: self.block]
        ]
        if self.block > 1:  # A block with little floor is drawn as wall.
            area = np.outer(*(np.diff([*range(0, n, self.block), n]) for n in layout.shape))
            self._floors = self._sums(self.floor)
            self.open_share = self._floors / area
            self.solid = self.open_share < 0.25
        else:
            self.solid, self.open_share = ~self.floor, np.ones(1)

    def _sums(self, mask: np.ndarray, grid: np.ndarray | None = None) -> np.ndarray:
        """For each block, the number of cells in `mask`, or the sum of `grid` over them."""
        block = self.block
        strips = np.zeros(mask[::block].shape, np.int32 if grid is None else float)
        for offset in range(min(block, len(mask))):
            part = mask[offset::block]
            strips[: len(part)] += part if grid is None else np.where(part, grid[offset::block], 0)
        return np.add.reduceat(strips, np.arange(0, mask.shape[1], block), axis=1)

    def patches(self, grid: np.ndarray) -> np.ndarray:
        """The mean of each patch's finite floor cells, or NaN if it has none."""
        counted = self.floor & np.isfinite(grid)
        if self.block == 1:
            return np.where(counted, grid, np.nan)
        whole = np.count_nonzero(counted) == self._floors.sum()
        with np.errstate(invalid="ignore"):
            means = self._sums(counted, grid) / (self._floors if whole else self._sums(counted))
        means[self.solid] = np.nan
        return means

    def paint(
        self,
        colours: np.ndarray,
        route: np.ndarray | None = None,
        policy: np.ndarray | None = None,
        numbers: np.ndarray | None = None,
    ) -> Any:
        """A picture with these floor colours, and as much of the rest as is legible."""
        close_up = self.pitch >= _ARROWS_FROM and self.block == 1
        fine = 2 if close_up else 1  # Painted larger and reduced, to smooth slanting edges.
        pitch, pil = self.pitch * fine, pillow()
        colours = np.where(self.solid, self._ground, colours).astype(np.uint8)
        colours[tuple(self._goals.T // self.block)] = PAPER
        line = self.pitch >= _LINE_FROM and self.block == 1
        if route is not None and not line:
            colours[self._trodden(route, colours.shape)] = ROUTE
        pixels = colours.repeat(pitch, 1).repeat(pitch, 0)
        if self.layout.fences is not None and self.block == 1:
            _fence(pixels, self.layout.fences, pitch)
        image = paletted(np.pad(pixels, self._frame * fine, constant_values=STONE))
        pen = pil.ImageDraw.Draw(image)
        if route is not None and line:
            self._line(pen, route, pitch, 0.12 if self.pitch >= _NUMBERS_FROM else 0.4)
        self._markers(pen, pitch)
        if close_up and policy is not None:
            self._arrows(pen, pitch, policy, colours, numbers, route)
        return image.convert("RGB").reduce(fine) if close_up else image

    def _trodden(self, route: np.ndarray, shape: tuple) -> np.ndarray:
        """The patches of a route, thickened if it would be a hair."""
        mask = np.zeros(shape, bool)
        mask[route[:, 0] // self.block, route[:, 1] // self.block] = True
        if np.count_nonzero(mask) < 0.02 * mask.size:
            for _ in range(3 - self.pitch):
                mask[1:] |= mask[:-1].copy()
                mask[:, 1:] |= mask[:, :-1].copy()
        return mask

    def _centres(self, cells: np.ndarray, pitch: int) -> np.ndarray:
        """The pixels, as (x, y), at the middle of these cells."""
        first = self._frame * pitch // self.pitch + (pitch - 1) // 2
        return cells[:, ::-1] // self.block * pitch + first

    def _line(self, pen: Any, route: np.ndarray, pitch: int, share: float) -> None:
        moves = np.diff(route, axis=0)
        bends = np.concatenate([[True], (moves[1:] != moves[:-1]).any(axis=1), [True]])
        corners = self._centres(route[bends[: len(route)]], pitch)
        half = max(2, int(share * pitch / 2))
        for x, y, to_x, to_y in set(map(tuple, np.hstack([corners[:-1], corners[1:]]).tolist())):
            if x == to_x or y == to_y:
                (x, to_x), (y, to_y) = sorted((x, to_x)), sorted((y, to_y))
                pen.rectangle((x - half, y - half, to_x + half, to_y + half), ROUTE)
            else:
                pen.line((x, y, to_x, to_y), ROUTE, 2 * half + 1)

    def _markers(self, pen: Any, pitch: int) -> None:
        radius = max(7, 0.3 * pitch)
        if len(self._goals) <= _MOST_MARKERS:
            for x, y in self._centres(self._goals, pitch).tolist():
                marker(pen, x, y, radius, GOAL)
        if self.layout.start is not None:
            x, y = self._centres(np.array([self.layout.start]), pitch)[0].tolist()
            marker(pen, x, y, radius * (0.7 if self.pitch >= _NUMBERS_FROM else 1.1), FLOOR)

    def _arrows(
        self,
        pen: Any,
        pitch: int,
        policy: np.ndarray,
        colours: np.ndarray,
        numbers: np.ndarray | None,
        route: np.ndarray | None,
    ) -> None:
        labelled = self.pitch >= _NUMBERS_FROM
        outline = np.array(
            [1, 0.1 + 0.7j, 0.1 + 0.2j, -1 + 0.2j, -1 - 0.2j, 0.1 - 0.2j, 0.1 - 0.7j]
        )
        turns = STEPS[:, 1] + 1j * STEPS[:, 0]
        shapes = np.outer(turns / abs(turns), outline) * pitch * (0.15 if labelled else 0.28)
        dark = (colours < 0.55 * LEVELS) | (colours == CUT_OFF)
        inks = np.where(dark, PAPER, INK)
        arrow_inks = inks.copy()
        if route is not None:
            arrow_inks[tuple(route.T)] = INK if labelled else PAPER
            arrow_inks[tuple(route[0])] = INK
        cells = np.argwhere(self.floor & (policy >= 0) & (colours != CUT_OFF))
        for (row, col), (x, y) in zip(cells, self._centres(cells, pitch).tolist(), strict=True):
            points = shapes[policy[row, col]] + complex(x, y)
            pen.polygon(points.view(float).tolist(), int(arrow_inks[row, col]))
            if labelled and numbers is not None:
                place, text = (x - 0.45 * pitch, y - 0.46 * pitch), f"{numbers[row, col]:.3g}"
                pen.text(place, text, int(inks[row, col]), font(pitch // 7))


def marker(pen: Any, x: float, y: float, radius: float, kind: int) -> None:
    """The start (FLOOR) is a ring, a goal a disc, and HAZARD or CUT_OFF a square."""
    box = x - radius, y - radius, x + radius, y + radius
    if kind in (HAZARD, CUT_OFF):
        pen.rectangle(box, kind)
    else:
        fill, edge = (ROUTE, PAPER) if kind == GOAL else (PAPER, ROUTE)
        pen.ellipse(box, fill, edge, max(2, round(radius / 4)))


def _fence(pixels: np.ndarray, fences: np.ndarray, pitch: int) -> None:
    below, right = fences & FENCE_BELOW != 0, fences & FENCE_RIGHT != 0
    for depth in range(1, 2 + pitch // 12):
        pixels[pitch - depth :: pitch][below.repeat(pitch, 1)] = STONE
        pixels[:, pitch - depth :: pitch][right.repeat(pitch, 0)] = STONE


def bare(canvas: Canvas) -> np.ndarray:
    """Floor colours for an unsolved maze: darker for dear ground, and for walls too thin to see."""
    shades, layout = (SHADES - 1) * (1 - canvas.open_share), canvas.layout
    if np.count_nonzero(layout.legend["kind"] == FLOOR) > 1:
        memory.require(8 * layout.tiles.size, "drawing the terrain")
        costs = canvas.patches(layout.costs)
        extra = np.nan_to_num(costs - np.nanmin(costs, initial=np.inf))
        shades = np.maximum(shades, np.where(extra > 0, 3 + 6 * extra / (extra.max() or 1), 0))
    return np.where(shades >= 2, PAPER + shades, BLANK).astype(np.uint8)


def thumbnail(layout: Layout) -> bytes | None:
    """A PNG for a notebook, or None without Pillow."""
    try:
        pillow()
    except ImportError:
        return None
    canvas = Canvas(layout, min(512, 48 * max(layout.shape)))
    canvas.paint(bare(canvas)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()
