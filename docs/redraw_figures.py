"""Redraw each docs/figures/*.png from the script of the same name, which defines `draw()`.

Pass names, such as `gam linear`, to redraw only those figures. A script that defines `draw(data)`
gets the folder of the public data sets, which GLASSFIT_DATA must name.
"""

import os
import runpy
import sys
from pathlib import Path

FIGURES = Path(__file__).with_name("figures")


def needs_data(script: Path) -> bool:
    """Return whether a figure is drawn from the public data sets."""
    return "def draw(data" in script.read_text("utf-8")


def redraw(script: Path, folder: Path, data: Path | None = None) -> Path:
    """Run one figure's script, save the figure in `folder`, and return the picture's path."""
    picture, draw = folder / f"{script.stem}.png", runpy.run_path(str(script))["draw"]
    (draw(data) if needs_data(script) else draw()).savefig(picture, dpi=110)
    return picture


if __name__ == "__main__":
    named = [FIGURES / f"{name}.py" for name in sys.argv[1:]]
    data = os.environ.get("GLASSFIT_DATA")
    for script in named or sorted(FIGURES.glob("*.py")):
        if needs_data(script) and not data:
            print(f"Skipped {script.stem}: set GLASSFIT_DATA to the folder of the public data sets")
        else:
            print(f"Wrote {redraw(script, FIGURES, Path(data) if data else None)}")
