"""Refusing a job that cannot fit, before it allocates."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_WORTH_CHECKING = 64 << 20  # Asking the system takes longer than a small job does.
_LIMIT_FILES = {  # For versions 2 and 1 of Linux's control groups.
    "": ("sys/fs/cgroup", "memory.max"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def require(size: float, job: str) -> None:
    """Raise MemoryError, saying what `job` needs, unless `size` more bytes are to be had."""
    if size >= _WORTH_CHECKING and size > (free := available()):
        raise MemoryError(
            f"{job} needs about {size / 2**30:,.2f} GiB of memory, "
            f"but only {free / 2**30:,.2f} GiB is available"
        )


def available() -> int:
    """Bytes that this process can still get from the machine, its container and its own limit."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(cap - used.vms)
        room += [limit - (used.rss - used.shared) for limit in _group_limits()]
    return max(0, min(room))


def _group_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control groups, as containers and schedulers set them."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in _LIMIT_FILES:
                (mount, name), group = _LIMIT_FILES[controllers], Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    with suppress(OSError, ValueError):  # No such file, or it says "max".
                        yield int((root / mount / folder / name).read_text())
