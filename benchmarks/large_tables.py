"""The local solver on whole public tables, against gradient boosting and the exact solver.

Each table is shuffled and 80% of it is fitted; all the rest are test rows. Errors are test RMSE
over the training target's standard deviation. For classes, the target is whether the amount is
above its median, and the error is the log loss.
"""

from collections.abc import Callable

import numpy as np
from common import parser, show, split_table, timed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

import glassfit as gf


def error(predictions: np.ndarray, split) -> float:
    return float(np.sqrt(np.mean((predictions - split.y_test) ** 2)) / split.y.std(ddof=0))


def show_ratios(name: str, ours: float, boosting: Callable[[int], float]) -> None:
    """Compare with boosting's default of 100 rounds, and with as many as early stopping allows."""
    for rounds in (100, 1000):
        theirs = boosting(rounds)
        show(
            f"{name}: {ours:.3f} over {theirs:.3f} of {rounds} rounds",
            ours / theirs,
            "times",
            most=0.97,
        )


def against_boosting(name: str, split) -> None:
    def boosting(rounds: int) -> float:
        peer = HistGradientBoostingRegressor(max_iter=rounds, random_state=0)
        return error(peer.fit(split.X, split.y).predict(split.X_test), split)

    seconds, model = timed(lambda: gf.GPXRegressor().fit(split.X, split.y), repeats=1)
    bounds = model.predict_interval(split.X_test)
    coverage = split.y_test.between(bounds["lower"], bounds["upper"]).mean()
    show(f"{name}: fit of {len(split.y):,} rows, {model.solver_} solver", seconds, "seconds")
    show_ratios(name, error(bounds["prediction"], split), boosting)
    show(f"{name}: coverage of 95% intervals", coverage, "", least=0.93, most=0.97)


def as_classes(name: str, split) -> None:
    def loss(model) -> float:
        model.fit(split.X, split.y > split.y.median())
        return log_loss(split.y_test > split.y.median(), model.predict_proba(split.X_test))

    seconds, ours = timed(lambda: loss(gf.GPXClassifier()), repeats=1)
    show(f"{name} as classes: fit and prediction", seconds, "seconds")
    show_ratios(
        f"{name} as classes",
        ours,
        lambda rounds: loss(HistGradientBoostingClassifier(max_iter=rounds, random_state=0)),
    )


def against_exact(name: str, split) -> None:
    local, exact = (
        gf.GPXRegressor(solver=solver).fit(split.X, split.y).explain(split.X_test)
        for solver in ("local", "exact")
    )
    ours, theirs = error(local.output, split), error(exact.output, split)
    show(
        f"{name}: local error {ours:.3f} over exact {theirs:.3f}", ours / theirs, "times", most=1.08
    )
    a, b = local.contributions.to_numpy().ravel(), exact.contributions.to_numpy().ravel()
    bars, exact_bars = (each.contributions_std.to_numpy().ravel() for each in (local, exact))
    show("  contributions: correlation", np.corrcoef(a, b)[0, 1], "")
    show("  RMS difference over RMS size", np.linalg.norm(a - b) / np.linalg.norm(b), "")
    show("  exact ones inside the local 95% intervals", np.mean(np.abs(a - b) <= 1.96 * bars), "")
    show("  local error bars over exact ones", bars.mean() / exact_bars.mean(), "times")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    for name, compare in (
        ("california", against_boosting),
        ("protein", against_boosting),
        ("california", as_classes),
        ("protein", as_classes),
        ("kin8nm", against_exact),
    ):
        compare(name, split_table(arguments.data, name, arguments.seed, whole=True))


if __name__ == "__main__":
    main()
