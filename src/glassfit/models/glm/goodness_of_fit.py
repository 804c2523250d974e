"""The deviance and likelihood of a fitted GLM, and the statistics that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.numerics.fit_statistics import fit_statistics


@dataclass(frozen=True)
class GoodnessOfFit:
    """How well a model with `parameters` coefficients fits rows of total weight `count`.

    `df` is the degrees of freedom of the estimated dispersion. It is infinite if that is known.
    `shape_parameters` is 1 if theta or the Tweedie power was estimated, which AIC and BIC count.
    `rows` is the number of rows that have a positive weight. Version 0.1 did not save it.
    """

    saved_name = "Likelihood"

    count: float
    parameters: int
    null_parameters: int
    deviance: float
    null_deviance: float
    log_likelihood: float
    dispersion: float = 1.0
    df: float = np.inf
    shape_parameters: int = 0
    rows: int | None = None

    @property
    def known_dispersion(self) -> bool:
        return self.df == np.inf

    def statistics(self) -> dict[str, float]:
        """Return the statistics that follow from the likelihood."""
        fit = fit_statistics(
            rows=self.count,
            parameters=self.parameters,
            null_parameters=self.null_parameters,
            deviance=self.deviance,
            null_deviance=self.null_deviance,
            log_likelihood=self.log_likelihood,
            known_dispersion=self.known_dispersion,
        )
        df_model, df_residual = fit["df_model"], fit["df_residual"]
        chi_squared = max(self.null_deviance - self.deviance, 0) / self.dispersion
        f = chi_squared / (df_model or np.nan)
        fit["aic"] += 2 * self.shape_parameters
        fit["bic"] += float(np.log(self.count)) * self.shape_parameters
        return {
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.dispersion,
            **fit,
            "f": f,
            "f_p_value": f_p_value(f, df_model, self.df),
            "df_residual": int(df_residual) if df_residual % 1 == 0 else df_residual,
        }


def f_p_value(f: float, terms: float, df: float) -> float:
    """Return the p-value of an F test, which is a χ² test if `df` is infinite."""
    return float(special.chdtrc(terms, f * terms) if df == np.inf else special.fdtrc(terms, df, f))
