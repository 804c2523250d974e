import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of the repository."""
    folder = Path(os.environ.get("GLASSFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set GLASSFIT_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def small_experts():
    """Shrink the local solver, so that a table of a few hundred rows goes through all of it."""
    from glassfit.models.gp import capacity, local_fit

    sizes = {"PILOT_ROWS": 100, "CELL_ROWS": 40, "EXPERT_ROWS": 100, "TUNING_ROWS": 60}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(capacity, "AUTO_EXACT_ROWS", 100)
        for name, size in sizes.items():
            patch.setattr(local_fit, name, size)
        yield
