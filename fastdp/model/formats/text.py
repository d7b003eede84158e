"""What the text formats share: lines of words, read a batch at a time into columns of numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.files import PathLike
from fastdp.model.rows import MAX_STATES

_BATCH = 2**13  # Characters. Many more at once would wake the garbage collector.
_BYTES_A_CHARACTER = 12  # The text, its columns, and their sorted copies.
_BYTES_A_STATE = 64


class Batch(NamedTuple):
    """Some lines that are neither empty nor comments."""

    lines: np.ndarray
    rows: list[list[str]]

    def columns(self, form: str) -> list[tuple[str, ...]]:
        """The words of lines that look like `form`. Its last word, if in brackets, is optional."""
        most = len(form.split())
        widths = range(most - form.endswith("]"), most + 1)
        if not set(map(len, self.rows)) <= set(widths):
            place = next(n for n, row in enumerate(self.rows) if len(row) not in widths)
            shown = " ".join(self.rows[place])[:60]
            raise ModelError(f"line {self.lines[place]} should be '{form}', not {shown!r}")
        found = list(zip_longest(*self.rows, fillvalue=""))
        return [*found, ("",) * len(self.rows)][:most]


def read(path: PathLike) -> str:
    memory.require(_BYTES_A_CHARACTER * Path(path).stat().st_size, f"reading {Path(path).name}")
    return Path(path).read_text("utf-8-sig")


def batches(text: str, line: int = 1, comment: str = "#") -> Iterator[Batch]:
    """The words of `text`, which starts at this line of its file."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _BATCH) + 1 or len(text)
        lines = (part := text[start:stop]).removesuffix("\n").split("\n")
        if comment in part:
            lines = [words.partition(comment)[0] for words in lines]
        rows = list(map(str.split, lines))
        numbers, line, start = np.arange(line, line + len(rows)), line + len(rows), stop
        if not all(rows):
            numbers, rows = numbers[list(map(bool, rows))], list(filter(None, rows))
        if rows:
            yield Batch(numbers, rows)


def lines_of(found: Iterable[Batch]) -> Iterator[tuple[int, list[str]]]:
    for batch in found:
        yield from zip(batch.lines.tolist(), batch.rows, strict=True)


def number(word: str, title: str, line: int) -> float:
    """A finite decimal or fraction."""
    with suppress(ValueError, ArithmeticError):
        above, slash, below = word.replace("−", "-").partition("/")
        if abs(value := int(above) / int(below) if slash else float(above)) < np.inf:
            return value
    if word.startswith("["):
        raise ModelError(f"line {line}: this is an interval model, which fastdp does not solve")
    raise ModelError(f"line {line}: the {title} {word[:40]!r} is not a finite number")


def index(word: str, title: str, line: int, limit: int = MAX_STATES) -> int:
    if not (word.isdecimal() and len(word) < 19 and int(word) < limit):
        raise ModelError(
            f"line {line}: the {title} {word[:40]!r} is not a whole number from 0 to {limit - 1}"
        )
    return int(word)


def numbers(words: Sequence[str], title: str, lines: np.ndarray) -> np.ndarray:
    with suppress(ValueError):
        if np.isfinite(values := np.fromiter(map(float, words), np.float64, len(words))).all():
            return values
    return _one_by_one(lambda word, line: number(word, title, line), words, lines)


def indices(words: Sequence[str], title: str, lines: np.ndarray, limit: int) -> np.ndarray:
    with suppress(ValueError, OverflowError):
        values = np.fromiter(map(int, words), np.int64, len(words))
        if ((values >= 0) & (values < limit)).all():
            return values
    return _one_by_one(lambda word, line: index(word, title, line, limit), words, lines)


def _one_by_one(read: Callable, words: Sequence[str], lines: np.ndarray) -> np.ndarray:
    return np.array(list(map(read, words, lines.tolist(), strict=True)))


def joined(parts: Iterable[tuple], types: str) -> list[np.ndarray]:
    """Whole columns from each batch's. `types` has NumPy's letter for each, in case of none."""
    return list(map(np.concatenate, zip(*parts, [np.empty(0, t) for t in types], strict=True)))


def require_states(count: int) -> None:
    """Refuse a number of states that a few characters can claim, and no memory could hold."""
    if count < 1:
        raise ModelError("it has no states")
    memory.require(_BYTES_A_STATE * count, f"a model of {count:,} states")


def check_count(things: str, claimed: int, found: int) -> None:
    if claimed != found:
        raise ModelError(f"it claims {claimed:,} {things}, but lists {found:,}")
