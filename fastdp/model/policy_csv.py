"""Values and a policy as a CSV file, by the model's own names."""

import csv
import io
from collections.abc import Hashable
from numbers import Real

import numpy as np

from fastdp.files import PathLike, replacing
from fastdp.model.mdp import MDP

_BATCH = 2**16


def write_policy_csv(path: PathLike, mdp: MDP, values: np.ndarray, policy: np.ndarray) -> None:
    """Write the columns `state, value, action`. A terminal state's action is empty."""
    with replacing(path) as file:
        file.write("state,value,action\r\n".encode("utf-8-sig"))  # Excel needs the mark.
        for start in range(0, mdp.n_states, _BATCH):
            part = slice(start, start + _BATCH)
            states, chosen = mdp.state_names[part], policy[part].tolist()
            actions = {a: "" if a < 0 else _cell(mdp.action_names[a]) for a in set(chosen)}
            cells = states if isinstance(states, range) else map(_cell, states)
            text = io.StringIO()
            rows = zip(cells, values[part].tolist(), map(actions.get, chosen), strict=True)
            csv.writer(text).writerows(rows)
            file.write(text.getvalue().encode(errors="backslashreplace"))


def _cell(name: Hashable) -> str:
    """A name as text that a spreadsheet will not run as a formula."""
    text = str(name)
    runs = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not isinstance(name, Real) else text
