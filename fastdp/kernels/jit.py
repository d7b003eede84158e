"""How every compiled function is built and cached. Nothing compiles at import.

Compiled code runs without the GIL and without reference counts, so it cannot allocate: callers
pass in every array. That keeps inner loops free of atomic operations and compile times short.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import overload

from fastdp import tuning

# Without `fastmath`: the error bounds rely on IEEE arithmetic, infinities and NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, on first use, a function that Python calls. The result is cached on disk."""
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(OSError):  # Without its source, nothing would tell that a kernel had changed.
        dispatcher._cache = _LazyCache(function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, into each of its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def called(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a longer function that only kernels call, once."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def rough(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `called`, for sums that no proof rests on, which may be reordered into vectors."""
    freedoms = {"reassoc", "contract"}
    return numba.njit(no_cpython_wrapper=True, fastmath=freedoms, **_OPTIONS)(function)


def by_type(kind: type, case: Any, otherwise: Any) -> Callable[..., Any]:
    """An inline function that is `case` if its first argument is a named tuple of this `kind`."""

    def function(first: object, *rest: object) -> Any:
        return (case if isinstance(first, kind) else otherwise)(first, *rest)

    @overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)
    def _(first: Any, *rest: object) -> Any:
        return (case if first.instance_class is kind else otherwise).py_func

    return function


def compiled_for(dispatcher: Any, *args: object) -> Callable[..., Any]:
    """A kernel for arguments of exactly these types. Not checking them saves microseconds."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    return dispatcher.compile(tuple(map(numba.typeof, args)))


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like machine code, it overflows without a warning and returns Python's own numbers."""

    def boxed(result: Any) -> Any:
        if type(result) is tuple:
            return tuple(map(boxed, result))
        return result.item() if isinstance(result, np.generic) else result

    @wraps(function)
    def run(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return boxed(function(*args))

    return run


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join([*sources, Path(tuning.__file__).read_bytes()])).hexdigest()


class _FilePerSignature:
    """Numba numbers a function's cache files in one index, which racing processes can cross.

    With an index for each signature, racers write equal files, and each write is atomic. Numba
    stamps only the index, and writes it first, so a failure would leave it vouching for old code.
    Here the code carries the stamp too.
    """

    def __init__(self, folder: str, name: str, stamp: object) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def _file(self, key: tuple) -> IndexDataCacheFile:
        signature = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self._folder, f"{self._name}.{signature}", self._stamp)

    def load(self, key: tuple) -> object:
        with suppress(Exception):  # Unpickling a damaged file can raise anything. Compile anew.
            stamp, data = self._file(key).load(key)
            return data if stamp == self._stamp else None
        return None

    def save(self, key: tuple, data: object) -> None:
        file = self._file(key)
        file.flush()  # The old index may be the damaged part.
        file.save(key, (self._stamp, data))


class _LazyCache:
    """Numba's disk cache, opened on first use and skipped where nothing can be written."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._disk: FunctionCache | None = None
        # Numba stamps only the function's own file, and would miss a change to a callee. The
        # source is read now, as it may be edited before the first call.
        home = Path(function.__code__.co_filename).parent
        self._stamp = numba.__version__, _digest(home), _digest(Path(__file__).parent)

    def load_overload(self, signature: object, context: object) -> object:
        with suppress(OSError, RuntimeError):  # Numba raises the latter for no writable folder.
            self._disk = disk = FunctionCache(self._function)
            name = disk._impl.filename_base
            disk._cache_file = _FilePerSignature(disk.cache_path, name, self._stamp)
            return disk.load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        if self._disk is not None:
            with suppress(OSError):
                self._disk.save_overload(signature, compiled)
