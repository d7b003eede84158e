"""Mazes as text: settings and a legend, then a grid in any of the ways that people type one."""

import re
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats import cells, gaps, literals, movingai, pyamaze, surround, thin
from fastdp.maze.formats.given import Given
from fastdp.maze.formats.grid import Grid
from fastdp.maze.formats.lines import Line, indent, listed, numbered, trimmed
from fastdp.maze.formats.symbols import Key
from fastdp.maze.grids import look_up
from fastdp.maze.layout import FLOOR, GOAL, PIT, STANDARD, TILE, WALL, Cell, Layout
from fastdp.maze.rules import Rules
from fastdp.maze.terrain import without_terrain

_SPARE = [*"abcdijkmnqrtuvwxyzABCDIJKLMNQRTUVWXYZ", *map(chr, range(0x100, 0x250))]
_WORDS = {"wall": WALL, "cost": FLOOR, "goal": GOAL, "pit": PIT}
_OTHER_WORDS = dict.fromkeys(("start", "floor", "path", "open", "empty", "free"), "cost 1")
_OTHER_WORDS |= dict.fromkeys(("exit", "end", "finish"), "goal")
_SETTING = re.compile(
    rf"\s*(?!(?i:{surround.SIZE_WORDS}|dtype)\b)"
    r"(\S(?=\s*[=:]\s*[A-Za-z]{3})|[A-Za-z][\w-]+(?: \w+)?)\s*[=:]\s*+"
    r"(?![\w.]*\(?[\[{])(.*\w.*)"  # What opens a bracket is the grid, as a program holds it.
)

_LAKE = {"F": (FLOOR, 1.0), "H": (PIT, np.nan)}
_LAKE_RULES = {"slip": 2 / 3, "step_reward": 0, "goal_reward": 1, "pit_reward": 0}

Tile = tuple[int, float]


def lines_of(text: str | Iterable[Any]) -> list[Line]:
    """The lines of a string, or of a list of rows, each a string or a list of cells."""

    def spelt(part: Any) -> str:
        if isinstance(part, str | bytes):
            return part if isinstance(part, str) else part.decode()
        return listed(map(spelt, part)) if isinstance(part, Iterable) else str(part)

    if not isinstance(text, str | bytes):
        text = "\n".join(spelt(row).rstrip("\r\n") for row in text)
    first, *rest = lines = numbered(spelt(text))
    # In a program, a row that follows the opening quotes lacks the indent of the others.
    margin = indent(rest) if len(rest) > 1 and first.number == 1 and not indent([first]) else 0
    if margin >= 4 and all(len(text) == margin + len(first.text) for _, text in rest):
        return [Line(1, " " * margin + first.text), *rest]
    return lines


def read(lines: list[Line], given: Given) -> Layout:
    for other in (movingai, pyamaze):
        if other.recognises(lines):
            return given.applied_to(other.read(lines))
    lines, rules, defined, starts = _split_settings(lines)
    lines, numbers = surround.split(literals.unwrapped(lines), defined)
    as_blocks = isinstance(given.wall, str) and set(given.wall) & thin.STROKES
    grid = None if as_blocks or defined.keys() & thin.STROKES else thin.cut(lines)
    grid = grid or cells.cut(lines, defined)
    if given.start is None and (starts := starts & grid.counts.keys()):
        given = replace(given, start=starts)
    rows, cols = grid.codes.shape
    # People count a maze's characters, its cells, or the rooms between its walls.
    shapes = [(rows, cols), (len(lines), cols * grid.pitch + (grid.fences is not None))]
    shapes += [(rows // 2, cols // 2), (rows - 2, cols - 2)] if min(rows, cols) > 4 else []
    unread = surround.check_size(numbers, shapes)
    grid = replace(grid, note=_joined(grid.note, unread)) if unread else grid
    return layout_of(grid, given, rules, defined, use_gaps=not unread)


def _split_settings(
    lines: list[Line],
) -> tuple[list[Line], dict[str, float], dict[str, Tile], set[str]]:
    """The lines of the grid, the rules set around it, its own tiles, and its marks of the start."""
    grid, rules, defined, starts = [], {}, {}, set()
    slashed = any(re.match(r"\s*/[^/]", text) for _, text in lines[:100])  # Walls, not comments.
    skipped = "sep=" if slashed else ("//", "sep=")  # A spreadsheet writes the latter.
    for line in lines:
        if line.text.lstrip().startswith(skipped):
            continue
        if not (setting := ("=" in line.text or ":" in line.text) and _SETTING.match(line.text)):
            grid.append(line)
            continue
        name, value = setting[1], setting[2].partition("//")[0].strip().rstrip(cells.SEPARATORS)
        name = name if len(name) == 1 else re.sub("[- ]", "_", name.lower())
        try:
            if name in rules or name in defined:
                raise ModelError(f"{name} is set twice")
            if len(name) == 1:
                defined[name] = _tile(_OTHER_WORDS.get(value.lower(), value))
                starts |= {name} if value.lower() == "start" else set()
            else:
                rules[name] = parse_number(value) if name in vars(Rules()) else 0
                Rules().updated(**{name: rules[name]})
        except ModelError as error:
            raise ModelError(f"line {line.number}: {error}") from None
    return trimmed(grid), rules, defined, starts


def parse_number(text: str) -> float:
    try:
        return float(Fraction(text) if "/" in text else text)
    except ValueError, ArithmeticError:
        raise ModelError(f"{text[:40]!r} is not a number such as -0.04 or 2/3") from None


def _tile(text: str) -> Tile:
    word, _, amount = text.lower().partition(" ")
    if word not in _WORDS:
        raise ModelError(
            "a character can be 'wall', 'floor', 'start', 'cost N', 'goal [N]' or 'pit [N]'"
        )
    return _WORDS[word], parse_number(amount) if amount or word == "cost" else np.nan


def layout_of(
    grid: Grid,
    given: Given,
    rules: dict[str, float] | None = None,
    defined: dict[str, Tile] | None = None,
    use_gaps: bool = True,
) -> Layout:
    """The maze that a grid of symbols shows, with the ends that are given."""
    rules, defined, used = rules or {}, defined or {}, grid.counts.keys()
    if not defined and given.wall is None and used <= set("SFHGsfhg") and used & set("FHfh"):
        rules = _LAKE_RULES | rules
        defined = {each: _LAKE[each.upper()] for each in "FHfh"}
    key = Key(grid, given, defined)
    amounts = {symbol: (FLOOR, cost) for symbol, cost in sorted(key.costs.items())}
    amounts |= {symbol: tile for symbol, tile in defined.items() if symbol not in key.kinds}
    tiles, added = dict(key.kinds), list[Tile]()
    for symbol, (kind, amount) in amounts.items():
        if kind == GOAL and given.goals is not None:
            tiles[symbol] = FLOOR
        elif kind == WALL or (amount == 1 if kind == FLOOR else np.isnan(amount)):
            tiles[symbol] = kind
        else:
            tiles[symbol] = len(STANDARD) + len(added)
            added.append((kind, amount))
    layout = Layout(
        key.with_doors(grid.tiles(tiles)),
        np.concatenate([STANDARD, np.array(added, TILE)]),
        _only_start(grid, key.starts),
        Rules().updated(**rules),
        grid.fences,
        _joined(grid.note, *key.notes),
    ).replace(**given.cells())
    # What `write` makes is read as it stands, even if it has no ends.
    if not use_gaps or given.goals is not None or used <= {*cells.WRITTEN, *defined}:
        return layout
    if layout.start is not None and GOAL in tiles.values():
        return layout
    if grid.fences is not None:
        return _with_gaps(layout, [[cell] for cell in grid.openings])
    return _with_gaps(layout, gaps.in_border(layout) if key.framed_by(key.walls) else [])


def _only_start(grid: Grid, symbols: set[str]) -> Cell | None:
    found = grid.cells(symbols)
    if sum(grid.counts[symbol] for symbol in symbols) > 1:
        raise ModelError(
            f"cells {next(found)} and {next(found)} are both marked as the start; "
            "give one with start=(row, col) (--start ROW,COL)"
        )
    return next(found) if symbols else None


def _with_gaps(layout: Layout, found: list[list[Cell]]) -> Layout:
    if not found or (ended := gaps.as_ends(layout, found)) is layout:
        return layout
    return replace(ended, note=_joined(layout.note, "a gap in the outer wall is read as an end"))


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def write(given: Layout) -> bytes:
    if (layout := without_terrain(given, len(_SPARE))) is None or len(layout.legend) > len(_SPARE):
        raise ModelError("text cannot hold so many different costs and rewards; save as .npz")
    usual = vars(Rules())
    changed = {name: value for name, value in vars(layout.rules).items() if value != usual[name]}
    header = [f"{name} = {value!r}" for name, value in changed.items()]
    symbols, spare = list("#.GP"), iter(_SPARE)
    words = {kind: word for word, kind in _WORDS.items()}
    for kind, amount in layout.legend[len(STANDARD) : int(layout.tiles.max()) + 1].tolist():
        if kind == FLOOR and amount in range(2, 10):
            symbols.append(str(int(amount)))
        else:
            symbols.append(next(spare))
            header.append(f"{symbols[-1]} = {words[kind]} {amount!r}")

    table = np.array([ord(symbol) for symbol in symbols], "<u4")
    narrow = table.max() < 128
    codes = look_up(table.astype("u1") if narrow else table, layout.tiles)
    if layout.start is not None:
        if (tile := layout.tiles[layout.start]) != FLOOR:
            kind, amount = layout.legend[tile].tolist()
            header.append(f"S = {words[kind]} {'' if np.isnan(amount) else amount}".rstrip())
        codes[layout.start] = ord("S")
    head = "".join(f"{line}\n" for line in [*header, ""]) if header else ""
    if layout.fences is not None:
        return (head + thin.drawn(codes, layout.fences)).encode()
    body = np.pad(codes, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
    return head.encode() + (body if narrow else body.decode("utf-32-le").encode())
