"""The options of `GLMRegressor` that choose the distribution of the target, with their checks."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError
from glassfit.numerics.likelihoods import BinomialLink

FamilyName: TypeAlias = Literal[
    "gaussian", "poisson", "negative_binomial", "gamma", "tweedie", "binomial"
]

# The links that a family allows. The other families have only the log link.
_LINKS = {"gaussian": ("identity",), "binomial": ("logit", "probit")}


@dataclass(frozen=True)
class FamilyOptions:
    """The options as the user gave them. Making the record checks that they suit each other."""

    family: Any
    link: Any
    power: Any
    dispersion: Any
    exposure: Any

    def __post_init__(self) -> None:
        check_choice("family", self.family, get_args(FamilyName))
        check_choice("dispersion", self.dispersion, ("auto", "estimate"))
        links = _LINKS.get(self.family, ("log",))
        if not (isinstance(self.link, str) and self.link in ("auto", *links)):
            raise GlassfitError(
                f"The {self.family} family has the {' or '.join(links)} link, not {self.link!r}.",
                "link",
            )
        power = self.power
        valid = 1 < float(power) < 2 if isinstance(power, Real) else power == "estimate"
        if self.family == "tweedie" and not valid:
            raise GlassfitError(
                f"power must be strictly between 1 and 2, or 'estimate', not {self.power!r}. For a "
                "power of 1 use family='poisson', and for 2 use family='gamma'.",
                "power",
            )
        if "log" not in links and self.exposure is not None:
            raise GlassfitError(
                "An exposure needs the log link: use the family 'poisson', 'negative_binomial', "
                "'gamma' or 'tweedie'.",
                "family",
            )
        if self.family == "negative_binomial" and self.dispersion == "estimate":
            raise GlassfitError(
                "The negative binomial family estimates theta in place of a dispersion. Use "
                "dispersion='auto', with covariance='HC1' if you doubt its variance.",
                "dispersion",
            )

    @property
    def estimates_dispersion(self) -> bool:
        return self.family in ("gaussian", "gamma", "tweedie") or self.dispersion == "estimate"

    @property
    def binomial_link(self) -> BinomialLink:
        return "probit" if self.link == "probit" else "logit"

    @property
    def variance(self) -> float | Literal["power", "theta"]:
        """The power of the mean in the variance, or the parameter to estimate."""
        if self.family == "tweedie":
            return "power" if self.power == "estimate" else float(self.power)
        if self.family == "negative_binomial":
            return "theta"
        return 1.0 if self.family == "poisson" else 2.0
