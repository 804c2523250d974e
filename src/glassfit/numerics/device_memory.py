"""The error for a GPU that has run out of memory, which any operation on a tensor may raise."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from glassfit.errors import GlassfitError

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# PyTorch has a class for its own allocations. Those of CUDA's libraries are known only by text.
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|out of memory|_STATUS_ALLOC_FAILED")
_ON_CPU = "DefaultCPUAllocator"
_WANTED = re.compile(r"Tried to allocate ([\d.]+ \w+)")


class DeviceMemoryError(GlassfitError):
    """The GPU has too little free memory. The model and the data are not at fault."""


class reporting_device_memory:
    """A context or a decorator that turns PyTorch's errors for a lack of memory into a clear one.

    It does not use `contextlib`, whose frames `warn` would take for the user's code.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not isinstance(error, RuntimeError):
            return
        text = f"{type(error).__name__}: {error}"
        if _ON_CPU in text:
            raise MemoryError(str(error)) from error  # as NumPy would
        if _OUT_OF_MEMORY.search(text):
            wanted = f" when it needed {size[1]} more" if (size := _WANTED.search(text)) else ""
            raise DeviceMemoryError(
                f"The GPU ran out of memory{wanted}. Close other programs that use it, or use the "
                "CPU: fit with device='cpu', or open a saved model with load(path, device='cpu').",
                "device",
            ) from error

    def __call__(self, function: Function) -> Function:
        @wraps(function)
        def reporting(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        return cast(Function, reporting)


def uses_device(cls: Class) -> Class:
    """Apply `reporting_device_memory` to every method that a class defines."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("__"):
            setattr(cls, name, reporting_device_memory()(member))
    return cls
