"""A transition matrix for each action as a way in, dense or sparse."""

from operator import getitem
from typing import Any, Literal, get_args

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.model.csr import numbers, terminal_mask
from fastdp.model.matrices import compressed, flat, is_sparse, matrix
from fastdp.model.means import expected_rewards
from fastdp.model.names import Names
from fastdp.model.rows import Rows
from fastdp.model.unpaid import is_paid_on_arrival

Layout = Literal["action-first", "state-first"]
Stack = np.ndarray | list  # An array, or a list of matrices of which some are sparse.


def array_rows(
    P: Any, R: Any, terminal: Any, layout: Layout, names: Names, terminal_rewards: bool | None
) -> Rows:
    if layout not in get_args(Layout):
        raise ModelError(f"layout must be 'action-first' or 'state-first', not {layout!r}")
    P, R = _stack("P", P, layout), _stack("R", R, layout)
    shape = _shape(P)
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        wanted = "(A, S, S)" if layout == "action-first" else "(S, A, S)"
        other = "state-first" if layout == "action-first" else "action-first"
        hint = (
            f"; it would fit layout={other!r}" if len(shape) == 3 and shape[0] == shape[2] else ""
        )
        raise ModelError(f"P has shape {_swapped(shape, layout)}, not {wanted}{hint}")
    n_actions, n_states, _ = shape
    if _shape(R) not in ((n_states,), (n_states, n_actions), shape):
        raise ModelError(
            f"R has shape {_swapped(_shape(R), layout)}; with {n_states} states and {n_actions} "
            f"actions it must be ({n_states},), ({n_states}, {n_actions}) or the shape of P"
        )
    memory.require(50 * n_states * n_actions, "the model")
    names = names.fitting(n_states, n_actions)
    mask = terminal_mask(names.state_places(terminal, "terminal"), n_states)
    rewards = np.empty((n_states, n_actions))
    if isinstance(R, np.ndarray) and R.ndim < 3:
        rewards[:] = R.reshape(n_states, -1)
    else:
        for action in range(n_actions):
            rewards[:, action] = expected_rewards(P[action], R[action], action)
            if mask.any():  # A terminal state's row may be left empty, and then stands for staying.
                own, paid = R[action].diagonal()[mask], rewards[mask, action]
                rewards[mask, action] = np.where((paid == 0) & np.isfinite(own), own, paid)
        if terminal_rewards is None and rewards[mask].any() and is_paid_on_arrival(P, R, mask):
            rewards[mask] = 0.0
    rest = np.arange(n_states + 1) * n_actions, rewards.ravel(), mask
    rows = _dense_rows(P, *rest) if isinstance(P, np.ndarray) else _sparse_rows(P, *rest)
    return rows._replace(names=names)


def _stack(name: str, data: Any, layout: Layout) -> Stack:
    """`data` with actions first, if it has three dimensions."""
    if is_sparse(data):
        if data.ndim == 3:
            data = list(data.tocoo())
        elif name == "R":
            memory.require(8 * np.prod(data.shape, dtype=float), "R")
            data = data.toarray()
        else:
            raise ModelError("P is one sparse matrix; give a list with one for each action")
    is_list = isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object)
    if is_list and getattr(data, "ndim", 1) and any(map(is_sparse, data)):
        if layout == "state-first":
            raise ModelError(f"{name} is sparse, so it must hold a matrix for each action")
        matrices = [matrix(f"{name}[{action}]", item) for action, item in enumerate(data)]
        for action, item in enumerate(matrices):
            if item.shape != (first := matrices[0].shape):
                raise ModelError(f"{name}[{action}] has shape {item.shape}, but the first {first}")
        return matrices
    array = numbers(name, data)
    return array.swapaxes(0, 1) if array.ndim == 3 and layout == "state-first" else array


def _shape(stack: Stack) -> tuple[int, ...]:
    return stack.shape if isinstance(stack, np.ndarray) else (len(stack), *stack[0].shape)


def _swapped(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    """A shape as the caller gave it."""
    return (shape[1], shape[0], shape[2]) if len(shape) == 3 and layout == "state-first" else shape


def _dense_rows(
    P: np.ndarray, state_ptr: np.ndarray, rewards: np.ndarray, mask: np.ndarray
) -> Rows:
    n_actions, n_states, _ = P.shape
    starts = np.arange(n_states * n_actions) * n_states
    if P.flags.c_contiguous:
        starts = starts.reshape(n_actions, n_states).T.ravel()
    else:
        P = P.swapaxes(0, 1)
    return Rows(state_ptr, starts, starts + n_states, None, flat(P), rewards, mask)


def _sparse_rows(P: list, state_ptr: np.ndarray, rewards: np.ndarray, mask: np.ndarray) -> Rows:
    """The matrices are joined a block of states at a time, so there is never a third copy."""
    pointers, columns, values = zip(
        *(compressed(f"P[{action}]", item) for action, item in enumerate(P)), strict=True
    )
    bounds = np.stack(pointers, axis=1)
    starts, stops = bounds[:-1].copy(), bounds[1:].copy()

    def gather(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        shifts = (bounds[stop] - bounds[start]).cumsum() - bounds[stop]
        starts[start:stop] += shifts
        stops[start:stop] += shifts
        parts = list(map(slice, bounds[start].tolist(), bounds[stop].tolist(), strict=True))
        return np.concatenate([*map(getitem, columns, parts, strict=True)]), np.concatenate(
            [*map(getitem, values, parts, strict=True)]
        )

    entries = starts.ravel(), stops.ravel(), columns[0], values[0]
    return Rows(state_ptr, *entries, rewards, mask, gather=gather)
