"""RuleFitRegressor against imodels' on the twelve tables: test error and time to fit.

Both keep at most 30 terms. imodels counts linear terms within its cap, so ours is lowered by the
number of numeric columns.
"""

import warnings
from functools import partial

import imodels
import numpy as np
import pandas as pd
from common import geometric_mean, parser, print_table, recorded_errors, show, split_table, timed

import glassfit as gf

CAP = 30


def measure(data, name, seed):
    """Return one table's errors, over the target's deviation, and seconds."""
    X, y, X_test, y_test = split_table(data, name, seed)
    coded = pd.get_dummies(pd.concat([X, X_test])).to_numpy(float)

    def error(predicted):
        return np.sqrt(np.mean((y_test - predicted) ** 2)) / y.std(ddof=0)

    ours = gf.RuleFitRegressor(max_rules=CAP - X.select_dtypes("number").shape[1])
    seconds, _ = timed(partial(ours.fit, X, y), 1)
    peer = imodels.RuleFitRegressor(max_rules=CAP, random_state=0)
    peer_seconds, _ = timed(partial(peer.fit, coded[: len(X)], y.to_numpy()), 1)
    return {
        "error": error(ours.predict(X_test)),
        "imodels error": error(peer.predict(coded[len(X) :])),
        "seconds": seconds,
        "imodels seconds": peer_seconds,
    }


def main():
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0, help="of the split")
    arguments = options.parse_args()
    warnings.simplefilter("ignore")
    names = recorded_errors(arguments.data).index
    table = pd.DataFrame([measure(arguments.data, name, arguments.seed) for name in names], names)
    print_table(table)
    for ours, theirs, most in (
        ("seconds", "imodels seconds", 1),
        ("error", "imodels error", 1.02),
    ):
        ratio = geometric_mean(table[ours] / table[theirs])
        show(f"{ours} over imodels', geometric mean", ratio, "times", most=most)


if __name__ == "__main__":
    main()
