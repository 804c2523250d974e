"""The base class of every model. It validates input, makes batches and has the public methods.

A model supplies four things: a fit that returns a frozen state of plain arrays (`_fit`), its output
(see `Regressor` and `Classifier`), its contributions (`_breakdown`) and its summary (`_blocks`).
Apart from the fit, these methods read only the state and a batch of coded rows. They never read the
constructor's parameters, so changing a parameter has no effect until the next fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from glassfit.core.breakdown import Breakdown, Request, Uncertainty
from glassfit.core.column_groups import ColumnGroups
from glassfit.core.column_summary import data_blocks
from glassfit.core.dask_tasks import map_tasks
from glassfit.core.equation import Equation
from glassfit.core.explaining import explain_rows
from glassfit.core.explanation import Explanation, Scale
from glassfit.core.feature_importances import model_importances
from glassfit.core.fit_input import read_input
from glassfit.core.model_output import ModelOutput
from glassfit.core.scales import ScaleOption, choose_scale, inverse_link, through_link
from glassfit.core.summary import Block, Note, Picture, Summary
from glassfit.core.surface import Surface
from glassfit.errors import GlassfitError, counted, did_you_mean
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.device_memory import reporting_device_memory
from glassfit.numerics.progress import report_progress
from glassfit.tables.column_statistics import MAX_LEVELS
from glassfit.tables.conversion import Name
from glassfit.tables.fingerprint import defer_fingerprint
from glassfit.tables.fit_weights import FitWeights
from glassfit.tables.formulas.design import Terms
from glassfit.tables.formulas.row_rules import RowRules
from glassfit.tables.outliers import warn_of_outliers
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.quantiles import defer_quantiles
from glassfit.tables.row_notes import RowNote, row_notes, warn_of_unseen
from glassfit.tables.schema import Schema, Table, batches
from glassfit.tables.target import Classes, Target, Task
from glassfit.tables.target_checks import check_exposure
from glassfit.tables.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure

State = TypeVar("State")
Result = TypeVar("Result")

_BATCH_CELLS = 500_000
_MIN_BATCHES_FOR_CLUSTER = 4


@dataclass(frozen=True)
class Fitted(Generic[State]):
    """Everything that a fit produces. A saved model holds this and the parameters.

    `quantiles` describes the numeric columns, as slices × columns. Version 0.1 did not save it.
    `signs` has each column's monotone constraint, or is empty if there are none.
    """

    saved_name = "Fitted"

    schema: Schema
    target: Target
    rows: int
    weighted: bool
    fingerprint: Ints
    remarks: tuple[Note, ...]
    state: State
    quantiles: Floats | None = None
    signs: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.quantiles is not None and not (
            self.quantiles.shape[1:] == (len(self.schema.columns),) and len(self.quantiles)
        ):
            raise ValueError("the quantiles do not match the columns")
        if len(self.signs) not in (0, len(self.schema.columns)) or set(self.signs) - {-1, 0, 1}:
            raise ValueError("the monotone constraints do not match the columns")


@dataclass(frozen=True)
class Traits:
    """What a model can represent, on the scale of its link, and when to use it."""

    linear: bool
    monotone: bool
    interactions: bool
    use: str


class Estimator(BaseEstimator, ABC, Generic[State]):  # type: ignore[misc]
    """The base class of all models: it fits an unprocessed table and explains predictions."""

    _title: ClassVar[str]
    _method: ClassVar[str]
    _traits: ClassVar[Traits]
    _state_type: ClassVar[type]
    _task: ClassVar[Task]
    _target_type: ClassVar[type[Target]]
    _takes_any_reference: ClassVar[bool] = False
    # Whether `_breakdown` gives exact Shapley values, for any number of columns.
    _explains_by_shapley: ClassVar[bool] = False
    _holds_training_rows: ClassVar[bool] = False
    _fits_partitions: ClassVar[bool] = False
    # Whether sample weights are relative, and a row of weight zero is left out before all else.
    _relative_weights: ClassVar[bool] = False
    # Whether a regressor whose `_scale` is "log" explains in the target's units by default. Its
    # `_output` and `_breakdown` stay on the log scale, and `_prediction` must be exp(`_output`).
    _explains_in_target_units: ClassVar[bool] = False
    _fit_weights: FitWeights | None = None

    # ---- What a model must supply

    def _fit(self, training: Training) -> State:
        """Check the parameters and fit a table in memory. By default it is one partition."""
        return self._fit_parts(TrainingParts.whole(training))

    def _fit_parts(self, training: TrainingParts) -> State:
        """Check the parameters and fit a table in partitions, if `_fits_partitions` is set."""
        raise NotImplementedError

    @abstractmethod
    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        """Explain a batch of coded rows."""

    @abstractmethod
    def _explained_output(self, values: Floats, request: Request) -> Floats:
        """Return only the breakdown's output, which may be much quicker. The class must be set."""

    @abstractmethod
    def _scale(self) -> Scale:
        """Return the scale of that output: the one on which the model adds up contributions."""

    @abstractmethod
    def _prediction_table(self, X: Any, level: float, kind: Any) -> pd.DataFrame:
        """Return each row's prediction and its uncertainty, as the command line writes them."""

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Return the summary blocks that describe what the model learned."""

    # ---- What a model may override

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        """Return the columns to fit on, in the table's order."""
        return names

    def _categories(self, names: Sequence[Name], y: Any) -> list[Name]:
        """Return the columns to treat as categorical, whatever their type."""
        return []

    def _row_rules(self, names: Sequence[Name]) -> RowRules:
        """Return the changes to make to the training rows. Only `_fit_parts` sees them all."""
        return RowRules()

    def _most_levels(self) -> int:
        """Return the largest number of levels that a category may have."""
        return MAX_LEVELS

    def _explained_columns(self) -> list[int]:
        """Return the positions in the schema of the columns that have contributions."""
        return list(range(len(self._fitted.schema.columns)))

    def _reference(self) -> Floats:
        """Return the coded reference row, from which contributions are measured."""
        return self._fitted.schema.centre

    def _degrees_of_freedom(self) -> float:
        """Return the degrees of freedom of the t distribution that intervals use."""
        return np.inf

    def _row_notes(self, values: Floats) -> Iterable[RowNote]:
        """Return the model's own notes on a batch of coded rows."""
        return ()

    def _design_terms(self) -> Terms | None:
        """Return the terms of the design matrix, if the model has one.

        They set the size of a batch, and identify the rows in which a formula has no value.
        """
        return None

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        """Return each row's group, if the model has groups that must each stay in one fold."""
        return None

    def _exposure(self) -> int | None:
        """Return the position in the schema of the exposure, if the model has one."""
        return None

    def _described_target(self, training: TrainingParts, y: Any) -> Target:
        """Return the description of the target that the fitted model keeps."""
        return training.target

    def _scores(self, values: Floats) -> Floats:
        """Return the outputs on the model's own scale: one column, or one for each class."""
        return self._explained_output(values, Request(self._reference(), "none", 1))[:, None]

    def _surface(self) -> Surface:
        """Return the scores, with the covariance between their values if the model has one."""
        return Surface(self._scores, self._batch_rows())

    def _is_additive(self) -> bool:
        """Return whether each score is known to be a sum of functions of one column each."""
        terms = self._design_terms()
        return (terms is None or terms.additive) and not self._traits.interactions

    def _own_curve(self, column: Name, values: Any, level: float, k: int | None) -> Any:
        """Return the frame of `curve` for the class at position k, if the model stores curves."""
        return None

    def _equation(self) -> Equation | None:
        """Return the scores as arithmetic on one coded row, for SQL and rating tables."""
        return None

    def _scale_note(self) -> str:
        """Return sentences on the scale of the results, if a formula transforms the target."""
        terms = self._design_terms()
        return terms.transform.note if terms and terms.transform else ""

    def _fitted_title(self) -> str:
        """Return the model's name in words, which may depend on an option of the fit."""
        return self._title

    def _fitted_method(self) -> str:
        """Return how the model's own contributions are computed, which may also depend on one."""
        return self._method

    def _training_values(self) -> Floats | None:
        """Return the coded training rows, if the model holds them."""
        return None

    def _target_blocks(self) -> list[Block]:
        """Return the summary blocks that describe the target."""
        return []

    def _batch_rows(self) -> int:
        """Return the number of rows in a batch."""
        terms, columns = self._design_terms(), len(self._fitted.schema.columns)
        return max(1, _BATCH_CELLS // max(1, columns, terms.width if terms else 0))

    def _distributes_own_work(self) -> bool:
        """Return whether the model sends tasks to the cluster itself. If so, batches run here."""
        return False

    # ---- Public

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model to a table. If the fit fails, the model keeps its earlier fit.

        Parameters
        ----------
        X : pandas or polars DataFrame, or array of shape (n_rows, n_columns)
            The training rows. Columns may hold numbers, categories, booleans and dates, and may
            have missing values. They need no scaling or encoding.
        y : array-like of shape (n_rows,)
            The target. It must have no missing values.

        Returns
        -------
        self
            The fitted model.

        See Also
        --------
        explain : Split predictions into the contributions of the columns.
        summary : Describe what the model learned.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> gf.NaiveBayesClassifier().fit(X, y).n_features_in_
        4
        """
        return self._fit_rows(X, y, None)

    def explain(
        self,
        X: Any,
        *,
        uncertainty: bool = True,
        covariance: bool = False,
        reference: Any = None,
        target_class: Any = None,
        scale: ScaleOption | None = None,
        method: Literal["auto", "shapley"] = "auto",
        groups: Mapping[Name, Sequence[Name]] | None = None,
    ) -> Explanation:
        """Split each row's prediction into a base value and one contribution for each column.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to explain. A frame's columns are matched by name, an array's by position.
        uncertainty : bool, default=True
            Whether to compute standard errors, which takes most of the time.
        covariance : bool, default=False
            Whether to add each row's covariance matrices of the contributions and the weights.
        reference : Series, dict, DataFrame or array, default=None
            The row from which contributions are measured, or a table of rows to average over. Set
            it to ask why a row's prediction differs from that of another row, or from a table's
            mean. The default has a central value of each numeric column and the most common level
            of each categorical one.
        target_class : str, int or bool, default=None
            The class that a classifier explains. The default is the positive class if there are two
            classes, and otherwise each row's predicted class.
        scale : {"link", "target", "probability"}, default=None
            The scale on which the contributions add up. "target" is the units of a regressor's
            `predict`, and "probability" is a classifier's `predict_proba`. "link" is the scale on
            which the model itself adds them: the logarithm under a log link (printed and drawn with
            multipliers), the log-odds or a class's score, and otherwise the target's units. Trees
            and k-NN classifiers have only "probability". By default, `GLMRegressor` and the other
            classifiers use "link", and the other regressors use "target".
        method : {"auto", "shapley"}, default="auto"
            "shapley" gives the Shapley values of the output on that scale. They are exact for up to
            10 columns, and otherwise come from pairs of opposite orders. "auto" gives the model's
            own explanation where there is one. It gives Shapley values for a table of references,
            and for GPX with any `reference`. The result's `method` says which was used.
        groups : dict, default=None
            Columns to treat as one, such as `{"size": ["area", "rooms"]}`. Shapley values change a
            group's columns together. A model's own contributions are added up, and lose `weights`.

        Returns
        -------
        Explanation
            The contributions, with their standard errors if the model gives them.

        See Also
        --------
        glassfit.Explanation : The result, with its tables and plots.
        summary : Describe the model as a whole.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X.tail(1))
        >>> explanation.contributions.round(1)
           area  garden
        5  75.0    20.0
        >>> print(explanation.base.round(1), explanation.output.round(1))
        [225.] [320.]
        """
        depth: Uncertainty = "covariance" if covariance else "std" if uncertainty else "none"
        return explain_rows(self, X, depth, reference, target_class, scale, method, groups)

    def curve(
        self,
        column: Name,
        values: Any = None,
        *,
        level: float = 0.95,
        target_class: Any = None,
        by: Any = None,
        X: Any = None,
        scale: ScaleOption | None = None,
    ) -> pd.DataFrame:
        """Return how the output changes as one column moves away from its reference value.

        Parameters
        ----------
        column : str or int
            The name of the column.
        values : sequence, default=None
            Where to evaluate the curve. The default is every level of a category, or a grid of
            numbers, with a last row for a missing value if the training data had any.
        level : float, default=0.95
            The confidence level of the band, which holds at each value separately (pointwise).
        target_class : class label, default=None
            A classifier's class. The default is the positive class of two. With more, give one.
        by : str or dict, default=None
            Another column. There is a curve for each of its levels, or for a low, a middle and a
            high value. To choose them, pass a dict such as `{"age": [30, 60]}`.
        X : DataFrame or array, default=None
            Rows to average over (partial dependence). The default is the reference row alone.
        scale : {"link", "target", "probability"}, default=None
            The default is the model's own scale: the logarithm under a log link, and the log-odds
            for most classifiers. "target" and "probability" give the prediction's scale.

        Returns
        -------
        DataFrame
            The columns `value`, `effect`, `lower` and `upper`, after one named as `by`. The bounds
            are NaN if the model has no covariance. `attrs["scale"]` names the scale.

        See Also
        --------
        plot : Draw the curve.
        glassfit.interactions : Find the pairs of columns for which `by` matters.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.curve("area", [75, 85]).round(1)
           value  effect  lower  upper
        0     75     0.0    0.0    0.0
        1     85    30.0   27.5   32.5
        """
        from glassfit.explanation.curves import curve_frame

        return curve_frame(
            self, column, values, by=by, X=X, scale=scale, target_class=target_class, level=level
        )

    def marginal_effects(
        self,
        X: Any,
        by: Any = None,
        *,
        columns: Any = None,
        target_class: Any = None,
        level: float = 0.95,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """Return average slopes and level contrasts of the prediction, as R's `avg_slopes` does.

        A number's effect is the mean slope over the rows. A level's is the mean change when every
        row moves to it from the first level. Both are in the target's units, or in probability.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to average over, usually the training rows.
        by : str or list of str, default=None
            Columns of `X` whose values divide the rows into groups, which are averaged separately.
        columns : list of str, default=None
            The columns whose effects to return. The default leaves out an exposure and absorbed
            effects.
        target_class : class label, default=None
            A classifier's class. The default is the positive class of two, or else every class.
        level : float, default=0.95
            The confidence level of the intervals.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row in the averages.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `statistic`, `p_value`, `lower` and `upper`, indexed by term as
            `coefficients_` is, and then by group. Without a covariance, only `estimate` is filled.

        See Also
        --------
        curve : The whole curve of which this is the average slope.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.marginal_effects(X)["estimate"].round(1).to_dict()
        {'area': 3.0, 'garden[True]': 20.0}
        """
        from glassfit.explanation.average_effects import marginal_effects

        return marginal_effects(self, X, by, columns, target_class, level, sample_weight)

    def notes(self, X: Any) -> "pd.Series[str]":
        """Return, for each row, any reasons to trust its prediction less.

        Notes name missing values, levels that the training data did not have, and numbers outside
        the training range. Some models add notes of their own.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to check. A frame's columns are matched by name, an array's by position.

        Returns
        -------
        Series of str
            The notes, with the index of `X`. A row without notes has an empty string.

        See Also
        --------
        explain : Its result has the same notes.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.notes(pd.DataFrame({"area": [75, 400], "garden": True})).tolist()
        ['', 'area = 400 is outside the training range (50 to 100)']
        """
        return self._notes(self._fitted.schema.code(X, type(self).__name__))

    @reporting_device_memory()
    def summary(self) -> Summary:
        """Describe what the model learned, how it treated the data, and any warnings from the fit.

        Returns
        -------
        Summary
            It prints as text, and shows as tables in a notebook.

        See Also
        --------
        plot : Draw a part of the summary.
        glassfit.report : Write an HTML report that also measures accuracy.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> print(model.summary())
        Linear ... of y, fitted on 6 rows
        ...
        """
        fitted = self._fitted
        cautions = [note for note in fitted.remarks if note.caution]
        remarks = [note for note in fitted.remarks if not note.caution]
        blocks = [*self._blocks(), *self._target_blocks(), *self._data_blocks()]
        rows = counted(fitted.rows, "row")
        return Summary(
            f"{self._fitted_title()} of {fitted.target.name}, fitted on {rows}",
            (*cautions, *blocks, *remarks),
        )

    def plot(self, name: Name | None = None, **options: Any) -> "Figure":
        """Draw what the model learned, such as its coefficients, its curves or its tree.

        Parameters
        ----------
        name : str, default=None
            The plot to draw, if the model has several. The default is the first in the summary.
            The name of a column draws its `curve`.
        **options : dict
            Arguments of `curve`, such as `by`, `X` and `scale`.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        summary : The same information as text.
        glassfit.Explanation.plot : Draw the contributions to one prediction.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> figure = model.plot()
        >>> len(figure.axes)
        1
        """
        from glassfit.display.curve_plots import plot_column
        from glassfit.display.summary_plots import plot_block

        if not options:
            try:
                return plot_block(self._picture(name))
            except GlassfitError:
                if str(name) not in map(str, self._fitted.schema.used):
                    raise
        return plot_column(self, name, **options)

    @reporting_device_memory()
    def _picture(self, name: Name | None) -> Picture:
        pictures = {b.name: b for b in self._blocks() if isinstance(b, Picture)}
        if not pictures:
            raise GlassfitError(
                "This model has no plot of its own. Name a column to draw its curve."
            )
        if name is not None and name not in pictures:
            raise GlassfitError(f"There is no plot {name!r}. {did_you_mean(name, pictures)}")
        return pictures[next(iter(pictures)) if name is None else str(name)]

    @property
    def n_features_in_(self) -> int:
        """The number of columns given to `fit`."""
        return len(self._fitted.schema.names)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns given to `fit`. It exists only if they were all strings."""
        schema = self._fitted.schema
        if not (schema.named and all(isinstance(name, str) for name in schema.names)):
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(schema.names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        # shap sets this to None, to say that it will pass the frame's columns as an array.
        if names is not None:
            raise AttributeError("The columns of a fitted model cannot be renamed. Fit it again.")
        self._result = replace(self._fitted, schema=replace(self._fitted.schema, named=False))

    @property
    def feature_importances_(self) -> Floats:
        """One importance for each column given to `fit`, in that order. They add up to 1.

        An importance is the mean absolute deviation of the column's contributions, on the scale of
        the link, as a share of the total. It does not depend on the column's units. A column that
        the model does not use has zero. Pass `importance_getter="feature_importances_"` to
        scikit-learn's selectors, because they would otherwise use `coef_`.
        """
        # scikit-learn asks whether the attribute exists and then reads it, so the result is kept
        # with the fit that it describes, as a `cached_property` would be.
        kept = vars(self._fitted)
        if "_importances" not in kept:
            kept["_importances"] = model_importances(self)
        return np.array(kept["_importances"])

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    # ---- Shared machinery

    @property
    def _fitted(self) -> Fitted[State]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._result

    @property
    def _state(self) -> State:
        return self._fitted.state

    def _chosen_scale(self, option: ScaleOption | None = None) -> Scale:
        """Return the scale of `explain(scale=option)`."""
        if option is None:
            return "target" if self._explains_in_target_units else self._scale()
        return choose_scale(option, self._scale(), type(self).__name__)

    def _shapley_values(
        self, request: Request, scale: Scale, groups: ColumnGroups, references: Floats
    ) -> tuple[Callable[[Floats], Breakdown], str]:
        """Return a function that explains a batch by Shapley values, and a description of it."""
        from glassfit.explanation.shapley import ShapleyExplainer

        output_of, schema = partial(self._model_output, scale), self._fitted.schema
        explainer = ShapleyExplainer(output_of, schema, groups, references, request.uncertainty)
        text = explainer.method(request.target_class)
        return partial(self._by_class, explainer.breakdown, request.target_class), text

    def _by_class(
        self,
        explain: Callable[[int | None, Floats], Breakdown],
        position: int | None,
        values: Floats,
    ) -> Breakdown:
        """Apply `explain` to the rows of each explained class. A regressor has only None."""
        return explain(None, values)

    def _model_output(self, scale: Scale, position: int | None) -> ModelOutput:
        """Return the function of coded rows that `FittedModel.output` describes."""
        target, own = self._fitted.target, self._scale()
        return ModelOutput(
            self._surface(),
            own,
            scale,
            target.positive if isinstance(target, Classes) and position is None else position,
            self._degrees_of_freedom(),
            additive=scale == own and self._is_additive(),
            costly=self._holds_training_rows,
        )

    def _through_link(self, part: Breakdown, values: Floats, request: Request) -> Breakdown:
        """Convert the `_breakdown` of a batch to the target's units, or to probabilities."""
        return through_link(part, self._scale())

    def _default_output(self, values: Floats, request: Request) -> Floats:
        """Return the `_explained_output` on the scale that `explain` uses by default."""
        output, own = self._explained_output(values, request), self._scale()
        return output if self._chosen_scale() == own else inverse_link(output, own)

    def _data_blocks(self) -> list[Block]:
        return data_blocks(self._fitted.schema, self._reference())

    @reporting_device_memory()
    def _fit_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        given = read_input(self, X, y, sample_weight)
        training, in_memory = given.training, given.in_memory
        target = self._described_target(training, given.y)
        fingerprint = defer_fingerprint(training)  # it shares a pass over the rows with the fit
        quantiles = defer_quantiles(training)  # and so does this
        state = self._fit_parts(training) if in_memory is None else self._fit(in_memory)
        warn_of_outliers(training, quantiles(), getattr(self, "family", None) == "student_t")
        self._fit_weights = given.weights
        self._result = Fitted(
            training.schema,
            target,
            training.rows,
            sample_weight is not None,
            fingerprint(),
            tuple(training.remarks),
            state,
            quantiles=quantiles().means[:, :-1].copy(),
            signs=given.signs,
        )
        return self

    def _code(self, X: Any) -> Table:
        table = self._fitted.schema.code(X, type(self).__name__)
        if (exposure := self._exposure()) is not None:
            check_exposure(table, exposure)
        warn_of_unseen(table)
        if terms := self._design_terms():
            terms.warn_of_undefined(table)
        return table

    def _over_batches(
        self, table: Table, task: str, work: Callable[[Floats, slice], Result], heavy: bool = False
    ) -> Iterator[tuple[slice, Result]]:
        """Apply `work` to each batch of coded rows. A table without rows is one empty batch.

        Many batches of `heavy` work are sent to the current Dask client, if there is one.
        """
        cuts = list(batches(len(table), self._batch_rows())) or [slice(0, 0)]

        def jobs() -> Iterator[tuple[Floats, slice]]:
            for rows in cuts:
                report_progress(f"{task} row {rows.start:,} of {len(table):,}")
                yield table.values(rows), rows

        if heavy and len(cuts) >= _MIN_BATCHES_FOR_CLUSTER and not self._distributes_own_work():
            results = map_tasks(lambda do, job: do(*job), work, jobs())
        else:
            results = starmap(work, jobs())
        with reporting_device_memory():
            yield from zip(cuts, results, strict=True)

    def _notes(self, table: Table) -> "pd.Series[str]":
        found = self._over_batches(table, "checking", lambda values, _: self._row_notes(values))
        own = ((rows.start + i, text) for rows, notes in found for i, text in notes)
        terms = self._design_terms()
        return row_notes(table, chain(terms.undefined_notes(table) if terms else (), own))

    def _joined(self, table: Table, work: Callable[[Floats, slice], Floats]) -> Floats:
        parts = self._over_batches(table, "predicting", work, heavy=True)
        return np.concatenate([part for _, part in parts])
