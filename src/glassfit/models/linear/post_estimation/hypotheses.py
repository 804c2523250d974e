"""Wald tests of linear hypotheses about the coefficients, as in R's `car::linearHypothesis`."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimates import Estimates, JointTest
from glassfit.core.options import check_level
from glassfit.errors import GlassfitError, listing
from glassfit.models.linear.inference import coefficient_table
from glassfit.models.linear.post_estimation.hypothesis_text import read_hypotheses
from glassfit.numerics.arrays import Floats


def hypothesis_table(model: Estimates, given: tuple[Any, ...], level: float | None) -> pd.DataFrame:
    """Return the result of `Estimator.test`."""
    level = model.level if level is None else level
    check_level(level)
    texts = [
        text for each in given for text in (each if pd.api.types.is_list_like(each) else [each])
    ]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise GlassfitError("Give each hypothesis as text, such as 'a - b = 0'.")
    absorbed = [str(name) for name in model.absorbed]
    rows = np.vstack([read_hypotheses(text, model.names, absorbed) for text in texts])
    if aliased := listing(compress(model.names, rows[:, :-1].any(axis=0) & ~model.kept)):
        others = "the other terms" + " and the absorbed fixed effects" * bool(absorbed)
        raise GlassfitError(
            f"The hypothesis names {aliased}, which is aliased: it is constant or is determined by "
            f"{others}, so it has no estimate."
        )
    rows = _independent(rows)
    combinations = rows[:, :-1] @ model.uncentring
    values = combinations @ model.solution + rows[:, -1]
    chi_squared = model.chi_squared(combinations, values)
    if len(rows) == 1:
        frame = coefficient_table(values, model.std(combinations), model.df, level)
        distribution = "z" if np.isinf(model.df) else "t"
    else:
        frame = coefficient_table(np.full(1, np.nan), np.full(1, np.nan), model.df, level)
        joint = JointTest.of(chi_squared, len(rows), model.df)
        frame["statistic"], frame["p_value"], distribution = joint
    frame.index = pd.Index([", ".join(text.strip() for text in texts)], name="hypothesis")
    frame.attrs = {"distribution": distribution, "df": len(rows), "df_residual": model.df}
    return frame


def _independent(rows: Floats) -> Floats:
    """Drop the equations that follow from earlier ones, and refuse those that contradict them."""

    def rank(matrix: Floats) -> int:
        matrix = matrix[:, matrix.any(axis=0)]
        matrix = matrix / np.abs(matrix).max(axis=0)
        return int(np.linalg.matrix_rank(matrix / np.abs(matrix).max(axis=1)[:, None]))

    if (count := rank(rows[:, :-1])) == len(rows):
        return rows
    if rank(rows) > count:
        raise GlassfitError("The hypotheses contradict each other, so they cannot all be true.")
    chosen: list[int] = []
    for i in range(len(rows)):
        if rank(rows[[*chosen, i], :-1]) > len(chosen):
            chosen.append(i)
    return rows[chosen]
