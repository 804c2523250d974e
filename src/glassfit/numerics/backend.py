"""Where the Gaussian process does its n × n work: in NumPy, or on a device through PyTorch.

The solver is written once. It keeps whatever is only rows × features in NumPy, and goes through a
`Backend` for the kernel's tiles, the factor and the inverse. Beyond these functions it uses only
what NumPy and PyTorch spell alike: operators, slices, and a few functions of `xp`.
"""

from functools import cache
from typing import Any, Protocol, TypeAlias

from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints

# A float64 array that lives on a backend's device.
Array: TypeAlias = Any

CPU = "cpu"


class Backend(Protocol):
    """Row-major linear algebra. `dense` is the NumPy one, and says what each function does."""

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


class DeviceError(Exception):
    """A device that this machine cannot offer. The message says why."""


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
    """Return that backend if this machine has it. NumPy gives the same numbers, more slowly."""
    try:
        return backend_for(device)
    except DeviceError:
        return NUMPY
