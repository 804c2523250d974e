"""The step after every fit: its uncertainty, its statistics, and warnings about its reliability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glassfit.errors import counted, listing
from glassfit.models.linear.selection import resampling
from glassfit.models.linear.selection.preparation import Prepared
from glassfit.models.linear.selection.resampling import Procedure, Uncertainty
from glassfit.models.linear.selection.standardise import LinearFit
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.fit_statistics import fit_statistics, gaussian_log_likelihood
from glassfit.tables.formulas.design import PlainTerms

_MIN_RELIABLE_ROWS = 20


@dataclass(frozen=True)
class Assessment:
    """Everything that is stored about a fit apart from its coefficients."""

    saved_name = "Assessment"

    terms: PlainTerms
    estimated: Bools  # false for each redundant term
    deviations: Floats  # the standard deviation of each term
    uncertainty: Uncertainty
    resamples: int
    rss: float  # zero if it is only rounding error
    total_squares: float

    def mask_redundant(self, values: Floats) -> Floats:
        """Return values (..., terms) with NaN for each redundant term, and with 0 for −0."""
        return np.where(self.estimated, values + 0.0, np.nan)


def assess(
    table: Prepared, fit: LinearFit, resamples: int, procedure: Procedure, refit: Procedure
) -> Assessment:
    """Assess a fit by running the whole `procedure` on each fold and `refit` on each subsample."""
    uncertainty = resampling.estimate_uncertainty(
        table.sample, table.terms.groups, fit, procedure, refit, resamples=resamples
    )
    _warn(table, uncertainty)
    rows, packed = table.sample.n, table.sample.packed
    centred = packed[:, 1:] - np.outer(packed[:, 0], packed[:, 0] @ packed[:, 1:] / rows)
    deviations = np.linalg.norm(centred[:, :-1], axis=0) / np.sqrt(rows)
    rss = float(np.sum((centred @ np.append(-fit.coef, 1)) ** 2))
    magnitude = table.target_max + (np.abs(uncertainty.centre) + deviations) @ np.abs(fit.coef)
    rss = rss if rss > rows * (1e-14 * magnitude) ** 2 else 0.0
    total = rows * table.target_std**2
    return Assessment(table.terms, table.estimated, deviations, uncertainty, resamples, rss, total)


def coefficient_table(fit: LinearFit, assessment: Assessment) -> pd.DataFrame:
    """Return `coefficients_`. The intercept is treated as the mean where every term is zero."""
    uncertainty, origin = assessment.uncertainty, np.zeros((1, len(fit.coef)))
    of_intercept = [
        resampling.mean_std(fit, uncertainty, origin),
        *resampling.mean_interval(fit, uncertainty, origin, 0.95),
    ]
    of_terms = [
        np.linalg.norm(resampling.coef_error_root(fit, uncertainty), axis=1),
        *resampling.coef_interval(fit, uncertainty, 0.95),
    ]
    std_error, lower, upper = np.hstack([of_intercept, of_terms])
    if (assessment.estimated & ~uncertainty.estimable).any():
        std_error[0] = lower[0] = upper[0] = np.nan
    table = {
        "estimate": np.append(fit.intercept, assessment.mask_redundant(fit.coef)),
        "std_error": std_error,
        "statistic": np.nan,
        "p_value": np.nan,
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(table, pd.Index(["(Intercept)", *assessment.terms.names], name="term"))


def statistics(assessment: Assessment, rows: int, model_df: float) -> dict[str, float]:
    """Return `statistics_`, for a model with `model_df` effective coefficients and an intercept."""
    # The likelihood has no maximum for an exact fit.
    exact = assessment.rss == 0 or rows - 1 - model_df < 1
    result = fit_statistics(
        rows=rows,
        parameters=model_df + 1.0,
        null_parameters=1,
        deviance=assessment.rss,
        null_deviance=assessment.total_squares,
        log_likelihood=gaussian_log_likelihood(np.nan if exact else assessment.rss, rows),
        fewest_df=1,
    )
    del result["f_p_value"], result["df_model"]  # there is no valid test after selection
    return result | {"cv_rmse": assessment.uncertainty.errors.rms}


def _warn(table: Prepared, uncertainty: Uncertainty) -> None:
    remarks, distinct = table.remarks, counted(table.sample.distinct, "distinct row")
    if duplicates := table.sample.n - table.sample.distinct:
        remarks.remark(
            f"The table has {counted(duplicates, 'duplicate row')}. Duplicates count as "
            "observations, but they are always held out together. If they are accidental, drop "
            "them, because they narrow the intervals of the coefficients and of the mean."
        )
    if not uncertainty.df:
        remarks.caution(
            f"With {counted(int(table.estimated.sum()), 'term')} and only {distinct}, least "
            "squares would fit any target exactly. So the coefficients, the contributions and the "
            "mean have no intervals, and other columns might predict as well as those in use."
        )
    elif (collinear := table.estimated & ~uncertainty.estimable).any():
        names = [table.terms.names[term] for term in np.flatnonzero(collinear)]
        remarks.caution(
            "Some terms are exact linear combinations of each other (collinear). The data cannot "
            f"separate their effects, so their coefficients have no intervals: {listing(names)}."
        )
    if table.sample.distinct < _MIN_RELIABLE_ROWS:
        remarks.caution(f"With only {distinct}, the tuning and the intervals are imprecise.")
    elif uncertainty.errors.rms < 1e-5 * table.target_std:
        remarks.caution(
            "The columns predict the target almost exactly. Check that none of them was computed "
            "from the target (target leakage)."
        )
