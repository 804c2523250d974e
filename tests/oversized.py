"""Input past each limit of docs/limits.md, cheap to build, with a part of its refusal.

As a script, it tries them all in the working directory and prints what happened as JSON. It allows
itself far less memory and processor time than any of the work would need.
"""

import json
import resource
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
from scipy.sparse import csr_array

import glassfit as gf

SPARE_BYTES, CPU_SECONDS = 700 * 2**20, 120
CELLS = "250,000,000"
RNG = np.random.default_rng(0)


def numbers(rows, columns):
    return RNG.integers(0, 100, (rows, columns), dtype=np.int8), RNG.normal(size=rows)


def categories(rows, columns, levels=1_000):
    codes = {f"c{j}": pd.Categorical(RNG.permutation(rows) % levels) for j in range(columns)}
    return pd.DataFrame(codes), RNG.normal(size=rows)


def labelled(X, classes=2):
    return X, np.arange(X.shape[0]) % classes


def fit(model, table):
    return lambda: model.fit(*table())


def formula(text):
    return fit(gf.LinearRegression(formula=text), lambda: numbers(50, 40))


def explain_wide(model, rows, **options):
    model.fit(*numbers(5, 1_001)).explain(np.zeros((rows, 1_001)), **options)


def wide_text():
    Path("t.csv").write_text("a," * 100_000 + "a\n")
    gf.read_table("t.csv")


def vast_sheet():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save("t.xlsx")
    gf.read_table("t.xlsx")


def swelling_parquet():
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, 100_000), ["x" * 2**20])
    pyarrow.parquet.write_table(pyarrow.table({"a": column}), "t.parquet", store_schema=False)
    gf.read_table("t.parquet")


def swelling_model(member, size):
    with zipfile.ZipFile("model", "w") as archive:
        archive.writestr(member, "")
        archive.getinfo(member).file_size = size
    gf.load("model")


CASES = {
    "columns of a file": ("100,000", wide_text),
    "span of a sheet": ("The workbook is", vast_sheet),
    "Parquet unpacked": ("unpacks to about", swelling_parquet),
    "model unpacked": ("4,096 MB", lambda: swelling_model("arrays/0.npy", 5 * 2**30)),
    "model's JSON": ("64 MB", lambda: swelling_model("model.json", 65 * 2**20)),
    "exact rows": ("12,000", fit(gf.GPXRegressor(solver="exact"), lambda: numbers(12_001, 5))),
    "exact cells": ("10,000", fit(gf.GPRegressor(solver="exact"), lambda: categories(10_001, 2))),
    "local cells": ("100,000", fit(gf.GPXRegressor(), lambda: categories(100_001, 20, 100))),
    "local width": ("2,500", fit(gf.GPXRegressor(), lambda: categories(20_000, 30, 100))),
    "lengthscales": (
        "256",
        fit(gf.GPXRegressor(lengthscales="per_column"), lambda: numbers(99, 257)),
    ),
    "columns": ("200,000", fit(gf.TreeRegressor(), lambda: numbers(2, 200_001))),
    "classes": ("100", fit(gf.TreeClassifier(), lambda: (np.eye(101, 1), np.arange(101)))),
    "sparse cells": (
        CELLS,
        fit(gf.LassoRegression(), lambda: labelled(csr_array((2501, 100_000)))),
    ),
    "size of a target": (
        "8e+170",
        fit(gf.GAMRegressor(), lambda: (np.eye(9), 1e170 * np.arange(9))),
    ),
    "size of a cell": ("1e+290", fit(gf.GAMRegressor(), lambda: labelled(1e300 * np.eye(9)))),
    "size of an integer": (
        "1e308",
        fit(gf.GAMRegressor(), lambda: labelled(np.array([[1], [10**400]]))),
    ),
    "tree cells": (
        CELLS,
        fit(
            gf.TreeClassifier(),
            lambda: labelled(np.broadcast_to(np.arange(250_001.0)[:, None], (250_001, 1000))),
        ),
    ),
    "k-NN cells": (CELLS, fit(gf.KNNRegressor(), lambda: categories(250_001, 1))),
    "RuleFit cells": (CELLS, fit(gf.RuleFitRegressor(), lambda: numbers(350_000, 1))),
    "GAM terms": ("2,000", fit(gf.GAMRegressor(), lambda: categories(1_000, 3))),
    "GAM classes": (
        "40,000,000",
        fit(gf.GAMClassifier(), lambda: labelled(categories(1_000, 1)[0], 41)),
    ),
    "k-NN columns explained": ("1,000", lambda: explain_wide(gf.KNNRegressor(), 1)),
    "covariances": (CELLS, lambda: explain_wide(gf.TreeRegressor(), 250, covariance=True)),
    "linear terms": ("5,000", fit(gf.LinearRegression(), lambda: categories(1_000, 6))),
    "GLM terms": ("3,000", fit(gf.GLMRegressor(), lambda: categories(1_000, 4))),
    "logistic terms": (
        "3,000",
        fit(gf.LogisticRegression(), lambda: labelled(np.eye(100, 31), 100)),
    ),
    "lasso terms": ("25,000", fit(gf.LassoRegression(), lambda: categories(1_000, 26))),
    "ridge cells": ("100,100 rows", fit(gf.RidgeRegression(), lambda: categories(101_000, 1))),
    "exhaustive search": ("forward", fit(gf.SubsetRegression(), lambda: numbers(300, 200))),
    "formula's length": ("50,000", formula("x0+" * 17_000 + "x0")),
    "formula's terms": ("2,000", formula(".^3")),
    "formula's product": ("10", formula(":".join(f"x{j}" for j in range(11)))),
    "formula's degree": ("20", formula("poly(x0, 21)")),
}


def outcome(attempt):
    try:
        attempt()
    except gf.GlassfitError as error:
        return f"GlassfitError: {error}"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in gf.__all__:
        getattr(gf, name)
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    resource.setrlimit(
        resource.RLIMIT_DATA, 2 * (data_pages * resource.getpagesize() + SPARE_BYTES,)
    )
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    cases = CASES | {"the cap itself": ("", lambda: np.ones(SPARE_BYTES // 4))}
    print(json.dumps({name: [part, outcome(attempt)] for name, (part, attempt) in cases.items()}))
