"""`covariance_`, `test` and `contrasts`, which three estimators take as their own members.

They are functions because those estimators have no base class in common except `Estimator`.
"""

from typing import Any

import pandas as pd

from glassfit.core.estimator import Estimator
from glassfit.core.fitted_model import FittedModel
from glassfit.models.linear.post_estimation.hypotheses import hypothesis_table
from glassfit.models.linear.post_estimation.level_contrasts import pairwise_table
from glassfit.tables.conversion import Name


def covariance(self: Estimator[Any]) -> pd.DataFrame:
    """The covariance of the coefficients, with the index of `coefficients_` on both sides.

    It is robust or clustered if the standard errors are. A term without a standard error has
    NaN.
    """
    return FittedModel(self).estimates().covariance()


def wald_test(self: Estimator[Any], *hypotheses: Any, level: float | None = None) -> pd.DataFrame:
    """Test a linear hypothesis about the coefficients, or several jointly, with a Wald test.

    The test uses the model's own standard errors: classical, robust or clustered.

    Parameters
    ----------
    *hypotheses : str or list of str
        Equations such as `"a - b = 0"` or `"2 * g[x] = a:b + 1"`, with the terms' names as in
        `coefficients_`. With more than two classes, write `class:term`.
    level : float, default=None
        The confidence level. The default is the model's.

    Returns
    -------
    DataFrame
        One row, with the columns of `coefficients_`. For one equation, `estimate` is its left
        side minus its right, and `statistic` is t or z. For several, there are only `statistic`
        (F or χ²) and `p_value`. `attrs` has the `distribution`, `df` and `df_residual`.

    See Also
    --------
    glassfit.anova : Compare nested models.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"dose": [1, 2, 3, 4]})
    >>> model = gf.LinearRegression().fit(X, [3, 5, 7, 13])
    >>> model.test("dose = 2")["estimate"].round(1).tolist()
    [1.2]
    """
    return hypothesis_table(FittedModel(self).estimates(), hypotheses, level)


def contrasts(
    self: Estimator[Any], column: Name, *, adjust: str = "tukey", level: float | None = None
) -> pd.DataFrame:
    """Compare each pair of a category's levels, with a correction for the number of pairs.

    The differences are on the scale of the coefficients, as in R's emmeans.

    Parameters
    ----------
    column : str or int
        The name of a categorical column.
    adjust : {"tukey", "holm", "bonferroni", "none"}, default="tukey"
        The correction of the p-values and intervals. "holm" has Bonferroni's intervals.
    level : float, default=None
        The confidence level for all the intervals together. The default is the model's.

    Returns
    -------
    DataFrame
        A row for each pair, such as `a - b`, with the columns of `coefficients_`.

    See Also
    --------
    glassfit.anova : Test all the levels at once.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"diet": list("aabbcc")})
    >>> model = gf.LinearRegression().fit(X, [1, 3, 4, 6, 8, 10])
    >>> model.contrasts("diet")["estimate"].round(1).to_dict()
    {'a - b': -3.0, 'a - c': -7.0, 'b - c': -4.0}
    """
    return pairwise_table(FittedModel(self).estimates(), column, adjust, level)
