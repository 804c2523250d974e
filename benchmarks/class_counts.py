"""The time to fit many classes, over that for two classes on the same rows.

The two classes are the first and the second half of the many.
"""

import argparse
import warnings

from common import show, timed
from sklearn.datasets import make_classification

import glassfit as gf


def measure(rows: int, classes: int, most: float) -> None:
    X, y = make_classification(
        rows, 12, n_informative=10, n_classes=classes, n_clusters_per_class=1, random_state=0
    )
    two = timed(lambda: gf.GPXClassifier().fit(X, y < classes // 2), repeats=1)[0]
    many = timed(lambda: gf.GPXClassifier().fit(X, y), repeats=1)[0]
    show(
        f"{classes} classes on {rows:,} rows ({many:.1f} s), over two",
        many / two,
        "times",
        most=most,
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    for size in (1_000, 2_000, 3_000):
        measure(size, 10, 3)
    measure(1_000, 100, 20)
