"""Generalised linear models of amounts: Gaussian, Poisson, gamma and Tweedie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.options import check_choice, check_level
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Note
from glassfit.errors import GlassfitError
from glassfit.models.glm import glm_fit as glm_fitting
from glassfit.models.glm.dispersion import assess, null_rate
from glassfit.models.glm.glm_base import GeneralisedModel, GLMState, Likelihood
from glassfit.models.glm.maximum_likelihood import Predictor
from glassfit.models.glm.predictive_quantiles import new_row_quantile
from glassfit.models.glm.separation_messages import describe_separation
from glassfit.models.glm.target_checks import check_exposure, check_inputs
from glassfit.models.linear import ols_fit as linear_fitting
from glassfit.models.linear.coefficients import Coefficients
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.likelihoods import Tweedie
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.schema import Table, find_columns

FamilyName: TypeAlias = Literal["gaussian", "poisson", "gamma", "tweedie"]

_POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0}
_MEAN = np.ones(1)


@dataclass(frozen=True)
class GLMRegressorState(GLMState):
    """A fit whose variance goes as the mean to a `power`. `exposure` is a column's position."""

    saved_name = "GLMRegressorState"

    power: float
    exposure: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.exposure is None or 0 <= self.exposure < len(self.design.columns)
        if not (known and (self.power == 0 or 1 <= self.power <= 2)):
            raise ValueError("the family or the exposure is not valid")


class GLMRegressor(GeneralisedModel, Regressor[GLMRegressorState]):
    """A generalised linear model, with the standard errors and tests of R's `glm`.

    Parameters
    ----------
    family : {"gaussian", "poisson", "gamma", "tweedie"}
        For any numbers; counts; positive amounts; positive amounts and zeros. The Gaussian has the
        identity link. The others have the log link, so that their weights are multipliers.
    power : float
        Tweedie's variance goes as the mean to this power, between 1 and 2.
    exposure : name or position of a column, optional
        What the mean is proportional to, such as years at risk. Prediction needs it too.
    dispersion : {"auto", "estimate"}
        By default it is 1 for Poisson and estimated otherwise. "estimate" gives quasi-Poisson.
    fit_intercept : bool
        Without one, the first category keeps all its levels.
    formula : str, optional
        The terms in R's notation. By default every column but the exposure enters once.
    level : float
        Of the intervals in `coefficients_` and the summary.

    Attributes
    ----------
    coef_, intercept_
        The estimates on the link scale, with zero for an aliased term.
    coefficients_ : DataFrame
        By term: estimate, std_error, statistic, p_value, lower, upper. NaN for an aliased term.
    statistics_ : dict
        deviance, null_deviance, dispersion, log_likelihood, aic, bic, df_residual and more.
    """

    _title = "Generalised linear model"
    _traits = Traits(True, True, False, "counts, rates and skewed amounts, as multipliers")
    _method = (
        "A generalised linear model adds up a weight times each term to give the mean or its "
        "logarithm. A contribution is how far a column's terms move that from the reference row's, "
        "so the breakdown is the model itself and is not computed after the fact. A weight is an "
        "association, and need not be a cause."
    )
    _state_type = GLMRegressorState
    _takes_weights = True

    def __init__(
        self,
        *,
        family: FamilyName = "gaussian",
        power: float = 1.5,
        exposure: Name | None = None,
        dispersion: Literal["auto", "estimate"] = "auto",
        fit_intercept: bool = True,
        formula: str | None = None,
        level: float = 0.95,
    ) -> None:
        self.family = family
        self.power = power
        self.exposure = exposure
        self.dispersion = dispersion
        self.fit_intercept = fit_intercept
        self.formula = formula
        self.level = level

    @property
    def coefficients_(self) -> pd.DataFrame:
        return self._glm.table(_MEAN)

    # ---- Fitting

    def _set_aside(self, names: Sequence[Name]) -> Name | None:
        if self.exposure is None:
            return None
        if not isinstance(self.exposure, str | int):
            raise GlassfitError("exposure must be the name of one column of X.", "exposure")
        if len(names) == 1:
            raise GlassfitError("The table needs a column besides the exposure.", "exposure")
        return find_columns(self.exposure, names, "exposure")[0]

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        wanted = {*super()._wanted_columns(names), self._set_aside(names)}
        return [name for name in names if name in wanted]

    def _fit_parts(self, training: TrainingParts) -> GLMRegressorState:
        check_level(self.level)
        check_choice("family", self.family, get_args(FamilyName))
        check_choice("dispersion", self.dispersion, ("auto", "estimate"))
        if self.family == "tweedie" and not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise GlassfitError(
                f"power must lie between 1 and 2, not {self.power!r}. Those ends are the families "
                "'poisson' and 'gamma'.",
                "power",
            )
        if self.family != "gaussian":
            return self._fit_log_link(training, float(_POWERS.get(self.family, self.power)))
        if self.exposure is not None:
            raise GlassfitError(
                "An exposure needs the log link: use the family 'poisson', 'gamma' or 'tweedie'.",
                "family",
            )
        return _fit_gaussian(training, self._compile(training), float(self.level))

    def _fit_log_link(self, training: TrainingParts, power: float) -> GLMRegressorState:
        family, estimate = Tweedie(power), power != 1 or self.dispersion == "estimate"
        aside = self._set_aside(training.schema.names)
        exposure = check_inputs(training, self.family, estimate, aside)
        design, rate = self._compile(training), null_rate(training, family, exposure)
        glm_fitting.check_size(design)
        glm_fitting.state_weights(training, dispersed=estimate)
        # Least squares on the logarithm finds the aliased terms, and a start.
        guesses = training.parts.map(partial(_log_guess, exposure, rate))
        guess, moments = linear_fitting.solve(design, guesses)
        basis, start = guess.without_target(), guess.triangle @ _centred_solution(guess)[guess.kept]
        linear_fitting.caution_of_aliases(training, design, basis)
        expansion = glm_fitting.Expansion(design, basis, exposure)
        sources = expansion.sources(training)
        solution = glm_fitting.solve(training, family, sources, start)
        null = rate if design.intercept else None
        likelihood = assess(training, family, sources, solution, null, estimate)
        predictors = solution.predictors(_MEAN[None], basis.root).with_dispersion(
            likelihood.dispersion
        )
        state = GLMRegressorState(
            design, basis, moments.steps, predictors, likelihood, float(self.level), power, exposure
        )
        if solution.ruled_out is not None:
            outcomes, lost = [f"{training.target.name!r} is always zero"], state.unbounded(_MEAN)
            text, _ = describe_separation(
                training, expansion, solution.ruled_out, _positive, outcomes, lost
            )
            training.caution(f"Separation: {text} Merge such levels with others, or drop the term.")
        return state

    # ---- Predicting and explaining

    def _code(self, X: Any) -> Table:
        if (exposure := self._state.exposure) is not None:
            # A gap here is an error, so it comes before the warning that gaps are filled.
            table = self._fitted.schema.code(X, type(self).__name__)
            check_exposure(table, exposure)
            X = table.frame
        return super()._code(X)

    def _coefficients(self) -> Coefficients:
        return self._glm.coefficients(self._glm.predictors.along(_MEAN))

    def _scale(self) -> Scale:
        return "log" if self._state.power else "target"

    def _output(self, values: Floats) -> Floats:
        state = self._state
        output = state.terms(values) @ state.predictors.solution[0]
        return output if state.exposure is None else output + np.log(values[:, state.exposure])

    def _prediction(self, values: Floats) -> Floats:
        return _exp(self._output(values)) if self._state.power else self._output(values)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        result, j = self._glm.breakdown(_MEAN, values, request), self._state.exposure
        if j is None:
            return result
        own, origin = np.log(values[:, j]), np.log(request.reference[j])
        result.contributions[:, j] += own - origin
        for weights in (result.weights, result.weights_std):
            if weights is not None:
                weights[:, j] = np.nan
        return replace(result, output=result.output + own, base=result.base + origin)

    def _spreads(self, values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        """Give the output's standard error, and the dispersion of an average of `weights` rows."""
        state = self._glm
        counts = np.ones(len(values)) if weights is None else np.where(weights, weights, np.nan)
        std = state.predictors.along(_MEAN).std(state.terms(values))
        return std, state.likelihood.dispersion / counts

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        (std, dispersion), power = self._spreads(values, weights), self._state.power
        size = self._prediction(values) if power else 1.0
        noise = 0.0 if kind == "mean" else np.sqrt(dispersion) * size ** (power / 2)
        with np.errstate(over="ignore"):
            return np.hypot(size * std, noise)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if not (power := self._state.power):
            return super()._bounds(values, level, kind, weights)
        output, (std, dispersion) = self._output(values), self._spreads(values, weights)
        mean, factor = _exp(output), interval_factor(level, self._degrees_of_freedom())
        if kind == "mean":
            return mean, _exp(output - factor * std), _exp(output + factor * std)
        # Going as far into the tails as Student's t allows for the error in the dispersion.
        tail = float(np.fmax(special.ndtr(-factor), 1e-12))
        lower, upper = (new_row_quantile(p, power, mean, dispersion, std) for p in (tail, 1 - tail))
        return mean, lower, upper

    # ---- The summary

    def _blocks(self) -> list[Block]:
        state, target = self._state, self._fitted.target.name
        known = np.isinf(state.likelihood.df)
        names = {0: "Gaussian", 1: "Poisson" if known else "quasi-Poisson", 2: "gamma"}
        family = names.get(state.power, f"Tweedie of power {state.power:g}")
        dispersion = "1, by assumption" if known else format_number(state.likelihood.dispersion)
        link = "log" if state.power else "identity"
        blocks: list[Block] = [
            self._fit_block(("Family", f"{family}, {link} link"), ("Dispersion", dispersion))
        ]
        if state.exposure is not None:
            name = self._fitted.schema.used[state.exposure]
            blocks.append(Note(f"The mean is taken to be proportional to the exposure, {name!r}."))
        quantities = (f"log of {target}", f"{target} is") if state.power else (target, None)
        return [*blocks, *self._weight_blocks(_MEAN, *quantities)]


def _exp(output: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(output)


def _log_guess(exposure: int | None, rate: float, part: Part) -> Part:
    offset = glm_fitting.offsets(part, exposure)
    return replace(part, y=np.log((part.y + np.exp(offset + rate)) / 2) - offset)


def _positive(y: Floats) -> Bools:
    # Twice, as only a threshold at which all the positive targets lie can divide them from zeros.
    return np.tile(y > 0, (2, 1))


def _centred_solution(fit: LeastSquares) -> Floats:
    """Return the solution for the centred terms and the target as it is."""
    return fit.solution + fit.target_origin * (np.arange(len(fit.solution)) == 0)


def _fit_gaussian(training: TrainingParts, design: Design, level: float) -> GLMRegressorState:
    glm_fitting.check_size(design)
    glm_fitting.state_weights(training, dispersed=True)
    count = training.weighting.total
    fit, moments = linear_fitting.solve(design, training.parts)
    linear_fitting.caution_of_fit(training, design, fit)
    df = np.nan if fit.exact or count <= fit.rank else count - fit.rank
    peak = np.nan if fit.exact else fit.rss / count
    likelihood = Likelihood(
        count=count,
        parameters=fit.rank,
        null_parameters=int(design.intercept),
        deviance=fit.rss,
        null_deviance=fit.rss + fit.explained,
        log_likelihood=float(-count * (np.log(2 * np.pi * peak) + 1) / 2),
        dispersion=fit.rss / df,
        df=df,
    )
    root = fit.root[None] * np.sqrt(likelihood.dispersion)
    predictors = Predictor(_centred_solution(fit)[None], root, root[..., :0])
    basis = fit.without_target()
    return GLMRegressorState(design, basis, moments.steps, predictors, likelihood, level, 0.0, None)
