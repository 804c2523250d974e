"""Which solver takes a table, on which device, and the refusal where none can."""

import re
from dataclasses import dataclass
from typing import Any

from glassfit.core.errors import GlassfitError
from glassfit.numerics.backend import DeviceError, backend_for

AUTO_EXACT_ROWS, MAX_EXACT_ROWS, MAX_EXACT_ROWS_ON_GPU = 10_000, 12_000, 30_000
MAX_EXACT_CELLS = 20_000_000
MAX_LOCAL_ROWS, MAX_LOCAL_CELLS, MAX_LOCAL_WIDTH = 20_000_000, 200_000_000, 2_500
# PyTorch factors and inverts out of place.
_SPARE_MATRICES_ON_GPU = 2.5


def check_device(device: Any) -> None:
    """Refuse a device that is misspelt, or that this machine does not have."""
    if not isinstance(device, str) or not re.fullmatch(r"cpu|torch-cpu|cuda(:\d{1,3})?", device):
        raise GlassfitError(
            "device must be 'cpu', 'cuda', one GPU such as 'cuda:1', or 'torch-cpu', not "
            f"{device!r}.",
            "device",
        )
    try:
        backend_for(device)
    except DeviceError as error:
        raise GlassfitError(
            f"The device {device!r} cannot be used: {error}. The default, 'cpu', needs no GPU.",
            "device",
        ) from error


@dataclass(frozen=True)
class Capacity:
    """The solver asked for, and what bears on its limits.

    `width` counts a category once a level. Each of the `processes` has its own n × n matrix.
    """

    solver: str
    device: str
    width: int
    processes: int

    def is_local(self, rows: int) -> bool:
        """Choose the solver for so many distinct rows, or refuse them."""
        if self.solver != "local":
            most = self._most_exact()
            if rows <= (most if self.solver == "exact" else min(most, AUTO_EXACT_ROWS)):
                return False
            if self.solver == "exact":
                why = "" if most in (MAX_EXACT_ROWS, MAX_EXACT_ROWS_ON_GPU) else self._why()
                raise GlassfitError(
                    f"The exact solver takes at most {most:,} rows{why}, and the table has "
                    f"{rows:,}. Set solver to 'auto' or 'local', which take millions.",
                    "solver",
                )
        most = min(MAX_LOCAL_ROWS, MAX_LOCAL_CELLS // self.width)
        if self.width > MAX_LOCAL_WIDTH:
            most = self._most_exact()
        if self.width > MAX_LOCAL_WIDTH or rows > most:
            how = " with the exact solver, and no other does" * (self.width > MAX_LOCAL_WIDTH)
            raise GlassfitError(
                f"With {self.width:,} columns and levels, a Gaussian process takes at most "
                f"{most:,} rows{how}; the table has {rows:,}. Fit fewer columns, a random sample "
                "of the rows, or a linear model."
            )
        return True

    def _most_exact(self) -> int:
        if not self.device.startswith("cuda"):
            most = MAX_EXACT_ROWS / max(1, self.processes / 4) ** 0.5
        else:
            import torch

            free = torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)
            fitting = (free / 8 / (self.processes + _SPARE_MATRICES_ON_GPU)) ** 0.5
            most = min(MAX_EXACT_ROWS_ON_GPU, fitting)
        return min(int(most), MAX_EXACT_CELLS // self.width)

    def _why(self) -> str:
        memory = ", or so little GPU memory" * self.device.startswith("cuda")
        return f" with so many columns, levels or classes{memory}"
