"""The `fastdp` command. A subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import fastdp
from fastdp.cli import (
    animate,
    compare,
    convert,
    draw,
    generate,
    grid,
    ranks,
    rollout,
    scaling,
    scenarios,
    solve,
    terminal,
    trace,
)

COMMANDS = {
    "solve": solve,
    "generate": generate,
    "convert": convert,
    "scenarios": scenarios,
    "draw": draw,
    "animate": animate,
    "trace": trace,
    "rollout": rollout,
    "compare": compare,
    "grid": grid,
    "scaling": scaling,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        terminal.say(f"error: {message} (see '{self.prog} --help')")
        raise SystemExit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastdp", description=fastdp.__doc__)
    parser.add_argument("--version", action="version", version=f"fastdp {fastdp.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary, description=module.__doc__))
    return parser


@contextmanager
def _interruptible() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in one of LLVM's callbacks, so leave from there."""
    usual = sys.unraisablehook

    def hook(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            terminal.say("interrupted")
            os._exit(130)
        usual(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    with ranks.one_voice(sys.argv[1:] if argv is None else argv):
        return _run(_parser().parse_args(argv))


def _run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding="utf-8", errors="replace"
        )  # Arrows fit no legacy code page.
    try:
        with terminal.announcing_compilation(), _interruptible(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.say(f"warning: {message}")
            COMMANDS[args.command].run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        terminal.say("interrupted")
        return 130
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        terminal.say(f"error: {describe(error)}")
        return 1
    finally:
        terminal.progress("")
    return 0


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return str(error) or "out of memory"
    if isinstance(error, ValueError | ImportError | terminal.Failure):
        return str(error)
    return f"{type(error).__name__}: {error} ('python -X dev -m fastdp' shows where)"
