"""Reading SciPy's sparse matrices without importing SciPy for callers who have none."""

import sys
from typing import Any

import numpy as np

from fastdp import memory
from fastdp.errors import ModelError
from fastdp.model.csr import indices, numbers, pointers, vector


def is_sparse(matrix: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def matrix(name: str, data: Any) -> Any:
    """`data` as a dense or sparse matrix."""
    given = data if is_sparse(data) else numbers(name, data)
    if given.ndim != 2:
        raise ModelError(f"{name} has shape {given.shape}; it must be a matrix")
    return given


def compressed(name: str, given: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix's row pointers, columns and values; its own arrays where it is CSR already."""
    if getattr(given, "format", None) != "csr":
        from scipy import sparse

        memory.require(16 * given.shape[0], name)
        try:  # COO checks its indices, which SciPy's direct conversions trust.
            given = sparse.coo_array(given, dtype=np.result_type(given.dtype, float)).tocsr()
        except ValueError as error:
            raise ModelError(f"{name} is not a valid sparse matrix: {error}") from None
    values = vector(name, given.data[: given.nnz], np.float64)
    row_ptr = vector(f"{name}.indptr", given.indptr, np.int64, given.shape[0] + 1)
    return (
        pointers(f"{name}.indptr", row_ptr, "entries", len(values)),
        indices(f"{name}.indices", given.indices[: given.nnz], len(values)),
        values,
    )


def flat(array: np.ndarray) -> np.ndarray:
    """A dense array's entries in C order, in a type that the kernel reads."""
    dtype = np.float32 if array.dtype == np.float32 else np.float64
    if array.dtype != dtype or not array.flags.c_contiguous:
        memory.require(8 * array.size, "the model")
    return np.require(array, dtype, ["C", "A"]).reshape(-1)
