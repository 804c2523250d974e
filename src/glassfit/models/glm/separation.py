"""Directions in which the likelihood rises for ever, so that it has no maximum.

Such a direction lowers the chance of some outcomes that did not occur (another class; a count above
zero), and changes nothing else. Newton's method drives those chances towards zero, which makes them
*doubtful*. A small chance proves nothing, so an outcome counts as *ruled out* only once a direction
is found that lowers it, raises no other doubtful one and leaves the rest as they are.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize, sparse

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.likelihoods import Family, Rows, RowSource, fold_rows
from glassfit.numerics.parts import Parts, add_each

Marker: TypeAlias = Callable[[Rows], Bools]
"""Marks some (outcomes, rows) of a chunk. A rule stands for marks that may not fit in memory."""

_DOUBTFUL = 1e-4
_FLAT = 1e-13
_MARGINS_A_ROUND = 2_000
_MAX_ROUNDS = 50
_CELLS_AT_ONCE = 5_000_000


def find_separation(
    family: Family, sources: Parts[RowSource], parameters: Floats, curvature: float
) -> tuple[Marker | None, Floats, Floats]:
    """Examine parameters at which the loss has stopped falling.

    Returns what marks the ruled-out outcomes, and orthonormal bases of the directions that the
    other outcomes leave free and of those that they fix. With no separation none is free.
    """

    def doubtful(rows: Rows) -> Bools:
        return family.doubtful(parameters, rows, _DOUBTFUL * curvature)

    if (suspected := _split(family, sources, doubtful)) is not None:
        directions = suspected[0]
        # A row has a margin for each outcome in each direction, which is many with many classes.
        size = max(1, _CELLS_AT_ONCE // (len(family.contrasts) * directions.shape[1]))
        pieces = sources.map(partial(_in_pieces, size))

        def margins(rows: Rows) -> Floats:
            return family.margins(rows, doubtful(rows), directions)

        if (proof := _prove(pieces, margins, parameters @ directions)) is not None:

            def ruled_out(rows: Rows) -> Bools:
                each = []
                for piece in _cut(rows, size):
                    each.append(marks := doubtful(piece))
                    marks[marks.copy()] = proof.lowered(margins(piece))
                return np.hstack(each)

            if (proven := _split(family, sources, ruled_out)) is not None:
                return ruled_out, *proven
    return None, np.zeros((len(parameters), 0)), np.eye(len(parameters))


def _cut(rows: Rows, size: int) -> Iterator[Rows]:
    for start in range(0, len(rows.y) or 1, size):
        yield Rows(*(field[..., start : start + size] for field in rows))


def _in_pieces(size: int, source: RowSource) -> RowSource:
    return lambda: (piece for rows in source() for piece in _cut(rows, size))


def _split(
    family: Family, sources: Parts[RowSource], marker: Marker
) -> tuple[Floats, Floats] | None:
    """Return the free and the fixed directions, if some outcome is marked and some are free."""

    def work(rows: Rows) -> tuple[Floats, int]:
        marks = marker(rows)
        return family.ties(rows, marks), int(marks.sum())

    ties, marked = fold_rows(sources, work, add_each)
    sizes, directions = np.linalg.eigh(ties)
    free = sizes <= _FLAT
    return (directions[:, free], directions[:, ~free]) if marked and free.any() else None


class _Proof(NamedTuple):
    """A direction that takes unit margins above `clear`.

    Exempt are margins no longer than `still`, and those in the span of the orthonormal rows of
    `tied`, which no direction can make positive without making another negative.
    """

    direction: Floats
    clear: float
    still: float
    tied: Floats

    def _movable(self, margins: Floats) -> tuple[Floats, Bools]:
        lengths = np.linalg.norm(margins, axis=1)
        unit = margins / np.where(lengths > self.still, lengths, np.inf)[:, None]
        return unit, np.linalg.norm(unit - unit @ self.tied.T @ self.tied, axis=1) > 1e-6

    def lowered(self, margins: Floats) -> Bools:
        unit, movable = self._movable(margins)
        return movable & (unit @ self.direction > self.clear)

    def objections(self, margins: Floats) -> Floats:
        """Return the worst of the distinct unit margins that this does not account for."""
        unit, movable = self._movable(margins)
        distinct = np.unique(
            unit[movable & (unit @ self.direction <= self.clear)].round(12), axis=0
        )
        return distinct[np.argsort(distinct @ self.direction, kind="stable")[:_MARGINS_A_ROUND]]


def _prove(
    sources: Parts[RowSource], margins: Callable[[Rows], Floats], guess: Floats
) -> _Proof | None:
    """Find a direction that makes as many margins positive as can be, and none negative.

    The fit's own direction usually does. Otherwise a linear programme is solved for the margins
    that have objected so far, until none does; so it never needs all the rows at once.
    """
    longest = fold_rows(
        sources, lambda rows: np.linalg.norm(margins(rows), axis=1).max(initial=0.0), max
    )
    known = np.zeros((0, len(guess)))
    proof = _Proof(guess, 1e-9 * float(np.linalg.norm(guess)), 1e-7 * longest, known)
    for _ in range(_MAX_ROUNDS):
        if not len(objections := _objections(sources, margins, proof)):
            return proof
        known = np.vstack([known, objections])
        if (direction := _best_direction(known)) is None:
            break
        _, sizes, axes = np.linalg.svd(known[known @ direction <= 0.5], full_matrices=False)
        proof = _Proof(direction, 0.5, proof.still, axes[sizes > 1e-7])
    return None


def _objections(
    sources: Parts[RowSource], margins: Callable[[Rows], Floats], proof: _Proof
) -> Floats:
    of_units = proof._replace(still=0.0)
    return fold_rows(
        sources,
        lambda rows: proof.objections(margins(rows)),
        lambda a, b: of_units.objections(np.vstack([a, b])),
    )


def _best_direction(unit: Floats) -> Floats | None:
    """Maximise Σ tᵢ subject to unit · d ≥ t and 0 ≤ t ≤ 1.

    As d may be stretched, each tᵢ ends at 0 or 1.
    """
    count, width = unit.shape
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(-unit), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        # The bound keeps the rounding in a margin of zero from being stretched into a real one.
        bounds=[(-1e7, 1e7)] * width + [(0, 1)] * count,
    )
    return result.x[:width] if result.success else None
