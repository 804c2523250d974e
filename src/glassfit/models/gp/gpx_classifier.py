"""GPX for two or more classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.explanation import Scale
from glassfit.core.monotone import Monotone
from glassfit.core.response import ResponseOptions
from glassfit.core.summary import Block, Grid, Note
from glassfit.core.surface import Surface
from glassfit.models.gp.class_fit import GPXClassifierState, fit_classes
from glassfit.models.gp.feature_notes import feature_notes
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.gpx_summary import overview, process_facts
from glassfit.models.gp.local_weights import METHOD, TRAITS, weight_breakdown
from glassfit.models.gp.process_surface import ProcessSurface
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.device_memory import uses_device
from glassfit.tables.column_statistics import MAX_LEVELS, MAX_SHRUNKEN_LEVELS
from glassfit.tables.conversion import Name
from glassfit.tables.row_notes import RowNote
from glassfit.tables.training import Training

_MOST_CLASSES_DESCRIBED = 6


@uses_device
class GPXClassifier(Classifier[GPXClassifierState]):
    """GPX for two or more classes.

    The log-odds of two classes, or the scores whose softmax gives the probabilities of more, follow
    the model of `GPXRegressor`. The contributions add up exactly to that output. The logistic or
    softmax likelihood is fitted by expectation propagation.

    With `published` or fixed `hyperparameters`, it fits a regression to labels of +1 and −1
    instead, as Yoshikawa and Iwata do, and scales the scores to log-odds.

    Parameters
    ----------
    kernel : {"matern32", "matern52", "rbf"}, default="matern32"
        How smoothly the weights vary from row to row, from the least smooth to the most.
    lengthscales : {"auto", "per_column", "shared"}, default="auto"
        "auto" fits a separate lengthscale for each column when there are at most 64, and otherwise
        one for all columns.
    kernel_columns : list of names or positions, default=None
        The columns on which the weights depend. None means all columns.
    explained_columns : list of names or positions, default=None
        The columns that get weights and contributions. None means all columns.
    hyperparameters : mapping, default=None
        Hyperparameters to hold fixed while the others are fitted. The keys are those of
        `GPXRegressor.hyperparameters_`.
    max_iter : int, default=100
        The largest number of Newton steps on the full table. A fit that needs more gives a
        `ConvergenceWarning`.
    solver : {"auto", "exact", "local"}, default="auto"
        "auto" uses the exact solver for up to 10,000 distinct rows, and the local solver beyond
        that. The local solver blends overlapping local experts. Its time and memory are linear in
        the number of rows, and it runs on the current Dask client if there is one.
    device : str, default="cpu"
        "cuda" or "cuda:N" uses a GPU through PyTorch. "torch-cpu" runs the same code on the CPU.
    published : bool, default=False
        Whether to fit the published model, without preprocessing, global terms or priors. See
        `from_paper`.
    cluster : str or int, default=None
        A column of group labels, such as customers with several rows each. Each group gets a random
        intercept, so that the fit and its error bars are right for new groups. Predictions are
        always for a new group, and new rows do not need the column.
    positive_class : class label, default=None
        Which of two classes the explanations, the summary and the report are about. The default is
        the second of `classes_`. It changes neither `classes_` nor `predict_proba`.
    monotone : dict, default=None
        Numeric columns with a sign, such as `{"income": 1, "debt": -1}`. As a column with 1 rises,
        the probability of `classes_[1]` for any row never falls, and with -1 it never rises.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, sorted.
    n_iter_ : int
        The largest number of Newton steps that one process took on the full table.
    solver_ : {"exact", "local"}
        The solver that was used.

    See Also
    --------
    GPXRegressor : The same model for a numeric target.
    GAMClassifier : A simpler model, with one curve for each column and no interactions.
    LogisticRegression : A linear model, with odds ratios and p-values.

    Examples
    --------
    >>> import numpy as np, pandas as pd, glassfit as gf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"income": rng.uniform(20, 90, 150), "debt": rng.uniform(0, 60, 150)})
    >>> y = np.where(X["debt"] / X["income"] + rng.normal(0, 0.2, 150) > 0.7, "late", "paid")
    >>> model = gf.GPXClassifier().fit(X, y)
    >>> model.predict(pd.DataFrame({"income": [30, 80], "debt": [50, 10]})).tolist()
    ['late', 'paid']
    """

    _title = "GPX model"
    _traits = TRAITS
    _method = METHOD
    _state_type = GPXClassifierState
    _holds_training_rows = _relative_weights = True

    def __init__(
        self,
        *,
        kernel: Literal["matern32", "matern52", "rbf"] = "matern32",
        lengthscales: Literal["auto", "per_column", "shared"] = "auto",
        kernel_columns: Sequence[Name] | None = None,
        explained_columns: Sequence[Name] | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        max_iter: int = 100,
        solver: Literal["auto", "exact", "local"] = "auto",
        device: str = "cpu",
        published: bool = False,
        cluster: Name | None = None,
        positive_class: Any = None,
        monotone: Monotone = None,
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.kernel_columns = kernel_columns
        self.explained_columns = explained_columns
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.solver = solver
        self.device = device
        self.published = published
        self.cluster = cluster
        self.positive_class = positive_class
        self.monotone = monotone

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return the published model of Yoshikawa and Iwata (arXiv 2007.01669).

        It has an RBF kernel with one lengthscale. It has no intercept and does not scale the data,
        so standardise the columns first.

        Parameters
        ----------
        **overrides
            Constructor parameters to change.

        Returns
        -------
        GPXClassifier
            An unfitted model.

        See Also
        --------
        GPXClassifier : The default model, which takes raw data.

        Examples
        --------
        >>> import glassfit as gf
        >>> gf.GPXClassifier.from_paper(max_iter=50)
        GPXClassifier(kernel='rbf', lengthscales='shared', max_iter=50, published=True)
        """
        return cls(kernel="rbf", lengthscales="shared", published=True).set_params(**overrides)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array-like of shape (n_rows,)
            The target, without missing values.
        sample_weight : array-like of shape (n_rows,), default=None
            Relative weights. They are rescaled to a mean of 1, and each multiplies its row's log
            likelihood. A row of weight zero is left out.

        Returns
        -------
        GPXClassifier
            This estimator, fitted.

        See Also
        --------
        explain : Split predictions into the contributions of the columns.

        Examples
        --------
        >>> import numpy as np, glassfit as gf
        >>> X, y = np.repeat([[0], [1]], 40, axis=0), np.tile([0, 1], 40)
        >>> model = gf.GPXClassifier().fit(X, y, sample_weight=1 + 3 * y)
        >>> model.predict_proba([[0]]).round(1)
        array([[0.2, 0.8]])
        """
        return self._fit_rows(X, y, sample_weight)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return ResponseOptions(cluster=self.cluster).row_groups(frame, self._fitted.schema.names)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return GPOptions.of(self).used_columns(names)

    @property
    def n_iter_(self) -> int:
        """The largest number of Newton steps that one process took on the full table."""
        return max(process.optimum.steps for process in self._state.processes)

    @property
    def solver_(self) -> str:
        """The solver that was used: "exact" or "local"."""
        return "local" if self._state.processes[0].is_local else "exact"

    def _most_levels(self) -> int:
        return MAX_SHRUNKEN_LEVELS if GPOptions.of(self).learns_features else MAX_LEVELS

    def _fit(self, training: Training) -> GPXClassifierState:
        return fit_classes(GPOptions.of(self), training)

    def _training_values(self) -> Floats:
        return self._state.processes[0].values

    def _batch_rows(self) -> int:
        return self._state.processes[0].batch_rows

    def _distributes_own_work(self) -> bool:
        return self._state.processes[0].is_local

    def _process(self, position: int) -> tuple[GPState, float]:
        """Return a class's process and sign: of two classes, the first is the second negated."""
        processes = self._state.processes
        return (
            (processes[0], 2.0 * position - 1)
            if len(processes) == 1
            else (processes[position], 1.0)
        )

    def _probabilities(self, values: Floats) -> Floats:
        scores = [process.predict(values) for process in self._state.processes]
        if len(scores) == 1:
            scores.insert(0, np.zeros(len(values)))
        return special.softmax(np.column_stack(scores), axis=1)

    def _scores(self, values: Floats) -> Floats:
        return np.column_stack([process.predict(values) for process in self._state.processes])

    def _surface(self) -> Surface:
        return ProcessSurface(self._scores, self._batch_rows(), self._state.processes)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        def explain(position: int, rows: Floats) -> Breakdown:
            process, sign = self._process(position)
            return weight_breakdown(process, rows, request.uncertainty).times(sign)

        return by_class(explain, values, classes)

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.processes) == 1 else "score"

    def _reference(self) -> Floats:
        return self._state.processes[0].features.reference

    def _explained_columns(self) -> list[int]:
        return self._state.processes[0].explained.tolist()

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        return self._state.processes[0].row_notes(values)

    def _blocks(self) -> list[Block]:
        processes, labels = self._state.processes, self._classes.shown
        name = self._classes.name
        blocks: list[Block] = [
            Grid(
                "Fit",
                (),
                (
                    ("Leave-one-out accuracy", self._state.left_out_accuracy),
                    *process_facts(processes[0], self._state.has_likelihood),
                    ("Solver", processes[0].solver),
                ),
            ),
            Note(
                "The likelihood of the classes is fitted by expectation propagation."
                if self._state.has_likelihood
                else "Probabilities are calibrated on held-out scores of a regression on ±1."
            ),
            *feature_notes(processes),
        ]
        if not processes[0].spread:
            return [*blocks, Note("The columns do not help to predict the class.", caution=True)]
        if len(processes) == 1:
            process, sign = self._process(k := self._classes.positive)
            return overview(process, f"the log-odds of {name} = {labels[k]}", sign) + blocks
        described = zip(processes[:_MOST_CLASSES_DESCRIBED], labels, strict=False)
        return [
            overview(process, f"the score of {name} = {label}")[0] for process, label in described
        ] + blocks
