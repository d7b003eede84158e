"""The immutable model, its checks and its constructors. Nothing here knows a solver."""

from fastdp.model.csr import CSR
from fastdp.model.mdp import MDP

__all__ = ["CSR", "MDP"]
