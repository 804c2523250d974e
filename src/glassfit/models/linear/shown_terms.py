"""Choose the terms to show when a table or a plot has no room for them all.

A category with many levels, such as a person or a firm, is usually a control. Its indicators can
have large statistics, but they must not crowd out the estimate that the model was fitted for.
"""

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints

_FEW_TERMS = 10


def shown_terms(groups: Ints, strength: Floats, most: int, *, fill: bool = True) -> Ints:
    """Return the positions of at most `most` terms, ascending.

    `groups` labels the column or interaction to which each term belongs. Small groups come first,
    starting with the very first, and they take turns to add their strongest remaining term. Large
    groups follow, the smallest first. Without `fill`, a large group is shown whole or not at all,
    unless there is nothing else.
    """
    if len(groups) <= most:
        return np.arange(len(groups))
    strength = np.nan_to_num(strength, nan=-1.0)
    by_group = pd.Series(strength).groupby(groups)
    sizes = by_group.transform("size").to_numpy()
    turns = by_group.rank(method="first", ascending=False).to_numpy()
    tiers = np.where(sizes > _FEW_TERMS, sizes, 0)
    order = np.lexsort((-strength, np.where(groups == groups[0], 0, turns), tiers))
    chosen, cut = order[:most], tiers[order[most]]
    if not fill and cut > tiers.min():
        chosen = chosen[tiers[chosen] < cut]
    return np.sort(chosen)
