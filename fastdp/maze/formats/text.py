"""Plain text: a character a cell, with settings and a legend. Also FrozenLake's letters."""

import re
import string
from dataclasses import replace
from fractions import Fraction

import numpy as np

from fastdp.errors import ModelError
from fastdp.maze.formats import micromouse
from fastdp.maze.formats.lines import (
    Line,
    characters,
    only_start,
    require_width,
    translated,
    trimmed,
)
from fastdp.maze.layout import FLOOR, GOAL, PIT, STANDARD, TILE, WALL, Layout, look_up
from fastdp.maze.rules import Rules

_SYMBOLS = {"#": WALL, "█": WALL} | dict.fromkeys(". 1Ss", FLOOR)
_SYMBOLS |= dict.fromkeys("GgEe", GOAL) | dict.fromkeys("Pp", PIT)
_HINT = "use # for a wall, . or a space for floor, S, G, P for a pit, or a cost from 1 to 9"
_SPARE = [*"abcdijkmnqrtuvwxyzABCDIJKLMNQRTUVWXYZ", *map(chr, range(0x100, 0x250))]
_WORDS = {"wall": WALL, "cost": FLOOR, "goal": GOAL, "pit": PIT}
_SETTING = re.compile(r"\s*(\S|[A-Za-z][\w-]+(?: \w+)?)\s*[=:]\s*(.*)")

_LAKE = dict.fromkeys("SsFf", FLOOR) | dict.fromkeys("Gg", GOAL) | dict.fromkeys("Hh", PIT)
_LAKE_RULES = Rules(slip=2 / 3, step_reward=0, goal_reward=1, pit_reward=0)

Tile = tuple[int, float]


def split_settings(lines: list[Line]) -> tuple[list[Line], dict[str, float], dict[str, Tile]]:
    """The lines of the grid, the rules set around it, and the tiles that it defines."""
    grid, rules, defined = [], {}, {}
    for line in lines:
        if line.text.lstrip().startswith(("//", "sep=")):  # The latter is a spreadsheet's.
            continue
        if not (setting := ("=" in line.text or ":" in line.text) and _SETTING.match(line.text)):
            grid.append(line)
            continue
        name, value = setting[1], setting[2].partition("//")[0].strip()
        name = name if len(name) == 1 else re.sub("[- ]", "_", name.lower())
        try:
            if name in rules or name in defined:
                raise ModelError(f"{name} is set twice")
            if len(name) == 1:
                defined[name] = _tile(value)
            else:
                rules[name] = parse_number(value)
                Rules().updated(**{name: rules[name]})
        except ModelError as error:
            raise ModelError(f"line {line.number}: {error}") from None
    return trimmed(grid), rules, defined


def parse_number(text: str) -> float:
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        raise ModelError(f"{text[:40]!r} is not a number such as -0.04 or 2/3") from None


def _tile(text: str) -> Tile:
    word, _, amount = text.lower().partition(" ")
    if word not in _WORDS:
        raise ModelError("a character can be 'wall', 'cost N', 'goal [N]' or 'pit [N]'")
    return _WORDS[word], parse_number(amount) if amount or word == "cost" else np.nan


def read(lines: list[Line], rules: dict, defined: dict[str, Tile]) -> Layout:
    margin = min(len(text) - len(text.lstrip()) for _, text in lines if text)
    if _spaced_out(lines, margin):
        closed_up = [Line(number, text[margin::2]) for number, text in lines]
        layout = _layout(closed_up, 0, rules, defined)
        return replace(layout, note="every second column is blank, and is read as spacing")
    return _layout(lines, margin, rules, defined)


def _spaced_out(lines: list[Line], margin: int) -> bool:
    """Whether a space stands between each two cells. Read as floor, it would breach every wall."""
    if len(lines) < 2 or any(text[margin + 1 :: 2].strip() for _, text in lines):
        return False
    return any(re.search(r"\S \S \S", text) for _, text in lines)


def _layout(lines: list[Line], margin: int, rules: dict, defined: dict[str, Tile]) -> Layout:
    lake = not defined and all(re.fullmatch("[SFHGsfhg ]*", text) for _, text in lines)
    lake = lake and any(re.search("[FHfh]", text) for _, text in lines)
    # Where spaces are not floor, a short line has not merely lost its trailing ones.
    dotted = any("." in text for _, text in lines)
    if lake or (dotted and not any(" " in text[margin:] for _, text in lines)):
        require_width(lines, len(lines[0].text))
    codes = characters(lines, margin)
    start = only_start((codes == ord("S")) | (codes == ord("s")))
    if lake:
        tiles = translated(codes, _LAKE, lines, "FrozenLake has S, F, H and G", margin)
        return Layout(tiles, STANDARD, start, _LAKE_RULES.updated(**rules))

    digits = [d for d in string.digits[2:] if any(d in text for _, text in lines)]
    defined = {digit: (FLOOR, float(digit)) for digit in digits} | defined
    symbols, added = dict(_SYMBOLS), list[Tile]()
    for symbol, (kind, amount) in defined.items():
        if kind == WALL or (kind != FLOOR and np.isnan(amount)):
            symbols[symbol] = kind
        else:
            symbols[symbol] = len(STANDARD) + len(added)
            added.append((kind, amount))
    legend = np.concatenate([STANDARD, np.array(added, TILE)])
    return Layout(translated(codes, symbols, lines, _HINT, margin), legend, start, Rules(**rules))


def write(layout: Layout) -> bytes:
    usual = vars(Rules())
    changed = {name: value for name, value in vars(layout.rules).items() if value != usual[name]}
    header = [f"{name} = {value!r}" for name, value in changed.items()]
    symbols, spare = list("#.GP"), iter(_SPARE)
    words = {kind: word for word, kind in _WORDS.items()}
    if len(layout.legend) > len(_SPARE):
        raise ModelError("text cannot hold so many different costs and rewards; save as .npz")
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
        return (head + micromouse.drawn(codes, layout.fences)).encode()
    body = np.pad(codes, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
    return head.encode() + (body if narrow else body.decode("utf-32-le").encode())
