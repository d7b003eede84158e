"""The interface of `hiive.mdptoolbox`: `from fastdp.compat.hiive import mdp`."""

from fastdp.compat.hiive import mdp
from fastdp.compat.mdptoolbox import error, example, util
from fastdp.compat.shared import alias

__all__ = ["error", "example", "mdp", "util"]

alias(__name__, "mdptoolbox")
for _name in __all__:
    alias(__name__, _name, globals()[_name])
    alias(__name__, f"mdptoolbox.{_name}", globals()[_name])
