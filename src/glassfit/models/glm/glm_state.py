"""What a fitted GLM keeps, and the coefficients, predictions and explanations that follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimates import Estimates
from glassfit.core.explanation import Scale
from glassfit.core.surface import CoefficientSurface, Surface
from glassfit.models.glm.glm_estimates import glm_estimates
from glassfit.models.glm.goodness_of_fit import GoodnessOfFit, f_p_value
from glassfit.models.glm.maximum_likelihood import Predictor, undetermined
from glassfit.models.glm.robust_covariance import RobustCovariance
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects
from glassfit.models.linear.absorbed.absorbed_explanation import (
    AbsorbedSurface,
    absorbed_breakdown,
    absorbed_notes,
)
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.fit_warnings import alias_notes
from glassfit.models.linear.inference import coefficient_table
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.likelihoods import (
    Binomial,
    BinomialLink,
    Gaussian,
    NegativeBinomial,
    Tweedie,
)
from glassfit.tables.formulas.design import Design
from glassfit.tables.row_notes import RowNote
from glassfit.tables.target import Classes, Target

MEAN = np.ones(1)
"""The contrast that selects a regressor's only linear predictor."""

_LINK_SCALES: dict[BinomialLink, Scale] = {"logit": "log-odds", "probit": "probit"}


@dataclass(frozen=True)
class GLMState:
    """A fitted GLM. `steps` has a typical change in each term.

    `predictors` has the linear predictor of the mean, or one for each class, in the centred terms
    of `basis`. A `contrast` is a linear combination of these predictors.

    If the covariance of `predictors` is a sandwich estimate, `robust` has its parts. `profile`
    (contrasts, q, 2) has the signed distances from the `reported` coefficients to the bounds of
    their profile-likelihood intervals.
    """

    design: Design
    basis: Basis
    steps: Floats
    predictors: Predictor
    likelihood: GoodnessOfFit
    level: float
    robust: RobustCovariance | None = field(default=None, kw_only=True)
    profile: Floats | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.predictors.solution.shape[1:] != (len(self.design.coefficient_names),):
            raise ValueError("the coefficients do not match the terms")
        shape = self.predictors.solution.shape
        if self.robust is not None and self.robust.bread.shape[:2] != shape:
            raise ValueError("the robust covariance does not match the terms")
        if self.profile is not None and self.profile.shape != (len(self.reported()), shape[1], 2):
            raise ValueError("the profile-likelihood intervals do not match the terms")

    def reported(self) -> Floats:
        """Return the contrasts whose coefficients are in `coefficients_`, one in each row."""
        return MEAN[None]

    def offset_factors(self) -> Floats:
        """Return the multiple of the formula's offset that each predictor includes."""
        return MEAN

    def scores(self, values: Floats) -> Floats:
        """Return the predictors of coded rows, without an exposure, as (rows, predictors)."""
        scores = self.terms(values) @ self.predictors.solution.T
        if self.design.offset is None:
            return scores
        return scores + np.outer(self.design.offsets(values), self.offset_factors())

    @property
    def test_df(self) -> float:
        """The degrees of freedom of tests and confidence intervals. It is infinite for z tests."""
        return self.likelihood.df if self.robust is None else self.robust.df

    def statistics(self) -> dict[str, float]:
        """Return `statistics_`. With robust standard errors, the overall test is a Wald test."""
        found = self.likelihood.statistics()
        if self.robust is None:
            return found
        slopes = np.flatnonzero(self.basis.kept)[int(self.design.intercept) :]
        estimates = (self.reported() @ self.predictors.solution)[:, slopes].ravel()
        bread = np.vstack(list(np.tensordot(self.reported(), self.robust.bread, 1)[:, slopes]))
        f = np.nan
        if len(estimates) and not self.predictors.free.size:
            f = self.robust.chi_squared(estimates, bread) / len(estimates)
        return found | {"f": f, "f_p_value": f_p_value(f, len(estimates), self.test_df)}

    def terms(self, values: Floats) -> Floats:
        """Expand coded rows into the centred terms."""
        return self.basis.centred(self.design.design(values.copy(order="F")))

    def unbounded(self, contrast: Floats) -> Bools:
        """Mark the coefficients of a contrast that have no finite estimate."""
        return self.predictors.along(contrast).unbounded(self._uncentring)

    @property
    def _uncentring(self) -> Floats:
        return self.basis.uncentre(np.eye(len(self.basis.kept)))

    def table(self, contrast: Floats) -> pd.DataFrame:
        """Return Wald tests and confidence intervals for a contrast's coefficients."""
        predictor, uncentring = self.predictors.along(contrast), self._uncentring
        both = uncentring @ predictor.solution, predictor.std(uncentring)
        estimate, error = np.where(self.basis.kept, both, np.nan)
        if self.robust is not None:
            error = np.where(np.isnan(error), np.nan, self.robust.std(contrast, uncentring))
        table = coefficient_table(estimate, error, self.test_df, self.level)
        if self.profile is not None:
            for distances in self.profile[(self.reported() == contrast).all(axis=1)]:
                table[["lower", "upper"]] = estimate[:, None] + distances
        return table.set_axis(pd.Index(self.design.coefficient_names, name="term"))

    def coefficients(self, contrast: Floats) -> Coefficients:
        """Return a contrast's coefficients in the user's units."""
        predictor, first = self.predictors.along(contrast), int(self.design.intercept)
        estimates = self.basis.uncentre(predictor.solution[:, None])[:, 0]
        root = None if np.isnan(self.likelihood.dispersion) else predictor.root[first:]
        slopes = np.where(self.basis.kept, estimates, np.nan)[first:]
        intercept, factor = float(estimates[0]) if first else 0.0, contrast @ self.offset_factors()
        return Coefficients(self.design, intercept, slopes, root, float(factor))

    def breakdown(self, contrast: Floats, values: Floats, request: Request) -> Breakdown:
        """Explain a contrast. Whatever separation leaves undetermined has no standard error."""
        model = self.coefficients(contrast)
        base = self.terms(request.reference[None, :])[0] @ (contrast @ self.predictors.solution)
        base += model.offset_factor * self.design.offsets(request.reference[None, :])[0]
        result = linear_breakdown(model, base, values, request)
        if result.contributions_std is None or not self.predictors.free.size:
            return result
        # With the free directions as the covariance, a standard error is the movement along them.
        free = self.predictors.along(contrast).free[int(self.design.intercept) :]
        with_std = replace(request, uncertainty="std")
        movement = linear_breakdown(replace(model, root=free), base, values, with_std)
        for part in ("contributions", "weights"):
            if (std := getattr(result, f"{part}_std")) is not None:
                lost = undetermined(getattr(movement, f"{part}_std"), std)
                std[lost] = np.nan
                if (covariance := getattr(result, f"{part}_covariance")) is not None:
                    covariance[lost[:, :, None] | lost[:, None, :]] = np.nan
        return result

    def surface(
        self, scores: Callable[[Floats], Floats], batch_rows: int, contrasts: list[Floats]
    ) -> Surface:
        """Return the `scores`, which are these contrasts, with their joint covariance."""
        if np.isnan(self.likelihood.dispersion):
            return Surface(scores, batch_rows)
        each = [self.predictors.along(contrast) for contrast in contrasts]

        def unbounded(combinations: Floats) -> Bools:
            return np.any([one.unbounded(combinations) for one in each], axis=0)

        roots, check = [one.root for one in each], unbounded if self.predictors.free.size else None
        lower = []
        if self.robust is not None:
            lower = [
                np.tensordot(c, self.robust.bread, 1) @ self.robust.negative for c in contrasts
            ]
        return CoefficientSurface(
            scores, batch_rows, self.terms, roots, undetermined=check, negatives=lower
        )

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Note the coded rows whose prediction aliasing or separation leaves undetermined."""
        yield from alias_notes(self.design, self.basis, values)
        if self.predictors.free.size:
            terms, each = self.terms(values), np.eye(len(self.predictors.solution))
            lost = np.any([self.predictors.along(one).unbounded(terms) for one in each], axis=0)
            for row in np.flatnonzero(lost).tolist():
                yield row, "because of separation, this row's prediction has no finite estimate"


@dataclass(frozen=True)
class GLMRegressorState(GLMState):
    """A fit whose variance is proportional to the mean to a `power`, which is 0 for the Gaussian.

    `exposure` is the position of a column. Two families have another variance, and their `power` is
    1. The negative binomial has a `theta`. The binomial has a `link`, and its training rows had a
    mean of `trials` trials, which with `even_trials` was the same in every row.

    With `absorbed` fixed effects, the design has no intercept and `predictors` has only the slopes.
    """

    saved_name = "GLMRegressorState"

    power: float
    exposure: int | None
    theta: float | None = None
    theta_std_error: float | None = None
    link: BinomialLink | None = None
    trials: float = 1.0
    even_trials: bool = True
    absorbed: AbsorbedEffects | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.exposure is None or 0 <= self.exposure < len(self.design.columns)
        if not (known and (self.power == 0 or 1 <= self.power <= 2)):
            raise ValueError("the family or the exposure is not valid")
        if not (self.trials > 0 and (self.theta is None or self.theta > 0)):
            raise ValueError("theta and the number of trials must be above zero")
        if self.absorbed is not None:
            self.absorbed.check_columns(self.design.columns)

    @property
    def family(self) -> Gaussian | Tweedie | NegativeBinomial | Binomial:
        if self.link is not None:
            return Binomial(self.link)
        if self.theta is not None and self.theta < np.inf:
            return NegativeBinomial(self.theta)
        return Tweedie(self.power) if self.power else Gaussian()

    @property
    def scale(self) -> Scale:
        """The scale of the linear predictor."""
        if self.link is not None:
            return _LINK_SCALES[self.link]
        return "log" if self.power else "target"

    def statistics(self) -> dict[str, float]:
        found = super().statistics()
        if self.absorbed is not None:
            return found | self.absorbed.statistics(self.likelihood.deviance)
        if self.theta is not None:
            return found | {"theta": self.theta, "theta_std_error": self.theta_std_error or np.nan}
        return found | {"power": self.power} if self.likelihood.shape_parameters else found

    def scores(self, values: Floats) -> Floats:
        if self.absorbed is None:
            return super().scores(values)
        output = self.absorbed.output(
            values, self.design.design(values), self.predictors.solution[0]
        )
        return (output + self.design.offsets(values))[:, None]

    def coefficients(self, contrast: Floats) -> Coefficients:
        model = super().coefficients(contrast)
        if self.absorbed is None:
            return model
        return replace(model, intercept=self.absorbed.intercept(model.coef))

    def breakdown(self, contrast: Floats, values: Floats, request: Request) -> Breakdown:
        if self.absorbed is None:
            return super().breakdown(contrast, values, request)
        base = self.scores(request.reference[None, :])[0, 0]
        return absorbed_breakdown(self.absorbed, self.coefficients(contrast), base, values, request)

    def surface(
        self, scores: Callable[[Floats], Floats], batch_rows: int, contrasts: list[Floats]
    ) -> Surface:
        if self.absorbed is None or np.isnan(self.likelihood.dispersion):
            return super().surface(scores, batch_rows, contrasts)
        root = self.predictors.root[0]
        return AbsorbedSurface(scores, batch_rows, self.absorbed, self.design, root)

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        if self.absorbed is None:
            return super().row_notes(values)
        return absorbed_notes(self.absorbed, self.design, self.basis, values)

    def estimates(self, target: Target) -> Estimates:
        """Return the coefficients and their covariance, for hypothesis tests."""
        names = {0.0: "gaussian", 1.0: "Poisson", 2.0: "gamma"}
        family = names.get(self.power, f"Tweedie, power {self.power:g}")
        if self.link is not None:
            family = f"binomial, {self.link}"
        elif self.theta is not None:
            family = "negative binomial"
        elif self.likelihood.shape_parameters:
            family = "Tweedie"
        if (self.link or family == "Poisson") and not self.likelihood.known_dispersion:
            family = f"quasi-{family}"
        columns, factors = self.design.columns, self.absorbed.factors if self.absorbed else ()
        return glm_estimates(
            self,
            family,
            absorbed=tuple(columns[factor.column].name for factor in factors),
            exposure=None if self.exposure is None else columns[self.exposure].name,
        )

    def linear_predictor(self, values: Floats) -> Floats:
        """Return the mean of each coded row on the scale of the link."""
        output = self.scores(values)[:, 0]
        return output if self.exposure is None else output + np.log(values[:, self.exposure])

    def link_std(self, values: Floats) -> Floats:
        """Return the standard error of each coded row's linear predictor."""
        if self.absorbed is not None:
            return self.absorbed.std(values, self.design.design(values), self.predictors.root[0])
        return self.predictors.along(MEAN).std(self.terms(values))


@dataclass(frozen=True)
class LogisticState(GLMState):
    """A fit with one score for each class. `firth` says whether Firth's penalty was used.

    Of two classes, the coefficients and the offset are those of the class at position `positive`.
    """

    saved_name = "LogisticState"

    firth: bool
    link: BinomialLink = "logit"
    positive: int = 1

    @property
    def scale(self) -> Scale:
        """The scale on which a class is explained."""
        return _LINK_SCALES[self.link] if len(self.predictors.solution) == 2 else "score"

    def reported(self) -> Floats:
        return self.against_first() * (1 if self.positive else -1)

    def offset_factors(self) -> Floats:
        return self.reported()[0] / 2

    def estimates(self, target: Target) -> Estimates:
        """Return the coefficients and their covariance, for hypothesis tests."""
        assert isinstance(target, Classes)
        classes = target.labels[1:] if len(target.labels) > 2 else ()
        family = "Firth logit" if self.firth else self.link
        return glm_estimates(self, family, classes=classes, penalised=self.firth)

    def against_first(self) -> Floats:
        """Return the contrasts that give each later class's log-odds against the first class."""
        each = np.eye(len(self.predictors.solution))
        return each[1:] - each[0]

    def explained(self, position: int) -> Floats:
        """Return the contrast for a class's log-odds or, with over two classes, for its score."""
        each = np.eye(len(self.predictors.solution))
        return each[position] - each[1 - position] if len(each) == 2 else each[position]

    def probabilities(self, values: Floats) -> Floats:
        """Return the probabilities of coded rows, with shape (rows, classes)."""
        scores = self.scores(values)
        if self.link == "probit":
            return special.ndtr(scores - scores[:, ::-1])
        return special.softmax(scores, axis=1)
