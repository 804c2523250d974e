"""Samples of rows that are the same on every call."""

import numpy as np

from glassfit.numerics.arrays import Ints


def random_rows(rows: int | Ints, most: int) -> Ints:
    """Return at most `most` of these positions, or of this many rows, in a fixed random order."""
    return np.random.default_rng(0).permutation(rows)[:most]
