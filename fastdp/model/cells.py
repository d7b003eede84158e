"""The cells of a CSV file as names, numbers and flags. What is ambiguous is refused."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, repeat

import numpy as np

from fastdp.errors import ModelError

_INTEGER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ’])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_OTHER_MARK = {".": ",", ",": "."}
_FLAGS = dict.fromkeys(("", "0", "0.0", "false", "f", "no", "n"), False)
_FLAGS |= dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True)


class Labels:
    """Gives numbers to the states, or to the actions, of one file."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = defaultdict(count().__next__)
        self.places = np.empty(0, np.int64)  # Once `numbered`: each code's place, or -1.

    def codes(self, cells: Sequence[str]) -> np.ndarray:
        """A provisional number for each cell."""
        return np.fromiter(map(self._codes.__getitem__, cells), np.int64, len(cells))

    def numbered(
        self, *columns: tuple[str, np.ndarray, np.ndarray]
    ) -> tuple[Sequence, list[np.ndarray]]:
        """The names in order, and each column of (title, codes, lines) as places among them.

        Whole numbers come in rising order, as a range if they are 0, 1, 2 and so on. Other names
        come as they first appear, a column at a time.
        """
        texts = [unicodedata.normalize("NFC", text.strip()) for text in self._codes]
        empty = np.array([not text for text in texts])
        for title, codes, lines in columns:
            if (missing := empty[codes]).any():
                raise ModelError(f"line {lines[missing.argmax()]}: the {title} is missing")
        every = np.concatenate([codes for _, codes, _ in columns])
        first = np.full(len(texts), len(every))
        np.minimum.at(first, every, np.arange(len(every)))
        used = first.argsort()[: np.count_nonzero(first < len(every))].tolist()
        labels: list = texts
        names: Sequence = list(dict.fromkeys(map(texts.__getitem__, used)))
        if all(map(_INTEGER.fullmatch, names)):
            labels = [found and int(found[1]) for found in map(_INTEGER.fullmatch, texts)]
            names = sorted(set(map(labels.__getitem__, used)))
        places = dict(zip(names, count()))
        self.places = final = np.fromiter(map(places.get, labels, repeat(-1)), np.int64)
        if (names[0], names[-1]) == (0, len(names) - 1):
            names = range(len(names))
        return names, [final[codes] for _, codes, _ in columns]


class Numbers:
    """Reads the numbers of one file. Those like 1,000 wait until others show the decimal mark."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._marks: dict[str, str] = {}  # Each decimal mark that was shown, and where.
        self._waiting: list[tuple[str, int, str]] = []

    def read(self, title: str, cells: Sequence[str], lines: np.ndarray) -> np.ndarray:
        if (plain := self._plain(cells)) is not None:
            return plain
        values = np.empty(len(cells))
        for place, (cell, line) in enumerate(zip(cells, lines.tolist(), strict=True)):
            try:
                values[place], mark = _number(cell)
            except ValueError, ZeroDivisionError:
                cause = f"{cell[:40]!r} is not a number" if cell.strip() else "is missing"
                raise ModelError(f"line {line}: the {title} {cause}") from None
            if mark == "?":
                self._waiting.append((title, line, cell))
            elif mark and mark not in self._marks:
                self._marks[mark] = f"line {line} has {cell.strip()}"
        return values

    def _plain(self, cells: Sequence[str]) -> np.ndarray | None:
        """The quick way, for cells that hold only digits and a decimal mark that is known."""
        text = "".join(cells)
        if "." in text and "." not in self._marks:
            return None
        if "," in text and "," in self._marks:
            cells = [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
        return None

    def settle(self, columns: Mapping[str, np.ndarray], lines: np.ndarray) -> None:
        """Fill in the numbers that waited."""
        if len(self._marks) > 1:
            raise ModelError(f"{', but '.join(self._marks.values())}; use one decimal mark")
        for title, line, cell in self._waiting:
            mark = next(iter(self._marks), "." if self._separator != ";" and "." in cell else "")
            if not mark:
                raise ModelError(
                    f"line {line}: the {title} {cell.strip()} could have a decimal mark or a "
                    "thousands mark; write it without the mark, or with another decimal place"
                )
            columns[title][lines.searchsorted(line)] = _number(cell.replace(_OTHER_MARK[mark], ""))[
                0
            ]


def _number(cell: str) -> tuple[float, str]:
    """A cell's value, and the decimal mark that it shows: none, ".", "," or "?" if in doubt."""
    text = " ".join(cell.replace("−", "-").split())
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    scale = 1.0
    if text.endswith("%"):
        text, scale = text[:-1].strip(), 100
    elif "/" in text:
        above, below = text.split("/")
        return float(above) / float(below), ""
    mark = "," if "," in text else "." if "." in text else ""
    if grouped := _GROUPED.fullmatch(text):
        if mark and not grouped[2] and text.count(mark) == 1:
            mark = "?"
        else:
            text, mark = text.replace(grouped[1], ""), grouped[2] or _OTHER_MARK.get(grouped[1], "")
    return float(text.replace(",", ".")) / scale, mark


def value_of(cell: str, flags: bool = False) -> float | None:
    """The number in a cell, if it holds one. With `flags`, true is 1 and false is 0."""
    if flags and (meaning := _FLAGS.get(cell.strip().lower())) is not None:
        return float(meaning)
    with suppress(ValueError, ZeroDivisionError):
        return _number(cell)[0]
    return None


def flags(title: str, cells: Sequence[str] | None, lines: np.ndarray) -> np.ndarray:
    """A column of true and false, which is all false if it is absent."""
    if cells is None:
        return np.zeros(len(lines), bool)
    meanings = {cell: _FLAGS.get(cell.strip().lower()) for cell in dict.fromkeys(cells)}
    for cell, meaning in meanings.items():
        if meaning is None:
            line = lines[cells.index(cell)]
            raise ModelError(f"line {line}: {title} is {cell[:40]!r}, not true or false")
    return np.fromiter(map(meanings.__getitem__, cells), bool, len(cells))
