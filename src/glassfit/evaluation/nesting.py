"""Check that one model is a special case of another, and that both were fitted to the same rows.

Neither model keeps its rows. The terms are compared as functions, on generated rows. The training
rows are compared by their sums and cross-products, which do not depend on their order.
"""

from typing import NoReturn

import numpy as np

from glassfit.core.estimates import Estimates
from glassfit.core.fitted_model import FittedModel
from glassfit.errors import GlassfitError, listing, warn
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, Numeric
from glassfit.tables.target import Classes

_TOLERANCE = 1e-6


def refuse_rows(difference: str) -> NoReturn:
    """Raise the error for models that were fitted to different rows."""
    raise GlassfitError(
        f"The models were fitted to different rows: {difference}. Fit both to the same rows, with "
        "the same target and weights. If values are missing, drop those rows first."
    )


def check_comparable(smaller: FittedModel, larger: FittedModel) -> None:
    """Refuse models whose likelihoods are not of the same observations."""
    small, large = smaller.estimates(), larger.estimates()
    for ours, theirs, what in zip(
        _setting(small),
        _setting(large),
        ("families or links", "left sides", "offsets", "exposures"),
        strict=True,
    ):
        if ours != theirs:
            raise GlassfitError(
                f"The models are not nested, because their {what} differ: {ours} and {theirs}."
            )
    if smaller.training_rows != larger.training_rows:
        refuse_rows(f"one has {smaller.training_rows:,} and the other {larger.training_rows:,}")
    a, b = small.measures, large.measures
    same_effects = set(small.absorbed) == set(large.absorbed)
    if same_effects and not np.isclose(a.count, b.count, rtol=1e-9, atol=0):
        refuse_rows("their weights differ")
    if not (same_effects or a.family == "gaussian" or np.isclose(a.count, b.count, rtol=1e-9)):
        refuse_rows("the fixed effects of one fit some rows perfectly, which leaves those out")
    first, second = smaller.target, larger.target
    if isinstance(first, Classes) or isinstance(second, Classes):
        same = (
            isinstance(first, Classes)
            and isinstance(second, Classes)
            and (
                len(first.shares) == len(second.shares)
                and np.allclose(first.shares, second.shares, rtol=1e-9, atol=0)
            )
        )
    else:
        spread = np.sqrt(a.null_deviance / a.count) if a.family == "gaussian" else 0.0
        same = bool(np.isclose(first.mean, second.mean, rtol=1e-9, atol=1e-9 * spread))
    if (
        same
        and same_effects
        and small.design.intercept == large.design.intercept
        and not a.own_shape
    ):
        same = bool(np.isclose(a.null_deviance, b.null_deviance, rtol=_TOLERANCE, atol=0))
    if not same:
        refuse_rows("their targets or weights differ")
    if (
        a.family != "gaussian"
        and "y" not in (first.name, second.name)
        and first.name != second.name
    ):
        warn(
            f"The targets have different names, {first.name!r} and {second.name!r}. The test is "
            "valid only if they have the same values."
        )
    others = {column.name: column for column in large.design.columns}
    for column in small.design.columns:
        if column.name in others and not _same_cells(column, others[column.name]):
            refuse_rows(f"their values of {column.name!r} differ")


def _setting(model: Estimates) -> tuple[object, ...]:
    design, exposure = model.design, model.measures.exposure
    side = design.transform.text if design.transform else "the target itself"
    offset = design.offset.name if design.offset else "none"
    return model.measures.family, side, offset, "none" if exposure is None else repr(exposure)


def _same_cells(a: Column, b: Column) -> bool:
    if isinstance(a, Numeric) and isinstance(b, Numeric):
        ours, theirs = ([c.mean, c.low, c.high] for c in (a, b))
        close = np.allclose(ours, theirs, rtol=1e-12, atol=_TOLERANCE * (a.high - a.low))
        return a.gaps == b.gaps and bool(close)
    if isinstance(a, Categorical) and isinstance(b, Categorical):
        shares = dict(zip(b.levels, b.shares, strict=True))
        return bool(np.allclose(a.shares, [shares.get(x, 0) for x in a.levels], rtol=1e-9, atol=0))
    return True


def embedding(small: Estimates, large: Estimates) -> Floats:
    """Return M, such that the smaller model's terms are the larger's times M.

    Both are centred, and without their aliased terms.
    """
    for name in set(small.absorbed) ^ set(large.absorbed):
        other = (large if name in small.absorbed else small).design
        alone = [other.columns[owners[0]] for owners in other.owners if len(owners) == 1]
        if any(column.name == name and isinstance(column, Categorical) for column in alone):
            raise GlassfitError(
                f"One model absorbs {name!r} and the other has terms for it, so anova cannot "
                "check that they are nested. Write it in the same way in both."
            )
    if extra := [name for name in small.absorbed if name not in large.absorbed]:
        _refuse_terms(f"the fixed effects of {listing(extra)}")
    full = _by_name(small, large)
    if full is None:
        full = _by_value(small, large)
    kept, aliases = large.basis.kept, large.basis.aliases
    matrix = full[kept]
    if len(aliases.terms):
        matrix = matrix + aliases.combinations.T @ full[aliases.terms]
    # With fixed effects, the triangle depends on which are absorbed, and on a Poisson model's fit.
    gaussian = small.measures.family == "gaussian"
    if (
        matrix.size
        and set(small.absorbed) == set(large.absorbed)
        and (gaussian or not large.absorbed)
    ):
        whitened = large.basis.triangle @ matrix @ small.basis.root[small.basis.kept]
        if not np.allclose(whitened.T @ whitened, np.eye(small.basis.rank), rtol=0, atol=1e-4):
            refuse_rows("the values of their shared terms differ, or else they are not nested")
        if gaussian:
            _check_projection(small, large, matrix)
    return matrix


def _check_projection(small: Estimates, large: Estimates, matrix: Floats) -> None:
    """On the same rows, the residual sum of squares falls by the distance between the fits."""
    change = large.solution[large.basis.kept] - matrix @ small.solution[small.basis.kept]
    distance = np.sum((large.basis.triangle @ change) ** 2)
    fall = small.measures.deviance - large.measures.deviance
    if abs(distance - fall) > 1e-5 * small.measures.deviance + 1e-12 * small.measures.null_deviance:
        refuse_rows("their targets are not paired with the same values of the columns")


def _refuse_terms(missing: str) -> NoReturn:
    raise GlassfitError(
        f"The models are not nested: the second cannot reproduce {missing}. Put the smaller model "
        "first, and include all its terms in the larger. To compare other models, use compare."
    )


def _by_name(small: Estimates, large: Estimates) -> Floats | None:
    """Return M for all the larger model's terms, if it has each of the smaller's by name."""
    places = {name: i for i, name in enumerate(large.design.coefficient_names)}
    matrix = np.zeros((len(large.basis.kept), len(small.basis.kept)))
    for k, name in enumerate(small.design.coefficient_names):
        if name in places:
            matrix[places[name], k] = 1
        elif small.basis.kept[k] and not (large.absorbed and name == "(Intercept)"):
            return None
    if large.basis.intercept:
        first = int(small.basis.intercept)
        matrix[0, first:] += large.basis.origin @ matrix[1:, first:] - small.basis.origin
    return matrix[:, small.basis.kept]


def _by_value(small: Estimates, large: Estimates) -> Floats:
    """Return M by regressing one design on the other, as for x within poly(x, 2) or C(x)."""
    models, rows = (small, large), 2_000 + 10 * large.design.width
    generator, drawn = np.random.default_rng(0), {}
    columns = [column for model in models for column in model.design.columns]
    for column in sorted(columns, key=lambda column: isinstance(column, Numeric)):
        if column.name not in drawn:
            drawn[column.name] = column, _draw(column, generator, rows)

    def terms(model: Estimates) -> Floats:
        cells = [_recoded(*drawn[column.name], column) for column in model.design.columns]
        with np.errstate(all="ignore"):
            return model.basis.centred(model.design.design(np.reshape(cells, (-1, rows)).T))

    wanted, given = terms(small)[:, small.basis.kept], terms(large)
    if large.absorbed:
        given = np.column_stack([given, np.ones(rows)])
    defined = np.isfinite(wanted).all(axis=1) & np.isfinite(given).all(axis=1)
    wanted, given = wanted[defined], given[defined]
    sizes = np.abs(given).max(axis=0, initial=0)
    sizes[sizes == 0] = 1
    matrix = np.linalg.lstsq(given / sizes, wanted, rcond=1e-11)[0] / sizes[:, None]
    error = np.abs(wanted - given @ matrix).max(axis=0, initial=0)
    outside = error >= _TOLERANCE * np.abs(wanted).max(axis=0, initial=0)
    if outside.any() or len(given) <= 2 * given.shape[1]:
        names = np.array(small.design.coefficient_names)[small.basis.kept]
        _refuse_terms(listing((names[outside] if outside.any() else names).tolist()))
    return matrix[: len(large.basis.kept)]


def _draw(column: Column, generator: np.random.Generator, rows: int) -> Floats:
    """Return coded cells that cover a column's values."""
    if isinstance(column, Categorical):
        return generator.integers(len(column.levels), size=rows).astype(float)
    # Many values are near the two ends, because a skewed column has its knots there.
    cells = column.low + (column.high - column.low) * generator.beta(0.2, 0.2, rows)
    if column.whole:
        cells = np.round(cells)
    return np.where(generator.random(rows) < 0.1 * bool(column.gaps), np.nan, cells)


def _recoded(source: Column, cells: Floats, column: Column) -> Floats:
    """Return the same cells in another model's coding of the column."""
    if not isinstance(source, Categorical):
        return cells
    if isinstance(column, Categorical):
        codes = [float(column.levels.index(level)) for level in source.levels]
    else:
        codes = [float(x) if isinstance(x, int | float) else np.nan for x in source.levels]
    return np.array(codes)[cells.astype(int)]
