"""The error for a GPU that has run out of memory, which any operation on a tensor may raise."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from glassfit.errors import GlassfitError

# PyTorch has a class for its own allocations. Those of CUDA's libraries are known only by text.
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|out of memory|_STATUS_ALLOC_FAILED")
_ON_CPU = "DefaultCPUAllocator"
_WANTED = re.compile(r"Tried to allocate ([\d.]+ \w+)")


class DeviceMemoryError(GlassfitError):
    """The GPU has too little free memory. The model and the data are not at fault."""


@contextmanager
def reporting_device_memory() -> Iterator[None]:
    """Turn PyTorch's errors for a lack of memory into one that says what to do."""
    try:
        yield
    except RuntimeError as error:
        text = f"{type(error).__name__}: {error}"
        if _ON_CPU in text:
            raise MemoryError(str(error)) from error  # as NumPy would
        if not _OUT_OF_MEMORY.search(text):
            raise
        wanted = f" when it needed {size[1]} more" if (size := _WANTED.search(text)) else ""
        raise DeviceMemoryError(
            f"The GPU ran out of memory{wanted}. Close other programs that use it, or use the CPU: "
            "fit with device='cpu', or open a saved model with load(path, device='cpu').",
            "device",
        ) from error
