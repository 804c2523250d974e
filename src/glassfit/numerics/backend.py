"""Where a Gaussian process does its n × n work: in NumPy, or on a device through PyTorch.

The solver is written once. It keeps the matrices of shape (rows, features) in NumPy, and uses a
`Backend` for the kernel's tiles, the Cholesky factor and the inverse. Apart from these functions it
uses only what NumPy and PyTorch have in common: operators, slices, and a few functions of `xp`.
"""

from functools import cache
from typing import Any, Protocol, TypeAlias

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints

# An array that lives on a backend's device.
Array: TypeAlias = Any

CPU = "cpu"


class Backend(Protocol):
    """Row-major linear algebra. The NumPy version, `dense`, documents each function."""

    xp: Any
    TILE: int

    def put(self, array: Floats | Ints) -> Array: ...
    def get(self, array: Array) -> Floats: ...
    def zeros(self, shape: tuple[int, ...]) -> Array: ...
    def product(self, a: Array, b: Array, add_to: Array | None = None) -> Array: ...
    def factor(self, matrix: Array) -> bool: ...
    def solve_factored(self, lower: Array, vector: Array) -> Array: ...
    def invert_factored(self, lower: Array) -> None: ...
    def invert_triangle(self, lower: Array) -> None: ...
    def symmetric_product(self, matrix: Array, other: Array) -> Array: ...
    def apply_triangle(self, lower: Array, rows: Array) -> Array: ...
    def solve_triangle(self, lower: Array, rows: Array, transposed: bool = False) -> Array: ...


NUMPY: Backend = dense
NUMPY_FLOAT32: Backend = dense.SinglePrecision()


class DeviceError(Exception):
    """A device that this machine does not have. The message says why."""


@cache
def backend_for(device: str) -> Backend:
    """Return the backend of "cpu", "cuda", "cuda:N" or "torch-cpu", or raise `DeviceError`."""
    if device == CPU:
        return NUMPY
    try:
        import torch
    except ImportError as error:
        raise DeviceError("PyTorch is not installed: pip install 'glassfit[gpu]'") from error
    from glassfit.numerics.torch_backend import TorchBackend

    if device == "torch-cpu":
        return TorchBackend(torch.device("cpu"))
    if not torch.cuda.is_available():
        built = torch.version.cuda or torch.version.hip
        raise DeviceError("PyTorch finds no GPU" if built else "this PyTorch has no CUDA support")
    if int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise DeviceError(f"PyTorch finds only {torch.cuda.device_count()}, numbered from 0")
    return TorchBackend(torch.device(device))


def backend_or_numpy(device: str) -> Backend:
    """Return the device's backend if it is available, and otherwise NumPy's."""
    try:
        return backend_for(device)
    except DeviceError:
        return NUMPY
