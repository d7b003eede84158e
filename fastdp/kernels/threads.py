"""Running a kernel over a range of states in pieces, on one thread or several.

Kernels are serial and release the GIL, and a plain thread pool runs them. Numba's own threading
layers abort on concurrent use or after a fork. Each piece is short, so Ctrl-C gets through, and
the pieces do not depend on the thread count, so neither does any result.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from threading import Thread, current_thread
from typing import Any

from fastdp import cgroups

_SMALLEST_PIECE = 100_000  # Entries: waking a thread costs as much as reading this many.
_LARGEST_PIECE = 20_000_000
_PIECES = 16


def default_threads() -> int:
    """The cores that this process may use, or as many as its container's quota keeps busy."""
    return math.ceil(min(os.process_cpu_count() or 1, _quota()))


@cache  # Reading it takes longer than a small solve.
def _quota() -> float:
    return min(cgroups.cpu_quotas(), default=math.inf)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fastdp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def pieces(count: int, work: int) -> list[tuple[int, int]]:
    """Cut `range(count)`, which holds `work` entries in all, into (start, stop) pairs."""
    parts = max(min(work // _SMALLEST_PIECE, _PIECES), work // _LARGEST_PIECE)
    parts = max(1, min(parts - parts % 2, count))  # An odd one would leave a thread idle.
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def over_range(
    kernel: Callable[..., Any], args: tuple, count: int, work: int, threads: int = 1
) -> list:
    """Call `kernel(*args, start, stop)` for each piece of `range(count)`; list the results."""
    if work < 2 * _SMALLEST_PIECE:
        return [kernel(*args, 0, count)]
    _stop_if_abandoned()
    jobs = [partial(kernel, *args, *span) for span in pieces(count, work)]
    results: dict[int, Any] = {}
    waiting = list(enumerate(jobs))[::-1]

    def drain() -> None:
        while True:
            try:
                place, job = waiting.pop()
            except IndexError:
                return
            results[place] = job()

    helpers = []
    try:
        with suppress(RuntimeError):  # Once the main thread has ended, pools take no more work.
            for _ in range(min(threads, len(jobs)) - 1):
                helpers.append(_pool().submit(drain))
        drain()
    finally:
        waiting.clear()
    for helper in helpers:
        if not helper.cancel():  # One that never started may be queued behind another solve.
            helper.result()
    # A cancelled helper stays in the pool's queue for a while, and must not keep arrays alive.
    return [results.pop(place) for place in range(len(jobs))]


class _Errand(Thread):
    abandoned = False


def _stop_if_abandoned() -> None:
    if isinstance(thread := current_thread(), _Errand) and thread.abandoned:
        raise KeyboardInterrupt


def side_by_side(calls: list[Callable[[], Any]], work: int, threads: int) -> list:
    """The results of independent calls, which run at once if there is enough `work` in them."""

    def run(start: int, stop: int) -> list:
        return [call() for call in calls[start:stop]]

    return [result for part in over_range(run, (), len(calls), work, threads) for result in part]


def interruptibly(call: Callable[..., Any], args: tuple, work: int) -> Any:
    """Return `call(*args)`, for a call that cannot be cut into pieces.

    A long one runs in a thread of its own. Ctrl-C abandons it, and it ends by itself, at the
    latest when it next hands a long job to this module.
    """
    if work < _LARGEST_PIECE:
        return call(*args)
    if isinstance(current_thread(), _Errand):
        _stop_if_abandoned()
        return call(*args)
    outcome: Future = Future()

    def run() -> None:
        try:
            outcome.set_result(call(*args))
        except BaseException as error:
            outcome.set_exception(error)

    errand = _Errand(target=copy_context().run, args=(run,), name="fastdp", daemon=True)
    try:
        errand.start()
    except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
        run()
    try:
        while errand.is_alive():
            errand.join(0.1)
    finally:
        errand.abandoned = True
    try:
        return outcome.result()
    finally:
        outcome = Future()  # Or an error would hold these frames, and their arrays, in a cycle.
