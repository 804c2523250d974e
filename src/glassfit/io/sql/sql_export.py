"""`to_sql`, which writes a fitted model as one SELECT statement."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from glassfit.core.options import check_choice
from glassfit.errors import GlassfitError
from glassfit.evaluation.thresholds import check_two_classes, checked_threshold
from glassfit.explanation.column_values import class_position, own_model
from glassfit.tables.target import Classes


def to_sql(
    model: Any,
    table: str | tuple[str, ...],
    dialect: str | None = None,
    *,
    keep: str | Sequence[str] | None = None,
    contributions: bool = False,
    target_class: Any = None,
    threshold: float | None = None,
) -> str:
    """Return one SELECT statement that scores every row of a database table, without Python.

    Missing values, unseen levels, dates, formulas and values beyond the training range score as
    they do in Python. A row that Python would refuse, or predict as NaN, gets NULL. Gaussian
    processes and k-NN need their training rows, and are refused. It needs the `sql` extra.

    Parameters
    ----------
    model : estimator
        A fitted linear model, GLM, GAM, tree, RuleFit model or naive Bayes classifier.
    table : str or tuple of str
        The table or view to score. A string is one name, even if it has a dot in it. For a table in
        a schema, pass a tuple such as `("risk", "loans")`.
    dialect : {"sqlite", "duckdb", "postgres"}, default=None
        The database engine. It must be given.
    keep : str or list of str, default=None
        Columns of the table, such as an identifier, to copy to the start of the result.
    contributions : bool, default=False
        Whether to add `base` and a `contribution_<column>` for each column, as `explain` has them.
    target_class : class label, default=None
        The class whose contributions to give. The default is that of `explain`.
    threshold : float, default=None
        With two classes, predict the positive class where its probability is at least this.

    Returns
    -------
    str
        A query with the column `prediction` and, for a classifier, `probability_<class>`.

    See Also
    --------
    rating_table : Write an additive model as a table for people to use.
    save : Keep a model for use in Python.

    Examples
    --------
    >>> import sqlite3
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = X.head(2).to_sql("houses", database)
    >>> query = gf.to_sql(model, "houses", dialect="sqlite", keep="area")
    >>> pd.read_sql(query, database).round(1)
       area  prediction
    0    50       150.0
    1    60       200.0
    >>> database.close()
    """
    fitted = own_model(model, "to_sql")
    if (equation := fitted.equation()) is None:
        closest = "GAMClassifier" if isinstance(fitted.target, Classes) else "GAMRegressor"
        raise GlassfitError(
            f"{fitted.model_class.name} needs its training rows to predict, so it cannot be "
            f"written as SQL. Fit a {closest} or {closest.replace('GAM', 'RuleFit')} instead, and "
            "use compare to see what that costs. Or score the rows with `glassfit predict`, and "
            "load the result into the database."
        )
    if find_spec("sqlglot") is None:
        raise GlassfitError("Writing SQL needs sqlglot: pip install 'glassfit[sql]'.")
    from glassfit.io.sql.engines import engine_for
    from glassfit.io.sql.scoring_query import QueryOptions, write_query

    engine, parts = engine_for(dialect), _names(table, "table")
    if not 1 <= len(parts) <= 3:
        raise GlassfitError("table must be a name, or a tuple such as (schema, table).", "table")
    check_choice("contributions", contributions, (True, False))
    position = None if target_class is None else class_position(fitted, target_class)
    if position is not None and not contributions:
        raise GlassfitError("target_class applies only to contributions.", "contributions")
    if threshold is not None:
        check_two_classes(fitted.target, "threshold")
        threshold = checked_threshold(threshold)
    kept = [] if keep is None else list(dict.fromkeys(_names(keep, "keep")))
    options = QueryOptions(parts, kept, contributions, position, threshold)
    return write_query(fitted, equation, engine, options)


def _names(given: Any, option: str) -> list[str]:
    """Return an option that is one name, or a list of names, as a list."""
    several = np.iterable(given) and not isinstance(given, str) and getattr(given, "ndim", 1) == 1
    names = list(given) if several else [given]
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | int) or name == "":
            what = "an empty name" if isinstance(name, str) else f"a {type(name).__name__}"
            raise GlassfitError(f"{option} takes names in the database, not {what}.", option)
    return [str(name) for name in names]
