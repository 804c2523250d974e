"""Redraw each docs/figures/*.png from the script of the same name, which defines `draw()`.

Pass names, such as `gam linear`, to redraw only those figures.
"""

import runpy
import sys
from pathlib import Path

FIGURES = Path(__file__).with_name("figures")


def redraw(script: Path, folder: Path) -> Path:
    """Run one figure's script, save the figure in `folder`, and return the picture's path."""
    picture = folder / f"{script.stem}.png"
    runpy.run_path(str(script))["draw"]().savefig(picture, dpi=110)
    return picture


if __name__ == "__main__":
    named = [FIGURES / f"{name}.py" for name in sys.argv[1:]]
    for script in named or sorted(FIGURES.glob("*.py")):
        print(f"Wrote {redraw(script, FIGURES)}")
