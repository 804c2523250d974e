"""Several models side by side, as a paper reports them."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from glassfit.core.options import check_count
from glassfit.display.model_columns import LEAST_SQUARES, ModelColumn, model_column
from glassfit.display.table_formats import Cell, Layout, Row
from glassfit.errors import GlassfitError, did_you_mean
from glassfit.io.atomic import replacing
from glassfit.io.writing import write_csv

Path: TypeAlias = str | os.PathLike[str] | None

_LABELS = {
    "rows": "Observations",
    "total_weight": "Sum of weights",
    "r2": "R²",
    "adj_r2": "Adjusted R²",
    "within_r2": "Within R²",
    "log_likelihood": "Log likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "theta": "Theta",
    "power": "Tweedie power",
}
_FOR_LEAST_SQUARES = ("rows", "total_weight", "r2", "adj_r2", "within_r2")
_FOR_OTHERS = ("rows", "total_weight", "log_likelihood", "aic", "theta", "power")


@dataclass(frozen=True, repr=False)
class CoefficientTable:
    """Models side by side. Print it, show it in a notebook, or write it in one of five formats.

    Attributes
    ----------
    estimates : DataFrame
        The unrounded `estimate`, `std_error` and `p_value`, indexed by model and term.

    See Also
    --------
    coefficient_table : Make this table.

    Examples
    --------
    >>> import glassfit as gf
    >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
    >>> gf.coefficient_table([model]).estimates["estimate"].round(1).tolist()
    [-1.0, 3.2]
    """

    estimates: pd.DataFrame
    _layout: Layout

    def __repr__(self) -> str:
        return self._layout.text().rstrip()

    def _repr_html_(self) -> str:
        return self._layout.html()

    def to_text(self, path: Path = None) -> str:
        """Return the table as aligned text, as `print` shows it.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            The table.

        See Also
        --------
        coefficient_table : Choose the terms, the statistics and the stars.

        Examples
        --------
        >>> import glassfit as gf
        >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
        >>> "3.200" in gf.coefficient_table([model]).to_text()
        True
        """
        return _written(self._layout.text(), path)

    def to_markdown(self, path: Path = None) -> str:
        """Return the table as a Markdown pipe table.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            The table.

        See Also
        --------
        coefficient_table : Choose the terms, the statistics and the stars.

        Examples
        --------
        >>> import glassfit as gf
        >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
        >>> "| 3.200" in gf.coefficient_table([model]).to_markdown()
        True
        """
        return _written(self._layout.markdown(), path)

    def to_html(self, path: Path = None) -> str:
        """Return the table as an HTML `table` element.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            The table.

        See Also
        --------
        coefficient_table : Choose the terms, the statistics and the stars.

        Examples
        --------
        >>> import glassfit as gf
        >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
        >>> "<table" in gf.coefficient_table([model]).to_html()
        True
        """
        return _written(self._layout.html(), path)

    def to_latex(self, path: Path = None) -> str:
        """Return the table as a LaTeX `tabular`, which needs no package.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            The table.

        See Also
        --------
        coefficient_table : Choose the terms, the statistics and the stars.

        Examples
        --------
        >>> import glassfit as gf
        >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
        >>> "begin{tabular}" in gf.coefficient_table([model]).to_latex()
        True
        """
        return _written(self._layout.latex(), path)

    def to_csv(self, path: Path = None) -> str:
        """Return the table as CSV, with an apostrophe before what a spreadsheet would misread.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well, in UTF-8.

        Returns
        -------
        str
            The table.

        See Also
        --------
        coefficient_table : Choose the terms, the statistics and the stars.

        Examples
        --------
        >>> import glassfit as gf
        >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [3, 5, 7, 13])
        >>> "(Intercept),-1.000" in gf.coefficient_table([model]).to_csv()
        True
        """
        layout = self._layout
        notes = [[Cell(note), *[Cell()] * (len(layout.header) - 1)] for note in layout.notes]
        rows = [layout.header, *(row for section in layout.sections for row in section), *notes]
        # A spreadsheet would read a standard error in parentheses as a negative number.
        cells = [["'" * cell.bracketed + cell.text + "*" * cell.stars for cell in r] for r in rows]
        write_csv(pd.DataFrame(cells), file := io.BytesIO(), header=False)
        return _written(file.getvalue().decode(), path)


def coefficient_table(
    models: Any,
    *,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    statistics: Sequence[str] | None = None,
    stars: Sequence[float] = (0.05, 0.01, 0.001),
    digits: int = 3,
) -> CoefficientTable:
    """Put models side by side, with standard errors, stars, fixed effects and fit statistics.

    Parameters
    ----------
    models : dict or list
        Each column's title and its fitted model. A list is numbered (1), (2) and so on. In place of
        a model, pass a frame from `marginal_effects`, which the GAM and GPX also have.
    terms : list or dict of str, default=None
        The terms to show, in order. A dict also gives each a label. The default is all of them.
    statistics : list of str, default=None
        Keys of `statistics_`, "rows" and "total_weight". The default has the number of rows, with
        R² for least squares, and the log likelihood and AIC for other models.
    stars : list of float, default=(0.05, 0.01, 0.001)
        An estimate gets a star for each of these that its p-value is below. Pass `()` for none.
    digits : int, default=3
        The number of decimals. Small numbers get more, to show two digits of the standard error.

    Returns
    -------
    CoefficientTable
        The table, with `to_text`, `to_markdown`, `to_html`, `to_latex` and `to_csv`.

    See Also
    --------
    anova : Test one model against another.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> short = gf.LinearRegression(formula="bmi").fit(X, y)
    >>> long = gf.LinearRegression(formula="bmi + bp").fit(X, y)
    >>> table = gf.coefficient_table({"(1)": short, "(2)": long}, digits=1)
    >>> table.to_csv().splitlines()[3:5]
    ['bmi,949.4***,790.4***', ",'(62.5),'(65.4)"]
    """
    check_count("digits", digits, 0)
    if not isinstance(stars, list | tuple) or not all(
        isinstance(p, Real) and 0 < float(p) < 1 for p in stars
    ):
        raise GlassfitError("stars must be a list of p-values, such as [0.1, 0.05, 0.01].", "stars")
    cutoffs = sorted(set(stars), reverse=True)
    if not isinstance(models, Mapping):
        each = models if isinstance(models, list | tuple) else [models]
        models = {f"({i})": model for i, model in enumerate(each, start=1)}
    if not models:
        raise GlassfitError("The table needs at least one model.")
    titles = [str(title) for title in models]
    columns = [model_column(*pair) for pair in zip(titles, models.values(), strict=True)]
    known = list(dict.fromkeys(term for column in columns for term in column.terms))
    chosen = _chosen("terms", terms, known)
    body: list[Row] = []
    for term in chosen:
        pairs = [_estimate_cells(column.terms.get(term), cutoffs, digits) for column in columns]
        label = str(terms[term]) if isinstance(terms, Mapping) else term
        body += [[Cell(label), *(a for a, _ in pairs)], [Cell(), *(b for _, b in pairs)]]
    sections = [body, _fact_rows(columns), _statistic_rows(columns, statistics, digits)]
    notes = ["Standard errors are in parentheses."]
    if cutoffs:
        notes.append(", ".join(f"{'*' * i} p < {p:g}" for i, p in enumerate(cutoffs, start=1)))
    records = [
        (title, term, *column.terms[term])
        for title, column in zip(titles, columns, strict=True)
        for term in chosen
        if term in column.terms
    ]
    frame = pd.DataFrame(records, columns=["model", "term", "estimate", "std_error", "p_value"])
    layout = Layout([Cell(), *map(Cell, titles)], [rows for rows in sections if rows], notes)
    return CoefficientTable(frame.set_index(["model", "term"]), layout)


def _chosen(option: str, given: Any, known: list[str]) -> list[str]:
    chosen = known if given is None else [given] if isinstance(given, str) else list(given)
    for name in chosen:
        if name not in known:
            hint = did_you_mean(name, known)
            raise GlassfitError(f"{option} names {name!r}, which no model has. {hint}", option)
    return chosen


def _estimate_cells(
    numbers: tuple[float, float, float] | None, cutoffs: list[float], digits: int
) -> tuple[Cell, Cell]:
    if numbers is None:
        return Cell(), Cell()
    estimate, error, p_value = numbers
    if math.isnan(estimate):
        return Cell("no estimate"), Cell()
    size = error if 0 < error < math.inf else abs(estimate)
    if 0 < size < math.inf:
        digits = max(digits, 1 - math.floor(math.log10(size)))
    form = ".3e" if digits > 10 or abs(estimate) >= 1e12 else f".{digits}f"
    first = Cell(f"{estimate:{form}}", sum(p_value < p for p in cutoffs), number=True)
    return first, Cell("(none)") if math.isnan(error) else Cell(f"({error:{form}})", number=True)


def _fact_rows(columns: list[ModelColumn]) -> list[Row]:
    """Return the rows on the fixed effects, and on what was estimated and how."""
    rows = []
    for name in dict.fromkeys(name for column in columns for name in column.absorbed):
        # A frame does not say what its model absorbed.
        said = [("Yes" if name in c.absorbed else "No") * ("Model" in c.facts) for c in columns]
        rows.append([f"{name} fixed effects", *said])
    for name in dict.fromkeys(name for column in columns for name in column.facts):
        said = [column.facts.get(name, "") for column in columns]
        if name != "Model" or set(said) != {LEAST_SQUARES}:
            rows.append([name, *said])
    return [[Cell(text) for text in row] for row in rows]


def _statistic_rows(columns: list[ModelColumn], given: Any, digits: int) -> list[Row]:
    known = list(dict.fromkeys(key for column in columns for key in column.statistics))

    def cell(column: ModelColumn, key: str) -> Cell:
        value = column.statistics.get(key, math.nan)
        usual = _FOR_LEAST_SQUARES if column.least_squares else _FOR_OTHERS
        if math.isnan(value) or (given is None and key not in usual):
            return Cell()
        whole = key in ("rows", "total_weight", "df_model", "df_residual") and value % 1 == 0
        return Cell(f"{value:.{0 if whole else digits}f}", number=True)

    keys = list(_LABELS) if given is None else _chosen("statistics", given, known)
    rows = [[Cell(_LABELS.get(key, key)), *(cell(c, key) for c in columns)] for key in keys]
    return [row for row in rows if any(each.text for each in row[1:])]


def _written(text: str, path: Path) -> str:
    if path is not None:
        with replacing(path) as file:
            file.write(text.encode())
    return text
