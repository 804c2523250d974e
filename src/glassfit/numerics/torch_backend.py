"""The functions of `dense` in PyTorch, in float64, on one device.

Here a Cholesky factor is zero above its diagonal and an inverse is stored in full, so ordinary
matrix products serve for both.

PyTorch has no routine that inverts a triangular matrix, and on CUDA its `cholesky_inverse` solves
two full systems, which is three times the arithmetic needed. So both inverses are computed here by
blocks, in place, skipping the blocks that are zero.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from glassfit.numerics.arrays import Floats, Ints


class TorchBackend:
    """A `Backend` whose arrays are tensors."""

    xp: Any = torch

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # Each operation on a GPU has a fixed cost, which only a large tile repays.
        self.TILE = 4096 if device.type == "cuda" else 384

    def put(self, array: Floats | Ints) -> Tensor:
        # A copy, since PyTorch takes neither read-only memory nor negative strides.
        return torch.from_numpy(array.copy()).to(self.device)

    def get(self, array: Tensor) -> Floats:
        return array.cpu().numpy()

    def zeros(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)

    def product(self, a: Tensor, b: Tensor, add_to: Tensor | None = None) -> Tensor:
        return a @ b if add_to is None else add_to.addmm_(a, b)

    def factor(self, matrix: Tensor) -> bool:
        # PyTorch does not promise which triangle it reads, so both are filled in.
        self._mirror(matrix)
        lower, failure = torch.linalg.cholesky_ex(matrix)
        matrix.copy_(lower)
        return not failure.item() and bool(matrix.diagonal().isfinite().all())

    def solve_factored(self, lower: Tensor, vector: Tensor) -> Tensor:
        return self.solve_triangle(lower, self.solve_triangle(lower, vector[None, :]), True)[0]

    def invert_factored(self, lower: Tensor) -> None:
        # With W = L⁻¹ the inverse is WᵀW. A block of its rows needs no earlier rows of W.
        self.invert_triangle(lower)
        for start, end in self._blocks(lower):
            lower[start:end, :end] = lower[start:, start:end].T @ lower[start:, :end]
        self._mirror(lower)

    def invert_triangle(self, lower: Tensor) -> None:
        # Forward substitution on the identity, whose solution takes the place of L as it goes.
        for start, end in self._blocks(lower):
            identity = torch.eye(end - start, dtype=torch.float64, device=self.device)
            diagonal = lower[start:end, start:end]
            diagonal.copy_(torch.linalg.solve_triangular(diagonal, identity, upper=False))
            lower[start:end, :start] = diagonal @ lower[start:end, :start]
            below = lower[end:, start:end]
            lower[end:, :start].addmm_(below, lower[start:end, :start], alpha=-1)
            below.copy_(below @ -diagonal)

    def symmetric_product(self, matrix: Tensor, other: Tensor) -> Tensor:
        return matrix @ other

    def apply_triangle(self, lower: Tensor, rows: Tensor) -> Tensor:
        return rows @ lower.T

    def solve_triangle(self, lower: Tensor, rows: Tensor, transposed: bool = False) -> Tensor:
        triangle = lower if transposed else lower.T
        return torch.linalg.solve_triangular(triangle, rows, upper=not transposed, left=False)

    def _blocks(self, matrix: Tensor) -> Iterator[tuple[int, int]]:
        size, side = len(matrix), self.TILE // 4
        return ((start, min(start + side, size)) for start in range(0, size, side))

    def _mirror(self, matrix: Tensor) -> None:
        """Copy the lower triangle to the upper one, without a second n × n matrix."""
        for start, end in self._blocks(matrix):
            diagonal = matrix[start:end, start:end]
            diagonal.copy_(diagonal.tril() + diagonal.tril(-1).T)
            matrix[:start, start:end] = matrix[start:end, :start].T
