"""Dense linear algebra on row-major arrays, all through SciPy's BLAS and LAPACK.

NumPy and SciPy each ship a BLAS with its own threads, which spin while they wait and so slow each
other down. Hot loops therefore use these functions instead of `@`.

The Fortran routines see a row-major array as its transpose, so the lower triangle here is their
upper one. Triangular and symmetric matrices are read and written in the lower triangle only.
The operands of one call are either all float64 or all float32.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread

xp: Any = np
# A few square tiles of this side fit in a core's own cache.
TILE = 192

_ROWS_WORTH_THREADS = 400
# OpenBLAS's threaded Cholesky crashes the process from about 16,000 rows.
_MOST_ROWS_FOR_THREADS = 12_000


def put(array: Floats | Ints) -> Any:
    """Move an array to the device, where it already is."""
    return array


def get(array: Floats) -> Floats:
    """Move an array back from the device."""
    return array


def zeros(shape: tuple[int, ...]) -> Floats:
    """Return zeros on the device."""
    return np.zeros(shape)


def product(a: Floats, b: Floats, add_to: Floats | None = None) -> Floats:
    """Return a @ b, or add it in place to the contiguous `add_to` and return that."""
    if not (a.size and b.size):
        return np.zeros((len(a), b.shape[1]), a.dtype) if add_to is None else add_to
    gemm = _routine(blas, "gemm", a)
    flip_a, flip_b = not a.flags.c_contiguous, not b.flags.c_contiguous
    first, second = (b if flip_b else b.T), (a if flip_a else a.T)
    if add_to is None:
        return gemm(1.0, first, second, trans_a=flip_b, trans_b=flip_a).T
    return gemm(1.0, first, second, 1.0, add_to.T, flip_b, flip_a, overwrite_c=True).T


def factor(matrix: Floats) -> bool:
    """Overwrite a symmetric matrix with its Cholesky factor L; say whether that succeeded."""
    with _one_thread_if(len(matrix) > _MOST_ROWS_FOR_THREADS):
        _, info = _routine(lapack, "potrf", matrix)(
            matrix.T, lower=False, clean=False, overwrite_a=True
        )
    return info == 0 and bool(np.isfinite(matrix.diagonal()).all())


def solve_factored(lower: Floats, vector: Floats) -> Floats:
    """Return (LLᵀ)⁻¹ times a vector."""
    trsv = _routine(blas, "trsv", lower)
    return trsv(lower.T, trsv(lower.T, vector, trans=1))


def invert_factored(lower: Floats) -> None:
    """Overwrite L with (LLᵀ)⁻¹."""
    _routine(lapack, "potri", lower)(lower.T, lower=False, overwrite_c=True)


def invert_triangle(lower: Floats) -> None:
    """Overwrite L with L⁻¹."""
    with _one_thread_if(len(lower) > _MOST_ROWS_FOR_THREADS):
        _routine(lapack, "trtri", lower)(lower.T, lower=False, overwrite_c=True)


def symmetric_product(matrix: Floats, other: Floats) -> Floats:
    """Return matrix @ other for a symmetric matrix."""
    return _routine(blas, "symm", matrix)(1.0, matrix.T, other.T, side=1, lower=False).T


def apply_triangle(lower: Floats, rows: Floats) -> Floats:
    """Return each row multiplied by a triangular matrix, rows @ lowerᵀ, overwriting `rows`."""
    if not rows.size:
        return rows
    return _routine(blas, "trmm", lower)(
        1.0, lower.T, rows.T, lower=False, trans_a=True, overwrite_b=True
    ).T


def solve_triangle(lower: Floats, rows: Floats, transposed: bool = False) -> Floats:
    """Return L⁻¹, or L⁻ᵀ if `transposed`, times each of the rows, which are overwritten."""
    if not rows.size:
        return rows
    return _routine(blas, "trsm", lower)(
        1.0, lower.T, rows.T, lower=False, trans_a=not transposed, overwrite_b=True
    ).T


def pack_triangle(lower: Floats) -> Floats:
    """Return a triangular matrix in half the memory (LAPACK's rectangular full packed format)."""
    return lapack.dtrttf(lower.T, uplo="U")[0]


def solve_packed(packed: Floats, rows: Floats, transposed: bool = False) -> Floats:
    """Do what `solve_triangle` does, with a triangle from `pack_triangle`."""
    if not rows.size:
        return rows
    trans = "N" if transposed else "T"
    return lapack.dtfsm(1.0, packed, rows.T, uplo="U", trans=trans, overwrite_b=True).T


def threads_for(rows: int) -> AbstractContextManager[Any]:
    """Keep to one thread for matrices so small that more would mostly wait for each other."""
    return _one_thread_if(rows < _ROWS_WORTH_THREADS)


def _one_thread_if(wanted: bool) -> AbstractContextManager[Any]:
    return one_blas_thread() if wanted else nullcontext()


def _routine(library: Any, name: str, operand: Floats) -> Any:
    return getattr(library, ("s" if operand.dtype == np.float32 else "d") + name)


class SinglePrecision:
    """These same functions on float32 arrays, which takes half the time and memory."""

    def put(self, array: Floats | Ints) -> Any:
        return array.astype(np.float32) if array.dtype.kind == "f" else array

    def get(self, array: Floats) -> Floats:
        return array.astype(np.float64)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape, np.float32)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules[__name__], name)
