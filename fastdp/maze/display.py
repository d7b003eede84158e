"""Policies and values as lines of text."""

import numpy as np

from fastdp.maze.layout import FENCE_BELOW, FENCE_RIGHT, FLOOR, Layout
from fastdp.maze.moves import ARROWS

_KINDS = np.array(list("#.GP"))


def arrows(layout: Layout, policy: np.ndarray, marked: np.ndarray | None = None) -> str:
    """An arrow for each floor cell, or a dot where the policy has no action."""
    labels = np.array([*ARROWS, "."])[policy]
    if marked is None:
        return _table(layout, labels)
    return _table(layout, np.strings.add(labels, np.where(marked, "*", " ")), " ")


def values(layout: Layout, numbers: np.ndarray) -> str:
    """The value of each floor cell, to as few places as show them all."""
    finite = numbers[np.isfinite(numbers)]
    most = 3 if abs(finite).max(initial=0) < 10 else 2
    places = next((n for n in range(most) if (abs(finite.round(n) - finite) < 1e-5).all()), most)
    return _table(layout, np.strings.mod(f"%.{places}f", numbers))


def _table(layout: Layout, labels: np.ndarray, padding: str = "") -> str:
    kinds = layout.kinds
    others = np.strings.add(_KINDS, padding)[kinds]
    cells = np.where(kinds == FLOOR, labels.reshape(layout.shape), others)
    cells = np.strings.rjust(cells, np.strings.str_len(cells).max())
    if layout.fences is not None:
        return fenced(np.strings.add(np.strings.add(" ", cells), " "), layout.fences)
    return "\n".join(" ".join(row).rstrip() for row in cells.tolist())


def fenced(cells: np.ndarray, fences: np.ndarray) -> str:
    """Strings of one width, drawn with the thin walls between them."""
    width = len(cells[0, 0])
    right, below = fences & FENCE_RIGHT != 0, fences & FENCE_BELOW != 0
    right[:, -1] = below[-1] = True
    middles = np.strings.add(cells, np.where(right, "|", " "))
    floors = np.where(below, "-" * width + "+", " " * width + "+")
    lines = ["+" + "".join(floors[-1])]
    for middle, floor in zip(middles.tolist(), floors.tolist(), strict=True):
        lines += ["|" + "".join(middle), "+" + "".join(floor)]
    return "\n".join(lines)
