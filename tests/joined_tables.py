"""A table whose rows come in groups, as after a join."""

import numpy as np
import pandas as pd


def joined_table(shared=None, sizes=4, fresh=1, seed=0):
    """Repeat each `shared` row beside fresh noise. Return X, y and each row's group.

    The target depends on the group and not on the columns, so a new group cannot be predicted.
    """
    rng = np.random.default_rng(seed)
    shared = pd.DataFrame(rng.normal(size=(150, 5)) if shared is None else shared)
    groups = rng.permutation(np.repeat(np.arange(len(shared)), sizes))
    X = shared.add_prefix("g_").iloc[groups].reset_index(drop=True)
    for j in range(fresh):
        X[f"fresh{j}"] = rng.normal(size=len(X))
    return X, rng.normal(size=len(shared))[groups] + 0.1 * rng.normal(size=len(X)), groups
