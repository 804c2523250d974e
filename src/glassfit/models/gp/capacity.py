"""Choose the solver for a table and check the device, or refuse a table that is too large."""

import re
from dataclasses import dataclass
from typing import Any

from glassfit.errors import GlassfitError
from glassfit.numerics.backend import DeviceError, backend_for

AUTO_EXACT_ROWS, MAX_EXACT_ROWS, MAX_EXACT_ROWS_ON_GPU = 10_000, 12_000, 30_000
MAX_EXACT_CELLS = 20_000_000
MAX_LOCAL_ROWS, MAX_LOCAL_CELLS, MAX_LOCAL_WIDTH = 20_000_000, 200_000_000, 2_500
# PyTorch needs extra matrices to factor and invert, and a target with many ties is fitted twice.
_SPARE_MATRICES_ON_GPU = 3.5
_NUMBERS_A_ROW_OF_A_PROCESS = 7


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
    """The requested solver, and everything that affects its size limits.

    `width` counts a category once for each level. Each of the `processes` has its own n × n matrix.
    """

    solver: str
    device: str
    width: int
    processes: int

    def is_local(self, rows: int) -> bool:
        """Return whether so many distinct rows need the local solver, or refuse them."""
        exact, local = self._most_exact(), self._most_local()
        preferred = {"exact": exact, "auto": min(exact, AUTO_EXACT_ROWS), "local": 0}
        if rows <= preferred[self.solver]:
            return False
        if self.solver != "exact" and rows <= local:
            return True
        remedy = (
            "Set solver to 'auto'."
            if rows <= max(exact, local)
            else "Fit fewer columns, a random sample of the rows, or a linear model."
        )
        others = f"{local:,}" if local else f"no more than {MAX_LOCAL_WIDTH:,} columns and levels"
        classes = f" and {self.processes} classes" * (self.processes > 1)
        raise GlassfitError(
            f"The table has {rows:,} rows. With {self.width:,} columns and levels{classes}, the "
            f"exact solver takes at most {exact:,} on {self.device!r}, and the local solver "
            f"{others}. {remedy}",
            "solver",
        )

    def _most_local(self) -> int:
        if self.width > MAX_LOCAL_WIDTH:
            return 0
        further = _NUMBERS_A_ROW_OF_A_PROCESS * (self.processes - 1)
        return min(MAX_LOCAL_ROWS, MAX_LOCAL_CELLS // (self.width + further))

    def _most_exact(self) -> int:
        if not self.device.startswith("cuda"):
            most = MAX_EXACT_ROWS / max(1, self.processes / 4) ** 0.5
        else:
            import torch

            card = torch.device(self.device).index
            cached = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
            free = torch.cuda.mem_get_info(card)[0] + cached
            fitting = (free / 8 / (self.processes + _SPARE_MATRICES_ON_GPU)) ** 0.5
            most = min(MAX_EXACT_ROWS_ON_GPU, fitting)
        return min(int(most), MAX_EXACT_CELLS // self.width)
