"""Generalised linear models against statsmodels, from a raw frame to a table of coefficients.

Each is timed on a whole table. Its error is measured on a fifth of the rows after a fit to the
rest: the log loss for whether the target is above its median, and the RMSE otherwise.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import geometric_mean, load_table, parser, print_table, recorded_errors, show, timed
from sklearn.metrics import log_loss, root_mean_squared_error

import glassfit as gf

LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


def ours(family: str, X: pd.DataFrame, y: Any) -> tuple[Any, Any]:
    model: Any = gf.LogisticRegression()
    if family != "logistic":
        model = gf.GLMRegressor().set_params(family=family, dispersion="estimate")
    return model.fit(X, y), model.coefficients_


def dummies(X: pd.DataFrame) -> Any:
    return sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float), has_constant="add")


def theirs(family: str, X: pd.DataFrame, y: Any) -> tuple[Any, Any]:
    fit = sm.GLM(y, dummies(X), FAMILIES[family]).fit(scale="X2" if family == "poisson" else None)
    return fit, pd.concat([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()], axis=1)


def error_ratio(family: str, X: pd.DataFrame, y: Any) -> float:
    test = np.random.default_rng(0).permutation(len(y)) < len(y) // 5
    model, peer = (fit(family, X[~test], y[~test])[0] for fit in (ours, theirs))
    expected = peer.predict(dummies(X).loc[test, peer.params.index])
    if family == "logistic":
        return log_loss(y[test], model.predict_proba(X[test])) / log_loss(y[test], expected)
    error = partial(root_mean_squared_error, y[test])
    return error(model.predict(X[test])) / error(expected)


def main() -> None:
    data = parser(__doc__).parse_args().data
    warnings.simplefilter("ignore")
    names = recorded_errors(data).index
    times, errors = (pd.DataFrame(np.nan, names, list(FAMILIES)) for _ in range(2))
    for name in names:
        X, target = load_table(data, name)
        for family in FAMILIES:
            y = (target > target.median()).astype(int) if family == "logistic" else target
            if (family != "gaussian" and y.min() < 0) or (family == "gamma" and y.min() == 0):
                continue
            own, peer = (timed(partial(fit, family, X, y))[0] for fit in (ours, theirs))
            times.loc[name, family] = own / peer
            errors.loc[name, family] = error_ratio(family, X, y)
    for what, ratios, most in (("time", times, 1.0), ("error", errors, 1.02)):
        print_table(ratios.rename_axis(f"{what} over statsmodels'"))
        for family, mean in geometric_mean(ratios).items():
            show(f"{family}: {what}, geometric mean", mean, "× peer", most=most)
        print()


if __name__ == "__main__":
    main()
