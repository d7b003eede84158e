"""What commands print: messages and progress on stderr, and results on stdout."""

import json
import math
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from numba.core import event

_shown = 0  # The width of the progress line that is on the screen.


class Failure(Exception):
    """A command cannot go on, or did not do all that it was asked."""


def progress(text: str) -> None:
    """On a terminal, show `text` in place of the last such line."""
    global _shown
    if (text or _shown) and sys.stderr.isatty():
        text = text[: shutil.get_terminal_size().columns - 1]
        print(f"\r{text.ljust(_shown)}\r{text}", end="", file=sys.stderr, flush=True)
        _shown = len(text)


def say(message: str) -> None:
    """One line on stderr."""
    progress("")
    print("fastdp:", *message.splitlines(), file=sys.stderr, flush=True)


def show(text: str) -> None:
    progress("")
    print(text)


def show_fields(fields: Mapping[str, str]) -> None:
    width = max(map(len, fields))
    show("\n".join(f"{name:<{width}}  {text}" for name, text in fields.items()))


def show_json(fields: Mapping[str, Any]) -> None:
    """One JSON object, with null for each number that is not finite."""
    show(json.dumps(_finite(fields), allow_nan=False))


def _finite(item: Any) -> Any:
    if isinstance(item, Mapping):
        return {name: _finite(value) for name, value in item.items()}
    if isinstance(item, list):
        return [_finite(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            say("compiling for first use; this takes a few seconds, and later runs skip it")

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say so, once, if a kernel is not in the disk cache."""
    with event.install_listener("numba:compile", _CompileNotice()):
        yield
