"""Pairwise differences between the levels of a category, as in R's `pairs(emmeans(...))`."""

from itertools import compress
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from glassfit.core.estimates import Estimates
from glassfit.core.options import check_choice, check_level
from glassfit.errors import GlassfitError, did_you_mean, listing, warn
from glassfit.models.linear.inference import coefficient_table
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.formulas.design import Design

# Each of Tukey's p-values is a double integral.
_MOST_LEVELS_FOR_TUKEY, _MOST_LEVELS = 50, 200
_MOST_GRID_CELLS = 50_000_000


def pairwise_table(model: Estimates, name: Any, adjust: str, level: float | None) -> pd.DataFrame:
    """Return the result of `Estimator.contrasts`."""
    level = model.level if level is None else level
    check_level(level)
    check_choice("adjust", adjust, ("tukey", "holm", "bonferroni", "none"))
    j, column = _category(model, name)
    most = _MOST_LEVELS_FOR_TUKEY if adjust == "tukey" else _MOST_LEVELS
    if len(column.levels) > most:
        raise GlassfitError(
            f"{column.name!r} has {len(column.levels):,} levels. Pairwise contrasts are limited to "
            f"{_MOST_LEVELS_FOR_TUKEY} with Tukey's correction, and {_MOST_LEVELS} with others.",
            "adjust",
        )
    means, (first, second) = _mean_terms(model.design, j), np.triu_indices(len(column.levels), 1)
    differences = means[first] - means[second]
    labels = [
        f"{column.labels[a]} - {column.labels[b]}" for a, b in zip(first, second, strict=True)
    ]
    lost = model.basis.broken_aliases(model.basis.origin + differences).any(axis=1)
    lost |= ~np.isfinite(differences).all(axis=1)
    combinations = np.pad(np.nan_to_num(differences), ((0, 0), (int(model.basis.intercept), 0)))
    frames = []
    for block in np.split(model.in_each_block(combinations), model.blocks):
        estimate = np.where(lost | model.unbounded(block), np.nan, block @ model.solution)
        std = np.where(lost, np.nan, model.std(block))
        frame, tested = coefficient_table(estimate, std, model.df, level), ~np.isnan(std)
        if untested := listing(compress(labels, ~tested)):
            warn(
                f"These contrasts have no test: {untested}. The cause may be an aliased term, a "
                "combination of levels with no rows, separation, an exact fit or too few clusters."
            )
        if tested.sum() > 1 and adjust != "none":
            count = len({*first[tested], *second[tested]})
            frame.loc[tested] = _adjusted(frame[tested], adjust, count, model.df, level)
        frames.append(frame)
    result = pd.concat(frames).set_axis(model.index(labels, "contrast"))
    result.attrs = {"adjust": adjust, "df_residual": model.df}
    return result


def _category(model: Estimates, name: Any) -> tuple[int, Categorical]:
    columns = model.design.columns
    names = [str(column.name) for column in columns]
    if str(name) not in names:
        raise GlassfitError(f"The model has no column {name!r}. {did_you_mean(name, names)}")
    column = columns[j := names.index(str(name))]
    if column.name in model.absorbed:
        raise GlassfitError(
            f"The fixed effects of {name!r} are absorbed, so they have no tests. Write C({name}) "
            "before the | in the formula instead."
        )
    if not isinstance(column, Categorical):
        raise GlassfitError(
            f"{name!r} is numeric, so it has no levels to compare. To make it a category, write "
            f"C({name}) in the formula."
        )
    if not any(j in owners for owners in model.design.owners):
        raise GlassfitError(f"No term of the model uses {name!r}.")
    return j, column


def _grid_values(column: Column) -> Floats:
    """Return the values to average over: every level, both values of an indicator, or the mean."""
    if isinstance(column, Categorical):
        return np.arange(len(column.levels), dtype=float)
    if column.whole and column.high - column.low == 1:
        return np.array([column.low, column.high])
    return np.array([column.mean])


def _mean_terms(design: Design, j: int) -> Floats:
    """Return each level's mean terms (levels, terms), with zero for the other columns' terms."""
    columns = design.columns
    means = np.zeros((len(_grid_values(columns[j])), design.width))
    partners: set[int] = set()
    for product, place in zip(design.products, design.places, strict=True):
        if j not in product.owners:
            continue
        owners = [j, *(i for i in product.owners if i != j)]
        partners.update(owners[1:])
        axes = [_grid_values(columns[i]) for i in owners]
        if prod(map(len, axes)) * len(place) > _MOST_GRID_CELLS:
            raise GlassfitError("The interactions have too many combinations of levels to average.")
        grid = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
        terms = product.evaluate(columns, dict(zip(owners, grid, strict=True)))
        means[:, place] = terms.reshape(len(place), len(means), -1).mean(axis=2).T
    if partners:
        others = listing(columns[i].name for i in sorted(partners))
        warn(
            f"{columns[j].name!r} interacts with {others}, so its contrasts vary. These give other "
            "categories' levels equal weight, and hold numbers at their means."
        )
    return means


def _adjusted(
    frame: pd.DataFrame, adjust: str, levels: int, df: float, level: float
) -> pd.DataFrame:
    """Correct the p-values and intervals. Holm's method has no intervals, so takes Bonferroni's."""
    raw, count = frame["p_value"].to_numpy(), len(frame)
    p_values = np.minimum(raw * count, 1)
    factor = critical_t(1 - (1 - level) / count, df)
    if adjust == "holm":
        order = np.argsort(raw)
        p_values[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(count, 0, -1)), 1)
    elif adjust == "tukey":
        ranges = np.sqrt(2) * frame["statistic"].abs().to_numpy()
        # The integral loses its digits in the far tail, where Bonferroni's bound is close.
        bound = np.minimum(raw * levels * (levels - 1) / 2, 1)
        p_values, large = bound.copy(), bound > 1e-10
        p_values[large] = stats.studentized_range.sf(ranges[large], levels, df)
        p_values = np.clip(p_values, raw, bound)
        factor = stats.studentized_range.ppf(level, levels, df) / np.sqrt(2)
    estimate, half_width = frame["estimate"], factor * frame["std_error"]
    return frame.assign(p_value=p_values, lower=estimate - half_width, upper=estimate + half_width)
