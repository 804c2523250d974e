"""GPX: a Gaussian process that gives every row its own linear weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from glassfit.core.breakdown import Breakdown, Uncertainty
from glassfit.core.columns import Numeric
from glassfit.core.errors import GlassfitError, counted, listing
from glassfit.core.estimator import Kind, Regressor, Training
from glassfit.core.formatting import format_number
from glassfit.core.intake import Name
from glassfit.core.notes import RowNote
from glassfit.core.options import check_choice, check_count
from glassfit.core.progress import report_progress
from glassfit.core.redundancy import informative_columns
from glassfit.core.rows import canonical_order, without_copies
from glassfit.core.schema import find_columns
from glassfit.core.summary import Block, Grid, Note
from glassfit.models.gp_features import FeatureMap, fit_features, published_features
from glassfit.models.gp_search import plan_search, structure_of
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.gp.calibration import widening
from glassfit.numerics.gp.fitting import Optimum, fit_hyperparameters
from glassfit.numerics.gp.kernels import KERNELS
from glassfit.numerics.gp.posterior import Posterior
from glassfit.numerics.gp.prior import Structure

# Threaded Cholesky in OpenBLAS crashes the process from about 16,000 rows.
MAX_ROWS = 12_000
MAX_CELLS = 20_000_000
MAX_LENGTHSCALES = 256
_MOST_COLUMNS_FOR_OWN_LENGTHSCALES = 64
_FEWEST_ROWS_TO_TRUST = 30


@dataclass(frozen=True)
class GPXState:
    """The training rows, their α = C⁻¹y, and how the target was standardised for the solver."""

    features: FeatureMap
    explained: Ints
    structure: Structure
    optimum: Optimum
    values: Floats
    alpha: Floats
    offset: float
    spread: float
    widening: float
    left_out_rmse: float

    @cached_property
    def posterior(self) -> Posterior:
        """Rebuilt after loading, since its n × n matrix is far larger than the rows."""
        return Posterior(
            self.features.inputs(self.values), self.structure, self.optimum.hyper, self.alpha
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class GPXRegressor(Regressor[GPXState]):
    """A Gaussian process in which every row has its own linear weights.

    The prediction is an intercept plus each column's weight times its distance from a reference
    row. The weights vary smoothly from row to row, so the model bends like a Gaussian process while
    each prediction is exactly a sum over columns, with error bars. The default takes raw data and
    answers in its units; `from_paper` is the model of Yoshikawa and Iwata (arXiv 2007.01669).

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}
        How smoothly the weights vary, from least to most.
    lengthscales : {"auto", "per_column", "shared"}
        "auto" is one a column up to 64 columns, and one for all beyond that.
    kernel_columns : list of names or positions, optional
        The columns on which the weights depend. All by default.
    explained_columns : list of names or positions, optional
        The columns that get weights and contributions. All by default.
    hyperparameters : mapping, optional
        Any entries of `hyperparameters_`, to be held fixed while the others are fitted.
    max_iter : int
        The most Newton steps on the full table. A fit that needs more warns.
    published : bool
        Whether to leave out all preprocessing, global terms and priors; see `from_paper`.

    Attributes
    ----------
    hyperparameters_ : dict
        `signal_variance`, `lengthscales`, `noise_variance`, `weight_noise_variance` and
        `global_variance`, in the units that the solver saw. No jitter is added to them.
    log_marginal_likelihood_ : float
        The total over rows, of the target as the solver saw it.
    n_iter_ : int
        The Newton steps taken on the full table.
    converged_ : bool
    """

    _title = "GPX model"
    _method = (
        "GPX gives each row its own linear weights, and predicts with them. Each contribution is a "
        "weight times the column's distance from the reference row, so the breakdown is the model "
        "itself and is not computed after the fact. A weight is neither a cause nor the slope of "
        "the prediction. Where columns act together, the data cannot say how to share the effect "
        "between them, and the error bars allow for that."
    )
    _state_type = GPXState
    _holds_training_rows = True

    def __init__(
        self,
        *,
        kernel: Literal["matern32", "matern52", "rbf"] = "matern32",
        lengthscales: Literal["auto", "per_column", "shared"] = "auto",
        kernel_columns: Sequence[Name] | None = None,
        explained_columns: Sequence[Name] | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        max_iter: int = 100,
        published: bool = False,
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.kernel_columns = kernel_columns
        self.explained_columns = explained_columns
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.published = published

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return the published model: an RBF kernel with one lengthscale, and nothing else.

        It has no intercept and scales nothing, so standardise the columns and the target first.
        `overrides` are constructor parameters.
        """
        return cls(kernel="rbf", lengthscales="shared", published=True).set_params(**overrides)

    @property
    def hyperparameters_(self) -> dict[str, Any]:
        hyper = asdict(self._state.optimum.hyper)
        return hyper | {"signal_variance": hyper["signal_variance"].item()}

    @property
    def log_marginal_likelihood_(self) -> float:
        return self._state.optimum.log_likelihood

    @property
    def n_iter_(self) -> int:
        return self._state.optimum.steps

    @property
    def converged_(self) -> bool:
        return self._state.optimum.converged

    # ---- Fitting

    def _role(self, option: str, names: Sequence[Name]) -> list[Name]:
        wanted = getattr(self, option)
        return list(names) if wanted is None else find_columns(wanted, names, option)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        wanted = {*self._role("kernel_columns", names), *self._role("explained_columns", names)}
        return [name for name in names if name in wanted]

    def _fit(self, training: Training) -> GPXState:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("lengthscales", self.lengthscales, ("auto", "per_column", "shared"))
        check_choice("published", self.published, (False, True))
        check_count("max_iter", self.max_iter)
        if not isinstance(self.hyperparameters, Mapping | None):
            raise GlassfitError(
                "hyperparameters must map names to values, as hyperparameters_ does."
            )
        schema = training.table.schema
        in_kernel, explained = (
            np.array([name in role for name in schema.used])
            for role in (
                set(self._role(o, schema.names)) for o in ("kernel_columns", "explained_columns")
            )
        )
        values, y = self._training_rows(training)
        if self.published:
            features, offset, spread = (
                published_features(schema.columns, in_kernel, explained),
                0.0,
                1.0,
            )
            _caution_if_raw(training, values)
        else:
            useful = informative_columns(training, values, in_kernel + 2 * explained)
            features = fit_features(schema.columns, values, in_kernel & useful, explained & useful)
            offset, spread = training.standardisation(y)
        if len(y) < _FEWEST_ROWS_TO_TRUST:
            training.caution(
                f"With {counted(len(y), 'different row')} GPX cannot tell signal from noise, and "
                "its intervals may be too narrow. A linear model suits so few."
            )
        if not features.weighted.any():
            raise GlassfitError(
                "None of the columns to be explained varies, so there is nothing to fit."
            )

        y = (y - offset) / (spread or 1)
        inputs = features.inputs(values)
        structure = structure_of(features, self.kernel, self._per_column(features.in_kernel))
        search = plan_search(inputs, y, structure, self.hyperparameters or {}, self.max_iter)
        try:
            optimum, posterior = fit_hyperparameters(inputs, y, structure, search, report_progress)
        except np.linalg.LinAlgError as error:
            raise GlassfitError(
                "The covariance of the rows is singular to working precision. Raise a fixed "
                "noise_variance, or standardise the data."
            ) from error
        if not optimum.converged:
            cure = "Raise max_iter" if optimum.steps == self.max_iter else "Try another kernel"
            training.caution(
                f"The fit did not converge in {counted(optimum.steps, 'step')}, so its "
                f"predictions and intervals may be off. {cure}.",
                ConvergenceWarning,
            )
        residuals, variances = posterior.leave_one_out()
        wider = 1.0 if self.published else widening(residuals, variances, optimum.determined)
        left_out_rmse = spread * float(np.sqrt(np.mean(residuals**2)))
        state = GPXState(
            features,
            np.flatnonzero(explained),
            structure,
            optimum,
            values,
            posterior.alpha,
            offset,
            spread,
            wider,
            left_out_rmse,
        )
        vars(state)["posterior"] = posterior
        return state

    def _training_rows(self, training: Training) -> tuple[Floats, Floats]:
        """Return the rows in canonical order, refusing more than the exact solver can take."""
        table, y = training.table, training.y
        width = sum(1 if isinstance(c, Numeric) else len(c.levels) for c in table.schema.columns)
        most = min(MAX_ROWS, MAX_CELLS // width)
        # A table that is over the limit only through its copies still fits.
        if len(y) <= 10 * most:
            values = table.values()
            rows = canonical_order(values, y) if self.published else without_copies(values, y)
            if len(rows) < len(y):
                training.remark(
                    f"{counted(len(y) - len(rows), 'exact repeat')} of other rows counted once."
                )
            if len(rows) <= most:
                return values[rows], y[rows]
        wide = "" if most == MAX_ROWS else f" of {width:,} columns and levels"
        raise GlassfitError(
            f"GPX's exact solver takes at most {most:,} rows{wide}, and the table has {len(y):,}. "
            "Fit a random sample of the rows."
        )

    def _per_column(self, in_kernel: Bools) -> bool:
        if self.lengthscales == "per_column" and in_kernel.sum() > MAX_LENGTHSCALES:
            raise GlassfitError(
                f"At most {MAX_LENGTHSCALES} columns can have their own lengthscales. Set "
                "lengthscales='shared', or choose fewer kernel_columns."
            )
        few = in_kernel.sum() <= _MOST_COLUMNS_FOR_OWN_LENGTHSCALES
        return self.lengthscales == "per_column" or (self.lengthscales == "auto" and bool(few))

    # ---- Predicting and explaining

    def _batch_rows(self) -> int:
        return 256

    def _reference(self) -> Floats:
        return self._state.features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.explained.tolist()

    def _output(self, values: Floats) -> Floats:
        state = self._state
        return state.offset + state.spread * state.posterior.mean(state.features.inputs(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        state = self._state
        variance = state.posterior.variance(state.features.inputs(values), kind == "prediction")
        return state.spread * state.widening * np.sqrt(variance)

    def _breakdown(self, values: Floats, uncertainty: Uncertainty) -> Breakdown:
        state = self._state
        features, posterior = state.features, state.posterior
        forms, multipliers = features.forms(values)
        parts, multipliers = features.parts(state.explained), multipliers[:, state.explained]
        means = state.spread * posterior.part_means(forms, parts)
        intercept = posterior.global_weights[:1].sum()
        base = np.full(len(values), state.offset + state.spread * intercept)
        contributions = means * multipliers + 0.0  # no negative zeros
        # A gap has no weight, and a column that was set aside has no estimate to be unsure of.
        known = np.where(np.isnan(values[:, state.explained]), np.nan, 1)
        estimated = np.where(features.weighted[state.explained], known, np.nan)
        spreads = {}
        if uncertainty == "covariance":
            covariance = (state.spread * state.widening) ** 2 * posterior.part_covariances(
                forms, parts
            )
            std = np.sqrt(np.einsum("rpp->rp", covariance))
            for name, factor in (
                ("contributions_covariance", multipliers),
                ("weights_covariance", estimated),
            ):
                spreads[name] = covariance * factor[:, :, None] * factor[:, None, :]
        elif uncertainty == "std":
            std = state.spread * state.widening * np.sqrt(posterior.part_variances(forms, parts))
        if uncertainty != "none":
            spreads |= {
                "contributions_std": std * np.abs(multipliers),
                "weights_std": std * estimated,
            }
        return Breakdown(
            base + contributions.sum(axis=1), base, contributions, weights=means * known, **spreads
        )

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        features = self._state.features
        if (scales := features.scales) is None:
            return
        t = values[:, features.numbers] - features.reference[features.numbers]
        length = scales.bulk_high - scales.bulk_low
        remote = (t < scales.bulk_low - length) | (t > scales.bulk_high + length)
        for row, j in np.argwhere(remote & (t >= scales.low) & (t <= scales.high)).tolist():
            name = features.columns[features.numbers[j]].name
            yield row, f"{name} is far from nearly all the training values"

    def _blocks(self) -> list[Block]:
        state, hyper = self._state, self._state.optimum.hyper
        lengthscales = "one for all columns" if len(hyper.lengthscales) <= 1 else "one a column"
        facts = (
            ("Leave-one-out RMSE", state.left_out_rmse),
            ("Noise standard deviation", state.spread * float(np.sqrt(hyper.noise_variance))),
            ("Kernel", f"{state.structure.kernel}, lengthscales: {lengthscales}"),
            ("Solver", f"exact, {counted(state.optimum.steps, 'Newton step')}"),
            ("Log marginal likelihood", format_number(state.optimum.log_likelihood, 6)),
        )
        blocks: list[Block] = [
            Grid("Fit", (), facts),
            Note(
                "The leave-one-out error is a little optimistic: the hyperparameters saw every row."
            ),
        ]
        silent = np.delete(np.array(self._fitted.schema.used, dtype=object), state.explained)
        if len(silent):
            blocks.append(Note(f"These columns only shape the others' weights: {listing(silent)}."))
        return blocks


def _caution_if_raw(training: Training, values: Floats) -> None:
    spreads = np.nanstd(values, axis=0)
    spreads = spreads[spreads > 0]
    uneven = len(spreads) and spreads.max() > 30 * np.median(spreads)
    if uneven or abs(training.y.mean()) > 2 * training.y.std():
        training.caution(
            "The published model has no intercept and scales nothing, and these data are far from "
            "standardised, so it may fit badly. Standardise them, or use the default model."
        )
