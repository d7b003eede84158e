"""Copies of an environment's attributes, for it to run on while it is borrowed."""

import sys
from copy import deepcopy
from typing import Any


def copied_attributes(layers: list) -> list[dict[str, Any]]:
    """Each layer's attributes. References to the layers, and to modules, stay as they are."""
    copies = {id(shared): shared for shared in (*layers, *sys.modules.values())}

    def copy(name: str, item: Any) -> Any:
        try:
            return deepcopy(item, copies)
        except MemoryError:
            raise
        except Exception:  # The caller's own objects can raise anything.
            copies[id(item)] = _Muted(name, is_whole=True)
            return copies[id(item)]

    return [{name: copy(name, item) for name, item in vars(layer).items()} for layer in layers]


class _Muted:
    """In place of what cannot be copied, such as a log file, a window or a lock.

    It can be written to, and keeps nothing. To rely on an answer from it is an error.
    """

    def __init__(self, name: str, is_whole: bool = False) -> None:
        self._name, self._is_whole = name, is_whole

    def __getattr__(self, name: str) -> _Muted:
        if name.startswith("__"):
            raise AttributeError(name)
        return self()

    def __call__(self, *arguments: Any, **options: Any) -> _Muted:
        return _Muted(self._name)

    __enter__ = __call__

    def __exit__(self, *error: Any) -> None:
        return None

    def __bool__(self) -> bool:
        return self._is_whole or self._refuse()

    def _refuse(self, *others: Any) -> Any:
        raise TypeError(f"its steps depend on the attribute {self._name!r}, which cannot be copied")

    __eq__ = __float__ = __index__ = __getitem__ = __next__ = __radd__ = __rsub__ = _refuse
