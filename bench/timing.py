"""The time and peak memory of one call, in this process."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def _kibibytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def timed(call: Callable[[], object]) -> tuple[float, float]:
    """The least seconds of a few calls, and on Linux the first one's peak bytes above its input."""
    times, peak = [], np.nan
    if linux := sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        resting = _kibibytes("VmRSS")
    while sum(times) < (0.2 if len(times) >= 3 else 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if linux and len(times) == 1:
            peak = 1024 * (_kibibytes("VmHWM") - resting)
    return min(times), peak
