"""The CSV file of a grid's runs, which may have been cut off or saved by a spreadsheet."""

import csv
import io
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from fastdp.files import PathLike, naming
from fastdp.lab.methods import OVER_BUDGET, canonical
from fastdp.maze import GENERATORS
from fastdp.solvers.result import Status

SETTINGS = "size", "generator", "slip", "gamma", "method", "seed", "tol"
_FIGURES = "budget", "free_cells", "rounds", "sweeps", "seconds", "error_bound", "start_value"
_MACHINE = "versions", "system", "cpu", "cores", "memory_gib"
# The status is last, and none begins another, so a line that has one is whole.
COLUMNS = *SETTINGS, *_FIGURES, *_MACHINE, "status"
_STATUSES = {*map(str, Status), OVER_BUDGET}
_WHOLE = "size", "seed", "free_cells", "rounds", "cores"
_TEXT = "versions", "system", "cpu", "status"
_HEADER_WITHIN = 20  # Lines.

Run = dict[str, Any]


def key(run: Mapping[str, Any]) -> tuple:
    """What makes two runs the same, to the digits that a spreadsheet keeps."""
    shares = round(run["slip"], 9), round(run["gamma"], 9)
    return run["size"], run["generator"], *shares, run["method"], run["seed"], f"{run['tol']:.2e}"


def known_generator(name: str) -> str:
    if name not in GENERATORS:
        raise ValueError(f"unknown generator {name!r}; use {', '.join(GENERATORS)}")
    return str(name)


_NAMES = {"generator": known_generator, "method": canonical}


def read_runs(path: PathLike) -> list[Run]:
    """The finished runs in a grid's CSV file, each as a dict by column."""
    with open(path, "rb") as file:
        return list(Table(file, path).runs.values())


@contextmanager
def appending(path: PathLike) -> Iterator[Table]:
    """Open or create the file, for this process alone."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{path} is not a regular file, so a grid could not resume from it")
    with open(path, "a+b", buffering=0) as file:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError, PermissionError:
                raise ValueError(f"another grid is writing to {path}") from None
        file.seek(0)
        yield Table(file, path)


class Table:
    """The runs in a file, and how to add one in that file's own columns and notation."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file, self._path, data = file, path, file.read()
        self._size, data = len(data), data.rstrip(b"\0")  # A power cut can leave zeros.
        self.runs: dict[tuple, Run] = {}
        self._separator, self._titles, self._point = ",", list(COLUMNS), "."
        self._ending = "\r\n" if b"\r\n" in data else "\r" if b"\r" in data else "\n"
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
        # Before the next run is added, the file is cut to `_keep` bytes and gets `_lead`.
        self._keep, self._lead = len(data), ""
        if (header := ",".join(COLUMNS)).startswith(text.strip()):
            self._keep, self._lead = 0, header + self._ending
            return
        lines = io.StringIO(text, newline="").readlines()
        try:
            torn = self._read(lines)
        except csv.Error as error:
            raise ValueError(f"{path}: {error}") from None
        if not text.endswith(("\n", "\r")):
            if torn:
                self._keep -= len(lines[-1].encode())
            else:
                self._lead = self._ending

    def _read_header(self, lines: list[str]) -> int:
        """Find the separator and the columns. Returns the header's line number."""
        for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
            for separator in ",;\t|":
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                titles = ["_".join(cell.lower().split()) for cell in cells]
                if len(set(titles) & set(COLUMNS)) > len(SETTINGS):
                    for name in (*SETTINGS, "budget", "seconds", "status"):
                        if titles.count(name) != 1:
                            raise ValueError(f"{self._path} must have one column named {name}")
                    self._separator, self._titles = separator, titles
                    return number
        raise ValueError(
            f"{self._path} is not a table of runs: no header names {', '.join(SETTINGS)}"
        )

    def _read(self, lines: list[str]) -> bool:
        """Fill `runs`. Returns whether the last line is the beginning of one."""
        above, torn = self._read_header(lines), False
        reader = csv.reader(
            lines[above:], delimiter=self._separator, skipinitialspace=True, strict=True
        )
        for cells in reader:
            row = dict(zip(self._titles, map(str.strip, cells), strict=False))
            status = " ".join(row.get("status", "").lower().split())
            where = f"{self._path}, line {above + reader.line_num}"
            torn = False
            if status in _STATUSES:
                run = {name: self._value(name, row.get(name, ""), where) for name in COLUMNS}
                run["status"] = status
                if run["seconds"] is None and status != OVER_BUDGET:
                    raise ValueError(f"{where}: seconds is empty")
                earlier = self.runs.get(key(run))
                if earlier is None or _worth(run) > _worth(earlier):
                    self.runs[key(run)] = run
            elif row.get("size", "").isdecimal():  # Any other line is somebody's note.
                torn = any(known.startswith(status) for known in _STATUSES)
                if not torn:
                    raise ValueError(f"{where}: {row['status']!r} is not a status")
        return torn

    def _value(self, name: str, text: str, where: str) -> Any:
        if name in _TEXT:
            return text
        if name in _NAMES:
            try:
                return _NAMES[name](text.lower())
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
        needed = name in (*SETTINGS, "budget")
        if "," in text and name not in _WHOLE:
            self._point = ","
        try:
            number = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            number = math.nan
        if name in _WHOLE:  # 1,001 and 1.000 could each be two numbers.
            if number.is_integer() and text.replace(",", ".")[-4:-3] != ".":
                return int(number)
        elif not math.isnan(number):
            return number
        if needed:
            raise ValueError(f"{where}: {name} is {text!r}; write it as a plain number")
        return None

    def add(self, run: Run) -> None:
        """Append a run. It is on disk when this returns."""
        if self.runs.get(key(run)) is run:
            return
        line = io.StringIO()
        writer = csv.writer(line, delimiter=self._separator, lineterminator=self._ending)
        writer.writerow(self._cell(run.get(title)) for title in self._titles)
        data, file = (self._lead + line.getvalue()).encode(), self._file
        now = os.stat(self._path)
        if now.st_size != self._size or not os.path.samestat(now, os.fstat(file.fileno())):
            raise ValueError(f"{self._path} changed while the grid ran; run it again to resume")
        if self._keep < self._size:
            file.truncate(self._keep)
        self._size = self._keep = self._keep + len(data)
        self.runs[key(run)], self._lead = run, ""
        with naming(self._path):
            while data:  # A disk that fills up takes a part, and fails only on the rest.
                data = data[file.write(data) :]
            os.fsync(file.fileno())

    def _cell(self, value: Any) -> Any:
        if isinstance(value, float):  # A spreadsheet would take -inf for a formula.
            return "" if value == -math.inf else repr(value).replace(".", self._point)
        return value


def _worth(run: Run) -> float:
    """Of two tries at one run, the one that finished counts, or else the one with more time."""
    return run["budget"] if run["status"] == OVER_BUDGET else math.inf
