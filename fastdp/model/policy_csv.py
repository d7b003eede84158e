"""Values and a policy as a CSV file, by the model's own names."""

import csv
import io
from collections.abc import Hashable
from numbers import Real

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.model.mdp import MDP
from fastdp.model.names import Names

HEADER = "state,value,action\r\n".encode("utf-8-sig")  # Excel needs the mark.
_BATCH = 2**16


def write_policy_csv(path: PathLike, mdp: MDP, values: np.ndarray, policy: np.ndarray) -> None:
    """Write the columns `state, value, action`. A terminal state's action is empty."""
    with replacing(path) as file:
        file.write(HEADER)
        for start in range(0, mdp.n_states, _BATCH):
            part = slice(start, start + _BATCH)
            file.write(lines(mdp._names, range(mdp.n_states)[part], values[part], policy[part]))


def lines(names: Names, states: range, values: np.ndarray, policy: np.ndarray) -> bytes:
    """The lines of some consecutive states."""
    chosen, text = policy.tolist(), io.StringIO()
    actions = {a: _cell(a if names.actions is None else names.actions[a]) for a in {*chosen} - {-1}}
    cells = states if names.states is None else map(_cell, names.states[states.start : states.stop])
    csv.writer(text).writerows(zip(cells, values.tolist(), map(actions.get, chosen), strict=True))
    return text.getvalue().encode(errors="backslashreplace")


def _cell(name: Hashable) -> str:
    """A name as text that a spreadsheet will not run as a formula."""
    text = str(name)
    runs = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not isinstance(name, Real) else text
