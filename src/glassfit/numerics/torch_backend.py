"""The functions of `dense` in PyTorch, in float64, on one device.

Here a factor is zero above its diagonal and an inverse is whole, so plain products serve for both.
"""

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
        # PyTorch does not promise which triangle it reads, so both are made right.
        matrix.tril_().add_(matrix.tril(-1).T)
        lower, failure = torch.linalg.cholesky_ex(matrix)
        matrix.copy_(lower)
        return not failure.item() and bool(matrix.diagonal().isfinite().all())

    def solve_factored(self, lower: Tensor, vector: Tensor) -> Tensor:
        return self.solve_triangle(lower, self.solve_triangle(lower, vector[None, :]), True)[0]

    def invert_factored(self, lower: Tensor) -> None:
        lower.copy_(torch.cholesky_inverse(lower))

    def invert_triangle(self, lower: Tensor) -> None:
        identity = torch.eye(len(lower), dtype=torch.float64, device=self.device)
        lower.copy_(torch.linalg.solve_triangular(lower, identity, upper=False))

    def symmetric_product(self, matrix: Tensor, other: Tensor) -> Tensor:
        return matrix @ other

    def apply_triangle(self, lower: Tensor, rows: Tensor) -> Tensor:
        return rows @ lower.T

    def solve_triangle(self, lower: Tensor, rows: Tensor, transposed: bool = False) -> Tensor:
        triangle = lower if transposed else lower.T
        return torch.linalg.solve_triangular(triangle, rows, upper=not transposed, left=False)
