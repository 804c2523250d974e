"""The summary's notes on the cycles that were found, and on the categories that were shrunk."""

from collections.abc import Sequence

import numpy as np

from glassfit.core.summary import Block, Note
from glassfit.errors import counted
from glassfit.models.gp.cycles import CYCLE_NAMES, Cycle, CycleName
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.level_effects import LevelEffects
from glassfit.tables.columns import Column
from glassfit.tables.formatting import format_number

_TITLES: dict[CycleName, str] = {
    "day": "the hour of the day",
    "week": "the day of the week",
    "year": "the season",
    "day by weekend": "different hours at weekends",
    "day by weekday": "different hours on each day of the week",
    "day by season": "different hours in each season",
}
# A fit switches a feature off by making its weight zero or nearly so.
_LEAST_WEIGHT = 1e-5
_MOST_ROWS_WORTH_NAMING = 100


def feature_notes(processes: Sequence[GPState]) -> list[Block]:
    """Describe the cycles and the large categories of one process, or of one for each class."""
    features = processes[0].features
    texts = []
    for j, column in enumerate(features.columns if features.cycles else ()):
        cycles = [c for c in features.cycles if c.column == j and _is_used(c, processes)]
        if cycles:
            texts.append(_cycles_text(column, cycles, bool(features.weighted[j])))
    texts += [_levels_text(features.columns[each.column], each) for each in features.levels]
    return [Note(text) for text in texts]


def _is_used(cycle: Cycle, processes: Sequence[GPState]) -> bool:
    features = processes[0].features
    own = features.cycle_features(cycle)
    return not own.any() or any(
        np.abs(process.global_weights[own]).max() > _LEAST_WEIGHT for process in processes
    )


def _cycles_text(column: Column, cycles: list[Cycle], explained: bool) -> str:
    *others, last = (
        _TITLES[c.name] for c in sorted(cycles, key=lambda c: CYCLE_NAMES.index(c.name))
    )
    text = (
        f"Cycles were found in {column.name!r}: {', '.join(others)}{' and ' * bool(others)}{last}."
    )
    if (zone := cycles[0].zone) is not None:
        fixed = zone.removeprefix("Etc/GMT")
        clock = f"of {zone}" if fixed == zone or not fixed else f"at UTC{-int(fixed):+d}"
        text += f" They follow the clock {clock}."
    if explained:
        text += (
            " They are part of that column's contribution and continue beyond the training range. "
            "The column's average weight leaves them out."
        )
    return text


def _levels_text(column: Column, levels: LevelEffects) -> str:
    text = (
        f"{column.name!r} has {counted(levels.effects.shape[1] - 1, 'level')}, so the effect of "
        "each is shrunk toward the average, the more so the fewer rows it has (empirical Bayes)."
    )
    if (ratio := levels.ratio.max()) * _MOST_ROWS_WORTH_NAMING < 1:
        return f"{text} The levels differ little or no more than they would by chance."
    share = format_number(100 * 5 * ratio / (1 + 5 * ratio), 2)
    return f"{text} A level with 5 rows keeps {share}% of its difference from the average."
