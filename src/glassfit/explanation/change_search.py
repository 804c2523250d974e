"""The search for the fewest and smallest changes to a coded row that reach a goal.

It uses only the model's outputs, so it suits steps as well as smooth functions. It tries one
column, then two, and so on. For each number of columns it covers the allowed values evenly, extends
the best candidates so far, and climbs from the best of those. The first candidates that reach the
goal are then pulled back towards the row.

A search is a generator. It yields candidate rows and is sent their *shortfalls*, which are negative
where the goal is met. So `together` can serve many searches with one call of the model.
"""

from collections.abc import Callable, Generator, Sequence
from functools import cache
from itertools import combinations
from math import comb
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy.stats import qmc

from glassfit.explanation.allowed_changes import Allowed, Span
from glassfit.numerics.arrays import Bools, Floats

Result = TypeVar("Result")
Search: TypeAlias = Generator[Floats, Floats, Result]

# The number of candidates that cover the changes to one, two and three columns, and to all.
_COVER = {1: 900, 2: 1536, 3: 768}
_COVER_ALL = 768
_MOST_SUBSETS = 15
_STARTS = 3
_LINE_POINTS = 12
_CLOUD_POINTS = 40


class Candidate(NamedTuple):
    """A coded row and its shortfall."""

    row: Floats
    shortfall: float


def run(search: Search[Result], shortfall: Callable[[Floats], Floats]) -> Result:
    """Run a search to its end."""
    try:
        rows = next(search)
        while True:
            rows = search.send(shortfall(rows) if len(rows) else np.empty(0))
    except StopIteration as end:
        return end.value


def together(searches: Sequence[Search[Result]]) -> Search[list[Result]]:
    """Run searches side by side, joining their candidates."""
    results: dict[int, Result] = {}
    answers: dict[int, Floats | None] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for i, answer in answers.items():
            try:
                asked[i] = next(searches[i]) if answer is None else searches[i].send(answer)
            except StopIteration as end:
                results[i] = end.value
        if not asked:
            return [results[i] for i in range(len(searches))]
        shortfalls = yield np.concatenate(list(asked.values()))
        cuts = np.cumsum([len(rows) for rows in asked.values()])[:-1]
        answers = dict(zip(asked, np.split(shortfalls, cuts), strict=True))


@cache
def _even_points(count: int, dimensions: int) -> Floats:
    """Return points that cover the unit cube evenly, the same on every call."""
    return qmc.Sobol(dimensions, seed=0).random_base2((count - 1).bit_length())[:count]


class RowSearch:
    """The search for one row. `search` returns the answer, or else the closest miss."""

    def __init__(self, origin: Floats, allowed: Sequence[Allowed]) -> None:
        self.origin, self.allowed = origin, allowed
        self.positions = [each.position for each in allowed]

    def search(self) -> Search[Candidate]:
        """Change more and more columns until the goal is met."""
        count = len(self.allowed)
        points = int(np.clip(_COVER[1] // count, 17, 129))
        lines = [self._line(self.origin, each, each.grid(points)) for each in self.allowed]
        rows = np.concatenate(lines)
        shortfalls = yield rows
        # Later steps try each column at its best value, and at a few others.
        parts = np.split(shortfalls, np.cumsum([len(line) for line in lines])[:-1])
        promising = [
            np.unique(np.r_[line[np.argsort(part, kind="stable")[:2], a.position], a.grid(3)[:6]])
            for a, line, part in zip(self.allowed, lines, parts, strict=True)
        ]
        closest = Candidate(self.origin, np.inf)
        for size in range(1, count + 1):
            if size <= len(_COVER):
                rows, shortfalls = yield from self._with_climbs(rows, shortfalls)
            if (shortfalls < 0).any():
                return (yield from self._smallest(rows, shortfalls))
            starts = self._distinct(rows, shortfalls, shortfalls)
            if starts[0].shortfall < closest.shortfall:
                closest = starts[0]
            elif size > len(_COVER):
                break
            if size < count:
                rows = np.concatenate(
                    [self._cover(size + 1, shortfalls=parts), *self._extended(starts, promising)]
                )
                shortfalls = yield rows
        if count > len(_COVER):
            rows = np.vstack([closest.row, self._sample(self.allowed, _COVER_ALL)])
            rows, shortfalls = yield from self._with_climbs(rows, (yield rows))
            if (shortfalls < 0).any():
                return (yield from self._smallest(rows, shortfalls))
            closest = _best(rows, shortfalls)
        return closest

    # ---- Candidates

    def _line(self, row: Floats, allowed: Allowed, cells: Floats) -> Floats:
        """Return copies of a row that differ in one column."""
        rows = np.tile(row, (len(cells), 1))
        rows[:, allowed.position] = cells
        return rows

    def _sample(self, subset: Sequence[Allowed], count: int) -> Floats:
        """Return rows that cover the values of some columns: all of them, if they are few."""
        grids = [each.grid(count) for each in subset] if len(subset) <= len(_COVER) else []
        if grids and np.prod([len(grid) for grid in grids], dtype=float) <= count:
            columns = [cells.ravel() for cells in np.meshgrid(*grids)]
        else:
            uniform = _even_points(count, len(subset)).T
            columns = [each.sample(u) for each, u in zip(subset, uniform, strict=True)]
        rows = np.tile(self.origin, (len(columns[0]), 1))
        rows[:, [each.position for each in subset]] = np.column_stack(columns)
        return rows

    def _cover(self, size: int, shortfalls: list[Floats]) -> Floats:
        """Cover the changes to `size` columns, among those whose own `shortfalls` vary most."""
        if size not in _COVER:
            return np.empty((0, len(self.origin)))
        finite = (part[np.isfinite(part)] for part in shortfalls)
        order = np.argsort([-np.ptp(part) if len(part) else 0 for part in finite], kind="stable")
        while comb(len(order), size) > _MOST_SUBSETS:
            order = order[:-1]
        subsets = list(combinations([self.allowed[i] for i in np.sort(order)], size))
        return np.concatenate([self._sample(s, _COVER[size] // len(subsets)) for s in subsets])

    def _extended(self, starts: list[Candidate], promising: list[Floats]) -> list[Floats]:
        """Return the starts, and each with a change to one more column."""
        rows = [start.row[None] for start in starts]
        for start in starts if len(self.allowed) < 12 else starts[:1]:
            changed = self._changed(start.row[None])[0]
            each = zip(self.allowed, promising, changed, strict=True)
            rows += [self._line(start.row, a, cells) for a, cells, used in each if not used]
        return rows

    def _cloud(self, row: Floats, spans: list[Span], radius: float, count: int) -> Floats:
        """Return rows near one row. `radius` is a share of each column's allowed span."""
        rows = np.tile(row, (count, 1))
        for span, u in zip(spans, _even_points(count, len(spans)).T, strict=True):
            offsets = radius * (span.high - span.low) * (2 * u - 1)
            rows[:, span.position] = span.snap(row[span.position] + offsets)
        return rows

    # ---- Their size

    def _changed(self, rows: Floats) -> Bools:
        cells, origin = rows[:, self.positions], self.origin[self.positions]
        return (cells != origin) & ~np.isnan(cells)

    def _used(self, row: Floats) -> list[Allowed]:
        changed = self._changed(row[None])[0]
        return [each for each, used in zip(self.allowed, changed, strict=True) if used]

    def _cost(self, rows: Floats) -> Floats:
        """Return the number of changes, plus a fraction that grows with their total size."""
        changed, size = self._changed(rows), np.zeros(len(rows))
        for i in np.flatnonzero(changed.any(axis=0)).tolist():
            j = self.positions[i]
            size += self.allowed[i].distance(rows[:, j], self.origin[j])
        return changed.sum(axis=1) + size / (1 + size)

    def _distinct(self, rows: Floats, shortfalls: Floats, key: Floats) -> list[Candidate]:
        """Return the few rows with the lowest `key` that differ in the directions of change."""
        ordered = np.array([isinstance(each, Span) for each in self.allowed])
        order = np.argsort(key, kind="stable")
        cells = rows[order][:, self.positions]
        signs = np.nan_to_num(np.sign(cells - self.origin[self.positions]))
        kinds = np.where(ordered, signs, cells)
        found: list[Candidate] = []
        left = np.ones(len(rows), dtype=bool)
        while left.any() and len(found) < _STARTS:
            first = int(left.argmax())
            found.append(Candidate(rows[order[first]], shortfalls[order[first]]))
            left &= (kinds != kinds[first]).any(axis=1)
        return found

    # ---- Towards the goal

    def _with_climbs(self, rows: Floats, shortfalls: Floats) -> Search[tuple[Floats, Floats]]:
        """Add the results of climbing from the best rows, unless some already meet the goal."""
        if (shortfalls < 0).any():
            return rows, shortfalls
        starts = self._distinct(rows, shortfalls, shortfalls)
        tops = yield from together([self._climb(start) for start in starts])
        return np.vstack([rows, *(t.row for t in tops)]), np.r_[shortfalls, [s for _, s in tops]]

    def _climb(self, best: Candidate) -> Search[Candidate]:
        """Lower the shortfall by adjusting only the columns that are already changed."""
        used = self._used(best.row)
        spans = [each for each in used if isinstance(each, Span)]
        if len(used) > 1:
            lines = [self._line(best.row, each, each.grid(_LINE_POINTS)[:50]) for each in used]
            rows = np.concatenate(lines)
            shortfalls = yield rows
            # Each column's best value may also combine well with those of the others.
            combined = best.row.copy()
            parts = np.split(shortfalls, np.cumsum([len(line) for line in lines])[:-1])
            for each, line, part in zip(used, lines, parts, strict=True):
                if part.min() < best.shortfall:
                    combined[each.position] = line[part.argmin(), each.position]
            best = _best(rows, shortfalls, best)
            best = _best(combined[None], (yield combined[None]), best)
        radii = (0.03, 0.004, 0.0005) if len(used) == 1 else (0.15, 0.04, 0.01)
        for radius in radii if spans else ():
            if best.shortfall < 0:
                break
            rows = self._cloud(best.row, spans, radius, min(12 * len(spans), _CLOUD_POINTS))
            best = _best(rows, (yield rows), best)
        return best

    # ---- Back towards the row

    def _smallest(self, rows: Floats, shortfalls: Floats) -> Search[Candidate]:
        rows, shortfalls = rows[shortfalls < 0], shortfalls[shortfalls < 0]
        cost = self._cost(rows)
        fewest = np.floor(cost) == np.floor(cost.min())
        starts = self._distinct(rows[fewest], shortfalls[fewest], cost[fewest])
        found = yield from together([self._shrink(start) for start in starts])
        return found[int(self._cost(np.array([each.row for each in found])).argmin())]

    def _shrink(self, best: Candidate) -> Search[Candidate]:
        """Drop the changes that are not needed, trade the rest against each other, then trim."""
        while len(used := self._used(best.row)) > 2:
            undone = [self._line(best.row, a, self.origin[[a.position]]) for a in used]
            rows = np.concatenate(undone)
            fewer = yield from self._climb(_best(rows, (yield rows)))
            if fewer.shortfall >= 0:
                break
            best = fewer
        spans = [each for each in used if isinstance(each, Span)]
        for radius in 0.5 ** np.arange(1, 8) if len(spans) > 1 else ():
            rows = self._cloud(best.row, spans, radius, 4 * _CLOUD_POINTS)
            cost = self._cost(rows)
            cheaper = np.flatnonzero(cost < self._cost(best.row[None])[0])[:_CLOUD_POINTS]
            shortfalls = yield rows[cheaper]
            if len(met := np.flatnonzero(shortfalls < 0)):
                k = met[cost[cheaper[met]].argmin()]
                best = Candidate(rows[cheaper[k]], shortfalls[k])
        for span in spans:
            best = yield from self._pull(best, span)
        return best

    def _pull(self, best: Candidate, span: Span) -> Search[Candidate]:
        """Move one column back to the nearest value at which the goal is still met."""
        j, origin = span.position, self.origin[span.position]
        near, shares = span.anchor(origin), np.arange(_LINE_POINTS) / _LINE_POINTS
        if best.row[j] == origin:
            return best
        while True:
            far = best.row[j]
            cells = np.unique(span.snap(near + (far - near) * shares))
            cells = cells[
                ((cells - near) * (far - cells) > 0) | ((cells == near) & (not shares[0]))
            ]
            if not len(cells):
                return best
            rows = self._line(best.row, span, cells if far > near else cells[::-1])
            shortfalls = yield rows
            first = int(np.append(shortfalls < 0, True).argmax())
            if first < len(rows):
                best = Candidate(rows[first], shortfalls[first])
            near = rows[first - 1, j] if first else near
            shares = np.arange(1, _LINE_POINTS) / _LINE_POINTS


def _best(rows: Floats, shortfalls: Floats, so_far: Candidate | None = None) -> Candidate:
    k = int(shortfalls.argmin())
    better = so_far is None or shortfalls[k] < so_far.shortfall
    return Candidate(rows[k], shortfalls[k]) if better or so_far is None else so_far
