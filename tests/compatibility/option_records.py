"""Saved models for the options that change what a file holds, or how the model answers.

`python -m tests.compatibility.option_records` saves the files that are missing. A file that has
been released is never written again.
"""

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from glassfit.io.saving import FORMAT
from glassfit.models.gp import local_fit
from tests.compatibility.records import FOLDER, NEW, save_missing
from tests.tables import mixed_table

OPTIONS_FOLDER = FOLDER / f"format-{FORMAT}-options"
NEW_ROWS = NEW.assign(
    years=[0.5, 1.0, 2.0, 3.5],
    shop=[0, 3, 7, 99],
    month=[1, 2, 5, 9],
    wealth=[1e-4, 0.3, 50.0, 1e9],
    street=["street 0", "street 77", None, "unseen"],
    time=pd.to_datetime(
        ["2021-01-04 03:00", "2021-07-17 15:30", None, "2030-11-03 23:10"]
    ).tz_localize("Europe/Paris"),
)
FEW = ["size", "income", "colour"]


def make_table(rows):
    """Return a table with every column of `NEW_ROWS`, and a target of each kind."""
    X, price = mixed_table(rows)
    rng = np.random.default_rng(1)
    minutes = pd.to_timedelta(rng.integers(0, 2 * 365 * 24 * 60, rows), "min")
    X = X.assign(
        years=rng.integers(1, 9, rows) / 2,
        shop=X.index % 15,
        month=X.index // 15 % 6,
        wealth=np.exp((X["size"] - 50) / 2.5),
        street=[f"street {i % 105}" for i in range(rows)],
        time=pd.Timestamp("2021-01-01", tz="Europe/Paris") + minutes,
    )
    signal = (price - price.mean()) / price.std() + rng.normal(0, 0.3, 15)[X["shop"]]
    noisy, mean = signal + rng.normal(0, 0.5, rows), np.exp(0.6 * signal)
    wins = rng.binomial(8, mean / (1 + mean))
    hour = X["time"].dt.hour / 24
    targets = {
        "price": price + 5 * noisy,
        "uneven": 10 * mean + rng.normal(0, 1, rows) * np.where(X["colour"] == "red", 0.3, 3),
        "outliers": noisy + rng.standard_t(1.5, rows) / 4,
        "count": rng.poisson(mean * X["years"]),
        "spread_count": rng.poisson(3 * mean * rng.gamma(2, 0.5, rows)),
        "cost": 100 * mean * rng.gamma(3, 1 / 3, rows),
        "claims": rng.gamma(2 * rng.poisson(mean * X["years"] / 2), 50),
        "wins": wins,
        "losses": 8 - wins,
        "share": (wins + 0.5) / 9,
        "curved": 30 * np.sin(2 * X["rooms"]) * (X["colour"] == "red") + price / 5,
        "steps": 9.0 * (X["size"] > 50) + 9 * (X["size"] > 56) * (X["income"] > 1) + noisy / 4,
        "joint": (X["size"] - 30) * ((X["rooms"] > 2) == (X["colour"] == "red")) + noisy,
        "cycles": 3 * np.sin(2 * np.pi * hour) * (1 + (X["time"].dt.day_of_week > 4))
        + 2 * (X["time"].dt.day_of_week == 2)
        + 2 * np.cos(2 * np.pi * X["time"].dt.day_of_year / 365)
        + rng.normal(0, 0.3, rows),
        "streets": noisy + rng.normal(0, 3, 105)[X.index % 105],
        "two": np.where(noisy > 0, "sold", "kept"),
        "day": np.where(noisy > 0, "2021-01-01", "2022-06-30"),
        "three": pd.qcut(noisy, 3, labels=["low", "mid", "top"]),
        "five": pd.qcut(noisy, 5, labels=list("abcde")),
    }
    return X, pd.DataFrame(targets)


def case(name, model, target, columns=FEW, rows=90, weighted=False):
    """Return a file's name, and a function that fits its model."""

    def fit():
        X, targets = make_table(rows)
        y = target(targets) if callable(target) else targets[target]
        weighting = {"sample_weight": 1 + X.index % 3} if weighted else {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local_fit, "CELL_ROWS", 30)
            patch.setattr(local_fit, "EXPERT_ROWS", 60)
            return model.fit(X[columns], y, **weighting)

    return f"{type(model).__name__}-{name}", fit


def gpx_and_gam_cases():
    rising, exposed, grouped = {"size": 1}, [*FEW, "years"], [*FEW, "shop"]
    for kind, fixed in ((gf.GPXRegressor, {}), (gf.GAMRegressor, {"n_knots": 5})):
        yield case("gaussian", kind(family="gaussian", **fixed), "uneven", rows=150)
        yield case("student", kind(family="student_t", **fixed), "outliers")
        yield case("poisson", kind(family="poisson", exposure="years", **fixed), "count", exposed)
        yield case("gamma", kind(family="gamma", cluster="shop", **fixed), "cost", grouped)
        yield case("tweedie", kind(family="tweedie", **fixed), "claims", weighted=True)
        yield case("monotone", kind(family="auto", monotone=rising, **fixed), "cost")
    for kind, fixed in ((gf.GPXClassifier, {}), (gf.GAMClassifier, {"n_knots": 4})):
        model = kind(cluster="shop", positive_class="kept", **fixed)
        yield case("cluster", model, "two", grouped, weighted=True)
        yield case("monotone", kind(monotone=rising, **fixed), "two")
        yield case("five", kind(**fixed), "five", ["size", "garden"])
    yield case("step", gf.GAMRegressor(n_knots=5), "steps", ["size"], rows=300)
    yield case("skewed-column", gf.GAMRegressor(n_knots=5), "price", ["wealth"])


def gpx_cases():
    regressor, classifier, curved = gf.GPXRegressor, gf.GPXClassifier, ["size", "rooms", "colour"]
    yield case("trees", regressor(), "steps", rows=320)
    yield case("trees-monotone", regressor(monotone={"size": 1}), "steps", rows=320)
    yield case("trees", classifier(), lambda y: y["steps"] > 12, ["size", "income"], rows=320)
    joint = regressor(family="gaussian", monotone={"size": 1})
    yield case("joint-monotone", joint, "joint", curved, rows=150)
    yield case("cycles", regressor(), "cycles", ["time"], rows=200)
    yield case("large-category", regressor(), "streets", ["size", "street"], rows=290)
    yield case("three", classifier(), "three", ["size", "colour"])
    local = regressor(solver="local", family="gamma")
    yield case("local-gamma", local, lambda y: np.exp(y["curved"] / 20), curved)
    yield case("local-monotone", regressor(solver="local", monotone={"size": 1}), "curved", curved)
    yield case("local", classifier(solver="local"), lambda y: y["curved"] > 31, curved)

    shared = {"lengthscales": "shared", "max_iter": 50, "solver": "exact"}
    shared |= {"hyperparameters": {"noise_variance": 0.2}}
    roles = {"kernel_columns": ["size", "income"], "explained_columns": ["size", "colour"]}
    yield case("options", gf.GPRegressor(kernel="matern52", **shared), "price")
    yield case("options", regressor(kernel="matern52", **shared, **roles), "price")
    yield case("options", classifier(kernel="rbf", **shared, **roles), "two")
    yield case("paper", classifier.from_paper(), "two", ["years", "rooms"])


def formula_cases():
    columns = ["size", "rooms", "years", "colour", "garden", "built", "month"]
    formulas = {
        "smooth": "I(log(size) + log1p(years) + log2(rooms) + log10(size) + log(years, 3))"
        " + I(exp(-years) * expm1(rooms / 9) + sqrt(size) * abs(years - 2) ^ 1.5)"
        " + I(sin(pi * years) + cos(size) + tan(1 / rooms) + tanh(years - 2))"
        " + I(asin(rooms / 9) + atan(years) + asinh(size) + qlogis(rooms / 9) + plogis(years))"
        " + scale(size) + I((years - median(years)) * (rooms - min(rooms)) / max(size))",
        "jumps": "I(floor(years) + ceiling(size / 7) + round(size / 3) + trunc(-years))"
        " + I(sign(size - 50) + rooms %% 2 + size %/% 9) + pmin(size, 55) + pmax(years, 2)"
        " + ifelse(size > 50, rooms, years) + I(size < 45 | years >= 3 & !(rooms <= 2))"
        ' + I(rooms == 3) + I(month != 2) + I(colour %in% c("red", "blue"))'
        ' + I(built >= "2021-03-01")',
        "splines": "ns(size, df=3) + bs(years, df=3, degree=2) + poly(rooms, 2, raw=TRUE)",
        "categories": 'relevel(colour, ref="red") / size + C(garden, Sum) + C(month, Poly)'
        ' + cut(years, c(0, 1, 2, Inf), right=FALSE, labels=c("new", "young", "old"))',
        "bins": "cut(years, c(0.5, 2, 4), include.lowest=TRUE) + C(colour, Helmert)",
        "log-target": "log(price) ~ size + colour + offset(log(years) / 50)",
        "root-target": "sqrt(price + 1) ~ size + colour",
        "asinh-target": "asinh(price) ~ size",
        "intercept": "price ~ 1",
    }
    for name, formula in formulas.items():
        yield case(name, gf.LinearRegression(formula=formula), "price", columns)
    yield case("logit-target", gf.LinearRegression(formula="qlogis(share) ~ size"), "share")


def inference_cases():
    linear, glm, logistic = gf.LinearRegression, gf.GLMRegressor, gf.LogisticRegression
    panel, both = [*FEW, "shop", "month"], ["shop", "month"]
    absorbing, exposed = "size + income | shop + month", [*FEW, "years"]
    model = linear(formula=absorbing, cluster="shop", missing="drop")
    yield case("absorbed", model, "price", panel, weighted=True)
    yield case("two-way", linear(cluster=both, fit_intercept=False, level=0.9), "price", panel)
    yield case("hac", linear(covariance="HAC", lags=2), "price")

    model = glm(family="poisson", formula=absorbing, exposure="years", cluster="shop")
    yield case("absorbed", model, "count", [*panel, "years"])
    model = glm(family="poisson", formula="size + offset(log(years))", dispersion="estimate")
    yield case("offset", model, "count", exposed, weighted=True)
    model = glm(family="negative_binomial", intervals="profile", level=0.9)
    yield case("negative-binomial", model, "spread_count")
    model = glm(family="binomial", formula="cbind(wins, losses) ~ size + colour")
    yield case("cbind", model, ["wins", "losses"])
    model = glm(family="binomial", link="probit", covariance="HC3", missing="drop")
    yield case("probit", model, lambda y: y["wins"] / 8, weighted=True)
    yield case("tweedie", glm(family="tweedie", power="estimate"), "claims")
    model = glm(family="gamma", covariance="HAC", lags=2, fit_intercept=False)
    yield case("hac", model, "cost")

    model = logistic(link="probit", intervals="profile", level=0.9, positive_class="kept")
    yield case("probit", model, "two")
    model = logistic(formula="ns(size, df=2) + income", cluster=both, missing="drop")
    yield case("two-way", model, "two", panel, weighted=True)
    yield case("hac", logistic(covariance="HAC", lags=2, fit_intercept=False), "two")
    yield case("robust-three", logistic(covariance="HC1"), "three", ["size", "garden"])


def ridge_on_related_rows():
    """Fit rows that share all their values but one, as after a join."""
    X, targets = (t.loc[t.index.repeat(4)].reset_index(drop=True) for t in make_table(60))
    noise = np.random.default_rng(2).normal(size=(2, len(X)))
    X = X[["size", "rooms", "years", "built", "time"]].assign(income=noise[0])
    return gf.RidgeRegression(resamples=0).fit(X, targets["price"] + noise[1])


def other_cases():
    tree = {"max_leaves": 6, "max_depth": 3, "min_leaf": 8, "prune": False, "monotone": {"size": 1}}
    rules, kept = {"max_rules": 5, "max_conditions": 2, "linear": False}, {"positive_class": "kept"}
    yield case("intervals", gf.TreeRegressor(), "claims", rows=200)
    yield case("monotone", gf.TreeRegressor(**tree), "price")
    yield case("monotone", gf.TreeClassifier(**tree, smoothing=1.0, **kept), "two")
    yield case("intervals", gf.RuleFitRegressor(**rules), "uneven", rows=200)
    yield case("options", gf.RuleFitClassifier(**rules, **kept), "two")
    yield case("intervals", gf.KNNRegressor(k=7), "cost", rows=200)
    yield case("options", gf.KNNClassifier(k=7, smoothing=0.5, **kept), "two")
    model = gf.NaiveBayesClassifier(smoothing=0.5, two_valued="number", **kept)
    yield case("options", model, "two", [*FEW, "garden"])
    yield case("dated-classes", gf.TreeClassifier(), lambda y: pd.to_datetime(y["day"]))
    yield "RidgeRegression-related-rows", ridge_on_related_rows

    for name, model in (
        ("penalty", gf.RidgeRegression(penalty=3.0, resamples=0)),
        ("penalty", gf.LassoRegression(penalty=3.0, resamples=0)),
        ("columns", gf.LassoRegression(max_columns=1, rule="1se", resamples=3)),
        ("components", gf.PrincipalComponentRegression(components=1, rule="1se", resamples=0)),
        ("size", gf.SubsetRegression(method="forward", criterion="aic", size=1, resamples=0)),
    ):
        yield case(name, model, "price", ["size", "rooms"])


def cases():
    """Return the function that fits each file's model, by the file's name."""
    groups = gpx_and_gam_cases, gpx_cases, formula_cases, inference_cases, other_cases
    return {name: fit for group in groups for name, fit in group()}


if __name__ == "__main__":
    missing = (
        (name, fit())
        for name, fit in cases().items()
        if not (OPTIONS_FOLDER / f"{name}.glassfit").exists()
    )
    save_missing(missing, OPTIONS_FOLDER, NEW_ROWS)
