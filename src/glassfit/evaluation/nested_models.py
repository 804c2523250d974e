"""Compare nested models with an F test, a likelihood-ratio test or a Wald test."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimates import Estimates, JointTest
from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.errors import GlassfitError
from glassfit.evaluation.nesting import check_comparable, embedding, refuse_rows
from glassfit.numerics.arrays import Floats


def anova(smaller: Any, larger: Any, *more: Any) -> pd.DataFrame:
    """Test whether a larger model fits better than a smaller one that is nested in it.

    The test is the F test for least squares and for a GLM whose dispersion is estimated. It is the
    likelihood-ratio test for other GLMs. If the larger model has robust or clustered standard
    errors, it is the Wald test with that covariance.

    Parameters
    ----------
    smaller, larger : LinearRegression, LogisticRegression or GLMRegressor
        Models that were fitted to the same rows, with the same target, family, offset and weights.
        The smaller must be a special case of the larger. Other models raise an error.
    *more : LinearRegression, LogisticRegression or GLMRegressor
        Still larger models. As in R, every F test then uses the last model's residual variance.

    Returns
    -------
    DataFrame
        A row for each model, with `df_residual`, `deviance` and `log_likelihood`. For least
        squares, the deviance is the residual sum of squares. `df`, `statistic` and `p_value`
        compare a model with the one above it, so they are NaN in the first row. `attrs["test"]`
        names the test.

    See Also
    --------
    LinearRegression.test : Test a hypothesis without fitting a second model.
    compare : Compare any models by cross-validation.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> smaller = gf.LinearRegression(formula="bmi").fit(X, y)
    >>> larger = gf.LinearRegression(formula="bmi + age + sex").fit(X, y)
    >>> gf.anova(smaller, larger)["df_residual"].tolist()
    [440.0, 438.0]
    """
    given = (smaller, larger, *more)
    if not all(map(is_glassfit_model, given)):
        raise GlassfitError("anova needs fitted glassfit models, each as its own argument.")
    models = [FittedModel(model) for model in given]
    fits = [model.estimates() for model in models]
    if any(fit.measures.penalised for fit in fits):
        raise GlassfitError(
            "Firth's penalty differs from one model to another, so anova cannot compare such fits. "
            "Use the larger model's test method."
        )
    last, rows, name = fits[-1], [(np.nan, np.nan, np.nan)], ""
    if any(fit.errors != last.errors for fit in fits if fit.robust or fit is not fits[0]):
        kinds = " and ".join(dict.fromkeys(fit.errors for fit in fits))
        raise GlassfitError(
            f"The models have different standard errors ({kinds}). Fit them with the same "
            "covariance and cluster."
        )
    for pair, (small, large) in zip(pairwise(models), pairwise(fits), strict=True):
        check_comparable(*pair)
        matrix = embedding(small, large)
        df = round(small.measures.df_residual - large.measures.df_residual)
        if df <= 0:
            raise GlassfitError(
                "The second model has no more estimated coefficients than the first, so there is "
                "nothing to test. Put the smaller model first."
            )
        test, name = _wald(small, large, matrix) if last.robust else _ratio(small, large, last, df)
        rows.append((df, test.statistic, test.p_value))
    columns = ("df_residual", "deviance", "log_likelihood")
    frame = pd.DataFrame(
        {column: [float(getattr(fit.measures, column)) for fit in fits] for column in columns},
        pd.RangeIndex(1, len(fits) + 1, name="model"),
    )
    # Absorbed effects leave their singletons out of the likelihood, so it is then of other rows.
    counts = [fit.measures.count for fit in fits]
    frame.loc[~np.isclose(counts, counts[0]), "log_likelihood"] = np.nan
    frame[["df", "statistic", "p_value"]] = np.array(rows)
    frame.attrs = {"test": name}
    return frame


def _ratio(small: Estimates, large: Estimates, last: Estimates, df: int) -> tuple[JointTest, str]:
    """Return the test that is based on the gain in likelihood."""
    a, b, dispersion = small.measures, large.measures, last.measures.dispersion
    gain, size = a.deviance - b.deviance, a.null_deviance
    if a.own_shape:
        gain, size, dispersion = 2 * (b.log_likelihood - a.log_likelihood), a.count, None
    if gain < -1e-6 * size:
        refuse_rows("the larger model fits worse, which is impossible on the same rows")
    if np.isnan(gain) or not (dispersion is None or dispersion > 0):
        raise GlassfitError(
            "The larger model fits the rows exactly, or has no degrees of freedom left, so there "
            "is no test."
        )
    if dispersion is None:
        return JointTest.of(max(gain, 0.0), df, np.inf), "likelihood ratio (chi-squared)"
    return JointTest.of(max(gain, 0.0) / dispersion, df, last.measures.df_residual), "F"


def _wald(small: Estimates, large: Estimates, matrix: Floats) -> tuple[JointTest, str]:
    """Test that the larger model's coefficients lie in the span of `matrix`."""
    if set(small.absorbed) != set(large.absorbed):
        raise GlassfitError(
            "Absorbed fixed effects have no robust covariance, so they cannot be tested with one. "
            "Absorb the same columns in both models, and write the tested one as C(column)."
        )
    basis = large.basis
    outside = np.linalg.qr(basis.triangle @ matrix, mode="complete")[0][:, matrix.shape[1] :]
    restrictions = np.zeros((outside.shape[1], len(basis.kept)))
    restrictions[:, basis.kept] = outside.T @ basis.triangle
    restrictions = large.in_each_block(restrictions)
    chi_squared = large.chi_squared(restrictions, restrictions @ large.solution)
    test = JointTest.of(chi_squared, len(restrictions), large.df)
    return test, f"Wald ({test.distribution})"
