"""What follows the estimates of a GLM: robust standard errors, or profile-likelihood intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar, get_args

import numpy as np

from glassfit.core.options import check_choice, check_level
from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.glm.firth import penalised_objective
from glassfit.models.glm.glm_state import GLMState
from glassfit.models.glm.maximum_likelihood import Solution, expected_curvature
from glassfit.models.glm.orthonormal_terms import OrthonormalTerms
from glassfit.models.glm.profile_intervals import Profile
from glassfit.models.glm.robust_covariance import RobustCovariance
from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.irls import Rows, RowSource
from glassfit.numerics.likelihoods import Likelihood, Multinomial
from glassfit.numerics.parts import Parts
from glassfit.numerics.sandwich import Scores, ScoreSource
from glassfit.tables.partitions.training_parts import Part, TrainingParts

CovarianceOption: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
IntervalOption: TypeAlias = Literal["wald", "profile"]
State = TypeVar("State", bound=GLMState)

# Each squared score is divided by this power of 1 − leverage.
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
# Each bound needs several fits, so the time grows as the cube of the number of coefficients.
_MOST_PROFILED = 200


class Fit(NamedTuple):
    """A finished fit. `contrasts` turns its blocks of parameters into the state's predictors.

    `trials` says that a weight is one row's number of trials, and not a number of rows.
    """

    likelihood: Likelihood
    terms: OrthonormalTerms
    sources: Parts[RowSource]
    solution: Solution
    contrasts: Floats
    firth: bool = False
    trials: bool = False


@dataclass(frozen=True)
class Inference:
    """The checked options for standard errors and confidence intervals."""

    level: float
    errors: ErrorOptions
    profile: bool

    @classmethod
    def read(
        cls,
        training: TrainingParts,
        level: Any,
        covariance: Any,
        cluster: Any,
        lags: Any,
        intervals: Any,
    ) -> Self:
        check_level(level)
        check_choice("intervals", intervals, get_args(IntervalOption))
        errors = ErrorOptions.read(training, covariance, cluster, lags, get_args(CovarianceOption))
        result = cls(float(level), errors, intervals == "profile")
        if result.profile and result.robust:
            raise GlassfitError(
                "Profile-likelihood intervals assume that the model's likelihood is right, so they "
                "cannot be robust or clustered. Use intervals='wald'.",
                "intervals",
            )
        return result

    @property
    def robust(self) -> bool:
        return self.errors.kind != "classical"

    def check_size(self, coefficients: int) -> None:
        """Refuse profile-likelihood intervals that would take too long."""
        if self.profile and coefficients > _MOST_PROFILED:
            raise GlassfitError(
                f"Profile-likelihood intervals are limited to {_MOST_PROFILED} coefficients, and "
                f"the model has {coefficients:,}. Use intervals='wald', or fewer terms.",
                "intervals",
            )

    def apply(self, training: TrainingParts, fit: Fit, state: State) -> State:
        """Return a state, which has the classical covariance, with these options applied."""
        if not (state.likelihood.dispersion > 0 and fit.solution.root.size):
            return state  # there are no standard errors of any kind, and the fit has said why
        if self.profile:
            return replace(state, profile=_profile(training, fit, state))
        return _with_sandwich(training, fit, state, self.errors) if self.robust else state


def _profile(training: TrainingParts, fit: Fit, state: GLMState) -> Floats:
    """Return the distances from each reported coefficient to its two bounds."""
    solution, dispersion = fit.solution, state.likelihood.dispersion
    objective = (penalised_objective if fit.firth else irls.deviance_objective)(
        fit.likelihood, fit.sources
    )
    root, cutoff = solution.root * np.sqrt(dispersion), critical_t(state.level, np.inf)
    profile = Profile(objective, solution.parameters, root, dispersion, fit.firth)
    to_terms, contrasts = state.basis.uncentre(state.basis.root), state.reported()
    distances = np.full((len(contrasts), len(to_terms), 2), np.nan)
    for own, contrast in zip(distances, contrasts, strict=True):
        finite = state.basis.kept & ~state.unbounded(contrast)
        combinations = np.kron(contrast @ fit.contrasts, to_terms[finite])
        own[finite] = profile.distances(combinations, cutoff)
        failed = finite & np.isnan(own).any(axis=1)
        if names := listing(compress(state.design.coefficient_names, failed)):
            training.caution(f"The search for a profile-likelihood bound failed for {names}.")
    return distances


def _with_sandwich(training: TrainingParts, fit: Fit, state: State, errors: ErrorOptions) -> State:
    """Replace the covariance by the sandwich estimate, in the conventions of R's sandwich."""
    weighting, goodness = training.weighting, state.likelihood
    # Weights that are not whole numbers cannot be counts of rows.
    copies = not (fit.trials or weighting.fractional or errors.kind == "HAC")
    rows = weighting.total if copies else weighting.rows
    df = rows - goodness.parameters
    if df <= 0:
        raise GlassfitError(
            "Robust standard errors need more rows than coefficients. Use fewer terms.",
            "covariance",
        )
    scores = partial(
        _scores,
        fit.likelihood,
        fit.terms,
        fit.solution._replace(ruled_out=None),
        goodness.dispersion,
        _LEVERAGE_POWER.get(errors.kind, 0),
        copies and not errors.clusters,
    )
    factor = rows / df if errors.kind in ("HC1", "HAC") else 1.0
    meat = errors.meat(training, scores, fit.solution.root.shape[1], factor)
    bread, first = state.predictors.root, int(state.design.intercept)
    slopes = np.tensordot(state.reported()[-1], bread, 1)[first:]
    errors.warn_of_meat(training, meat, slopes, state.design.names)
    if meat.n_pooled:
        training.caution(
            f"The fit passes exactly through {counted(meat.n_pooled, 'row')}, as it does through "
            "the only row of a level. The model's own variance is used for such rows, so the "
            "standard errors that depend on them are not robust."
        )
    if goodness.known_dispersion:
        df = np.inf
    elif meat.clusters:
        df = min(meat.clusters) - 1
    robust = RobustCovariance(
        errors.kind, meat.clusters, errors.lags, float(df), bread, meat.root, meat.negative
    )
    predictors = replace(state.predictors, root=bread @ meat.root)
    return replace(state, predictors=predictors, robust=robust)


def _scores(
    likelihood: Likelihood,
    terms: OrthonormalTerms,
    solution: Solution,
    dispersion: float,
    leverage_power: int,
    copies: bool,
    part: Part,
) -> ScoreSource:
    """Return a part's scores times the bread. With `copies`, a row of weight w is w rows."""

    def of_chunk(rows: Rows) -> tuple[Floats, Floats | None]:
        eta = irls.linear_predictor(likelihood, solution.parameters, rows)
        each, weights = likelihood.expand(rows.y, eta), rows.weights
        score = each.score * (np.sqrt(weights) if copies else weights) / np.sqrt(dispersion)
        if isinstance(likelihood, Multinomial):
            blocks = (likelihood.contrasts.T @ score)[:, None, :] * rows.terms
            return blocks.reshape(len(solution.root), len(weights)).T @ solution.root, None
        whitened = rows.terms.T @ solution.root
        information = weights * expected_curvature(likelihood, eta)
        leverage = information * np.einsum("ij,ij->i", whitened, whitened)
        exact = leverage > 1 - 1e-7
        leverage = np.where(exact, 0.0, leverage / weights if copies else leverage)
        score = np.where(exact, 0.0, score / (1 - leverage) ** (leverage_power / 2))
        return whitened * score[:, None], whitened[exact] * np.sqrt(information[exact])[:, None]

    def source() -> Iterator[Scores]:
        positions, done = np.flatnonzero(part.counts > 0), 0
        for rows in terms.rows(part):
            yield Scores(positions[done : done + len(rows.y)], *of_chunk(rows))
            done += len(rows.y)

    return source
