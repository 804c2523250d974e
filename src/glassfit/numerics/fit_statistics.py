"""R², adjusted R², the log likelihood, AIC and BIC, in R's conventions.

`fit_statistics` describes one model. The other functions also take arrays, with one entry for each
model in a table of candidates.
"""

from typing import TypeVar

import numpy as np

from glassfit.numerics.arrays import Floats

Values = TypeVar("Values", float, Floats)


def fit_statistics(
    *,
    rows: float,
    parameters: float,
    null_parameters: int,
    deviance: float,
    null_deviance: float,
    log_likelihood: float,
    known_dispersion: bool = False,
    fewest_df: float = 0.0,
) -> dict[str, float]:
    """Compare a model that has `parameters` coefficients, its intercept included, with the null.

    For least squares, the two deviances are the residual and the total sum of squares. R² is NaN if
    the null deviance is zero. Sigma and adjusted R² are NaN unless the residual degrees of freedom
    are positive and at least `fewest_df`. AIC and BIC count an estimated dispersion (or residual
    variance) as one more parameter.

    The keys are those of `statistics_`, in order. The overall test depends on the kind of model, so
    `f` and `f_p_value` are NaN until the caller sets them.
    """
    df_residual = rows - parameters
    df = df_residual if df_residual > 0 and df_residual >= fewest_df else np.nan
    unexplained = deviance / (null_deviance or np.nan)
    aic, bic = information_criteria(log_likelihood, parameters + (not known_dispersion), rows)
    return {
        "sigma": float(np.sqrt(deviance / df)),
        "r2": 1 - unexplained,
        "adj_r2": adjusted_r2(unexplained, df, rows - null_parameters),
        "f": np.nan,
        "f_p_value": np.nan,
        "log_likelihood": float(log_likelihood),
        "aic": float(aic),
        "bic": float(bic),
        "df_model": parameters - null_parameters,
        "df_residual": df_residual,
    }


def gaussian_log_likelihood(rss: Values, rows: float, log_weight_sum: float = 0.0) -> Values:
    """Return the normal log likelihood at its maximum, where σ² is `rss` / `rows`.

    If row i has variance σ²/wᵢ, pass the sum of log wᵢ as `log_weight_sum`. An exact fit has no
    maximum, so pass NaN as its `rss`.
    """
    return (log_weight_sum - rows * (np.log(2 * np.pi * rss / rows) + 1)) / 2


def information_criteria(
    log_likelihood: Values, parameters: Values, rows: float
) -> tuple[Values, Values]:
    """Return AIC and BIC. `parameters` counts all that was estimated, including a variance."""
    deviance = -2 * log_likelihood
    return deviance + 2 * parameters, deviance + np.log(rows) * parameters


def adjusted_r2(unexplained: Values, df_residual: Values, df_null: float) -> Values:
    """Return adjusted R² from 1 − R² and the residual degrees of freedom of the model and null."""
    return 1 - unexplained * df_null / df_residual
