"""GAMRegressor against pygam on the twelve benchmark tables: test error and time to fit."""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pygam
from common import geometric_mean, parser, print_table, recorded_errors, show, split_table, timed

import glassfit as gf


def coded_for_pygam(split):
    """Return both sets of rows as numbers, and a maker of terms: a factor for each text column."""
    rows = pd.concat([split.X, split.X_test])
    text = [rows[name].dtype.kind not in "iuf" for name in rows]
    columns = [
        pd.factorize(rows[name])[0] if is_text else rows[name]
        for name, is_text in zip(rows, text, strict=True)
    ]
    values = np.column_stack(columns).astype(float)

    def terms():
        each = [pygam.f(j) if is_text else pygam.s(j) for j, is_text in enumerate(text)]
        return pygam.terms.TermList(*each)

    return values[: len(split.X)], values[len(split.X) :], terms


def fit_pygam(terms, values, y, search):
    model = pygam.LinearGAM(terms())
    with contextlib.redirect_stdout(io.StringIO()):
        return model.gridsearch(values, y, progress=False) if search else model.fit(values, y)


def measure(split):
    """Return each fit's test RMSE, over the target's deviation, and its seconds."""
    values, test_values, terms = coded_for_pygam(split)
    peer = partial(fit_pygam, terms, values, split.y.to_numpy(float))
    runs = {
        "glassfit": (lambda: gf.GAMRegressor().fit(split.X, split.y), split.X_test, 3),
        "pygam": (partial(peer, False), test_values, 3),
        "pygam, grid search": (partial(peer, True), test_values, 1),
    }
    errors, seconds = {}, {}
    for label, (fit, rows, repeats) in runs.items():
        seconds[label], model = timed(fit, repeats)
        misses = model.predict(rows) - split.y_test.to_numpy()
        errors[label] = np.sqrt(np.mean(misses**2)) / split.y.std(ddof=0)
    return errors, seconds


def main():
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0, help="of the split")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    names = recorded_errors(arguments.data).index
    results = [measure(split_table(arguments.data, name, arguments.seed)) for name in names]
    errors, seconds = (pd.DataFrame(each, names) for each in zip(*results, strict=True))
    for what, table, most in (("error", errors, 1.02), ("seconds", seconds, 1)):
        print_table(table.rename_axis(what))
        for peer in table.columns[1:]:
            ratio = geometric_mean(table["glassfit"] / table[peer])
            show(f"{what} over {peer}", ratio, "times", most=most)
        print()


if __name__ == "__main__":
    main()
