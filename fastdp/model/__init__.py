"""The immutable model, its checks and its constructors. Nothing here knows a solver."""

from fastdp.model.csr import CSR
from fastdp.model.mdp import MDP
from fastdp.model.policy_csv import write_policy_csv
from fastdp.model.transitions import is_transitions_csv

__all__ = ["CSR", "MDP", "is_transitions_csv", "write_policy_csv"]
