"""pymdptoolbox's checks, in time and memory that follow the entries stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastdp import MDP, ModelError
from fastdp.compat.borrowed import Borrowed, is_full, is_thin
from fastdp.compat.forwarding import forward
from fastdp.compat.mdptoolbox import error
from fastdp.kernels.build import SUM_TOLERANCE
from fastdp.model.matrices import is_sparse
from fastdp.model.means import expected_rewards

__all__ = ["check", "checkSquareStochastic", "getSpan", "isNonNegative", "isSquare", "isStochastic"]


def _matrix(matrix: Any) -> Any:
    return matrix.tocsr() if is_sparse(matrix) else np.asarray(matrix)


def _row_sums(matrix: Any) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # A NaN is reported later, with its place.
        return np.asarray(_matrix(matrix).sum(axis=1, dtype=float)).ravel()


def isSquare(matrix: Any) -> bool:
    try:
        rows, columns = np.shape(matrix)
    except ValueError:
        return False
    return rows == columns


def isStochastic(matrix: Any) -> bool:
    return bool((abs(_row_sums(matrix) - 1) <= SUM_TOLERANCE).all())


def isNonNegative(matrix: Any) -> bool:
    return bool(_matrix(matrix).min() >= 0)


def getSpan(W: Any) -> float:
    return W.max() - W.min()


def checkSquareStochastic(matrix: Any) -> None:
    _check_matrix(matrix, "")


def _check_matrix(matrix: Any, place: str) -> None:
    if not isSquare(matrix):
        raise error.SquareError(f"{place}the transition matrix is not square")
    if not isStochastic(matrix):
        sums = _row_sums(matrix)
        state = abs(sums - 1).argmax()
        cause = f"the probabilities sum to {sums[state]:.9g}, not 1"
        raise error.StochasticError(f"{place}state {state}: {cause}")
    if not isNonNegative(matrix):
        state, target = divmod(int(_matrix(matrix).argmin()), np.shape(matrix)[1])
        cause = f"the probability of next state {target} is negative"
        raise error.NonNegativeError(f"{place}state {state}: {cause}")


def check(P: Any, R: Any) -> None:
    """Raise one of the `error` classes unless `P` and `R` describe a model."""
    model(by_action(P, "P"), by_action(R, "R"))


def by_action(matrices: Any, name: str) -> Any:
    """A dict of matrices as a list. pymdptoolbox indexes them by action, so takes either."""
    if not isinstance(matrices, Mapping):
        return matrices
    actions = range(len(matrices))
    if any(action not in matrices for action in actions):
        raise error.InvalidError(f"the keys of {name} must be the actions 0 to {len(matrices) - 1}")
    return [matrices[action] for action in actions]


class Fingerprint:
    """Tells whether matrices have changed, by their products with an irregular vector."""

    def __init__(self, matrices: Any) -> None:
        self._probe = np.sin(np.arange(1.0, np.shape(matrices[0])[-1] + 1))
        self._products = list(map(self._product, matrices))

    def _product(self, matrix: Any) -> np.ndarray:
        if is_sparse(matrix):
            return matrix.tocsr() @ self._probe
        # Not by BLAS, whose threads would go on spinning through the solve.
        return np.einsum("st,t", matrix, self._probe)

    def matches(self, matrices: list) -> bool:
        return len(matrices) == len(self._products) and all(
            np.shape(matrix) == (len(product),) * 2 and (self._product(matrix) == product).all()
            for matrix, product in zip(matrices, self._products, strict=True)
        )


def are_views(matrices: list, array: np.ndarray) -> bool:
    """Whether these are the matrices that `array` holds, rather than copies or others."""
    own = [matrix.__array_interface__ for matrix in array]
    return [getattr(matrix, "__array_interface__", None) for matrix in matrices] == own


def borrowed(P: Any, R: Any) -> Borrowed | None:
    """None unless the arrays are full and plainly valid. `model` takes the rest."""
    if isinstance(P, list | tuple) and all(type(matrix) is np.ndarray for matrix in P):
        if len({matrix.shape for matrix in P}) != 1 or P[0].ndim != 2 or is_thin(P[0]):
            return None
        P = np.array(P)
    if not (is_full(P) and P.ndim == 3 and type(R) is np.ndarray and R.dtype.kind in "fiu"):
        return None
    n_actions, count, _ = P.shape
    if P.shape[2] != count or R.shape not in ((count,), (count, n_actions), P.shape):
        return None
    states, actions = pairs = np.divmod(np.arange(count * n_actions), n_actions)
    with np.errstate(all="ignore"):
        if R.ndim == 3:
            R = (np.vecdot(P, R) / np.einsum("ast->as", P)).T
    rewards = np.broadcast_to(R.reshape(count, -1), (count, n_actions)).ravel()
    return Borrowed.of(P, actions * count + states, pairs, rewards)


def model(P: Any, R: Any, may_leak: bool = False) -> MDP:
    """The checked model. If it `may_leak`, what a row lacks is the chance that the episode ends."""
    fault = None
    try:
        mdp = MDP.from_arrays(P, R)
        if len(mdp._actions) == mdp.n_states * len(P):  # No row was dropped as unavailable.
            return mdp
    except ModelError as refusal:
        fault = error.InvalidError(str(refusal))
    try:
        matrices = [] if is_sparse(P) else [_matrix(matrix) for matrix in P]
        if len({m.shape for m in matrices}) == 1 and matrices[0].ndim == 2 and matrices[0].shape[0]:
            if may_leak and all(map(isSquare, matrices)):
                return _leaking(matrices, R)
            for action, matrix in enumerate(matrices):
                _check_matrix(matrix, f"action {action}, ")
    except ModelError as refusal:
        fault = error.InvalidError(str(refusal))
    except TypeError, ValueError:  # Not matrices of numbers, as the fault already says.
        pass
    if fault:
        raise fault
    return mdp


def _leaking(matrices: list, R: Any) -> MDP:
    from scipy import sparse

    count, full = matrices[0].shape[0], []
    for action, matrix in enumerate(matrices):
        lack = np.maximum(1 - _row_sums(matrix), 0)[:, None]
        blocks = [[sparse.coo_array(matrix), sparse.coo_array(lack)], [None, sparse.eye_array(1)]]
        full.append(sparse.block_array(blocks, format="csr"))
        _check_matrix(full[-1], f"action {action}, ")
    rewards = np.pad(_expected_rewards(matrices, R), ((0, 1), (0, 0)))
    return replace(MDP.from_arrays(full, rewards, terminal=[count]), n_states=count)


def _expected_rewards(matrices: list, R: Any) -> np.ndarray:
    """(S, A) rewards from any of their forms, weighted by rows that need not sum to 1."""
    shape = matrices[0].shape[0], len(matrices)
    if is_sparse(R):
        R = R.toarray()
    if len(R) == len(matrices) and is_by_transition(R):
        return np.column_stack(list(map(mean_rewards, matrices, R, strict=True)))
    if np.shape(R) not in (shape, shape[:1]):
        raise ModelError(f"R has shape {np.shape(R)}, not {shape[:1]}, {shape} or that of P")
    return np.broadcast_to(np.asarray(R, float).reshape(shape[0], -1), shape)


def is_by_transition(R: Any) -> bool:
    """Whether `R` holds a matrix of rewards for each action."""
    return np.ndim(R[0]) == 2 and not isinstance(R, np.matrix)


def mean_rewards(matrix: Any, rewards: Any) -> np.ndarray:
    return expected_rewards(_matrix(matrix), _matrix(rewards), 0) * _row_sums(matrix)


forward(__name__)
