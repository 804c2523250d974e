"""Read a formula's left side: the target, a function of it, or `cbind(successes, failures)`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, did_you_mean
from glassfit.numerics.arrays import Floats
from glassfit.tables.conversion import as_frame, as_target, row_label, target_name
from glassfit.tables.formulas.arithmetic import STATISTICS, Steps, run_steps
from glassfit.tables.formulas.expressions import Compiler, function_of
from glassfit.tables.formulas.syntax import Call, Node, Word, without_brackets, written


@dataclass(frozen=True)
class LeftSide:
    """The left side as it is written, and the `names` that it uses. Its steps read these names.

    `transform` is set for a function of the target, and `counts` for the two parts of `cbind`.
    """

    saved_name = "LeftSide"

    text: str
    names: tuple[str, ...]
    transform: Steps = ()
    counts: tuple[Steps, ...] = ()

    def read_counts(self, frame: pd.DataFrame, y: Any) -> tuple[Floats, Floats]:
        """Return the successes and failures of `cbind`, with NaN where they are missing.

        Each name is looked up in `y` and then among the columns of `frame`. The columns of a `y`
        without names take, in order, the names that `frame` lacks.
        """
        if np.ndim(y) not in (1, 2):
            raise GlassfitError(f"y must hold the columns of {self.text}, or one of them.")
        if np.ndim(y) == 2:
            own, named = as_frame(y)
        else:
            own = pd.DataFrame({target_name(y): pd.Series(y).array})
            named = getattr(y, "name", None) is not None
        if len(own) != len(frame):
            raise GlassfitError(f"The target has {len(own):,} rows, but X has {len(frame):,}.")
        found = {str(name): column for name, column in frame.items()}
        given = (
            [str(n) for n in own.columns] if named else [n for n in self.names if n not in found]
        )
        if len(given) != own.shape[1] or set(given).isdisjoint(self.names):
            raise GlassfitError(
                f"y must hold the columns of {self.text}, or one of them. To cross-validate such a "
                "model, leave out the left side, pass the proportions as y, and pass the numbers "
                "of trials as sample_weight."
            )
        found |= zip(given, (column for _, column in own.items()), strict=True)
        cells = []
        for name in self.names:
            if name not in found:
                raise GlassfitError(
                    f"{self.text} needs the column {name!r}, in y or in X. "
                    + did_you_mean(name, found)
                )
            if found[name].dtype.kind not in "biuf":
                raise GlassfitError(f"{self.text} needs counts, but {name!r} is not numeric.")
            cells.append(found[name].to_numpy(float, na_value=np.nan))
        successes, failures = (run_steps(steps, cells.__getitem__) for steps in self.counts)
        valid = (np.minimum(successes, failures) >= 0) & np.isfinite(successes + failures)
        if (invalid := ~valid & ~np.isnan(cells).any(axis=0)).any():
            row = row_label(frame.index, int(invalid.argmax()))
            raise GlassfitError(f"{self.text} has a negative or infinite count in {row}.")
        return successes, failures

    def proportions(self, y: Any, index: "pd.Index[Any]") -> Floats:
        """Return the share of successes in rows to score, from both counts or as it is given."""
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            successes, failures = self.read_counts(pd.DataFrame(index=index), y)
            with np.errstate(invalid="ignore"):  # a row without trials is reported as missing
                y = pd.Series(successes / (successes + failures), index, name=self.text)
        name, shares = as_target(y, index)
        if name in self.names or ((shares < 0) | (shares > 1)).any():
            raise GlassfitError(
                f"The model predicts the proportion of successes in {self.text}. To score it, pass "
                "those proportions, or a frame of the columns in cbind()."
            )
        return shares


def read_left_side(node: Node) -> LeftSide:
    """Return the left side that a node stands for."""
    node, names = without_brackets(node), list[str]()

    def position(name: str) -> int:
        if name not in names:
            names.append(name)
        return names.index(name)

    compiler, text = Compiler(("T", "F", "pi"), position), written(node)
    match node:
        case Word(name) | Call("C" | "factor" | "as.factor" | "I", (Word(name),), ()):
            return LeftSide(name, (name,))
        case Call(_, arguments, keywords) if function_of(node) == "cbind":
            counts = tuple(map(compiler.steps, (*arguments, *dict(keywords).values())))
            operations = [{step.operation for step in steps} for steps in counts]
            if len(counts) != 2 or any(
                "column" not in o or o & {"text", *STATISTICS} for o in operations
            ):
                raise GlassfitError("Write two counts, as in cbind(successes, trials - successes).")
            return LeftSide(text, tuple(names), counts=counts)
    transform = compiler.steps(node)
    if len(names) != 1:
        raise GlassfitError(
            "The left side must be the target, or a function of the target alone such as log(y). "
            f"Compute {text} before fitting, or move the other columns into offset()."
        )
    return LeftSide(text, tuple(names), transform)
