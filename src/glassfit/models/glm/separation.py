"""Detect separation: directions in which the likelihood keeps rising, so that it has no maximum.

Such a direction lowers the probability of some outcomes that did not occur, and changes nothing
else. An outcome is a class, a failure or a success, or with the log link a target above zero.
Newton's method drives those probabilities towards zero, which makes the outcomes *suspects*. A
small probability proves nothing.
An outcome is *ruled out* only when a direction is found that lowers its probability, raises that of
no other suspect, and leaves all other outcomes unchanged.

A suspect's *margin* is how fast a direction lowers its log probability, relative to what occurred.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize, sparse

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.irls import (
    Rows,
    RowSource,
    fold_rows,
    gram,
    linear_predictor,
    multinomial_information,
)
from glassfit.numerics.likelihoods import Binomial, Multinomial, NegativeBinomial, Tweedie
from glassfit.numerics.parts import Parts, add_each

Family: TypeAlias = Tweedie | NegativeBinomial | Binomial | Multinomial

Marker: TypeAlias = Callable[[Rows], Bools]
"""Marks some (outcomes, rows) of a chunk. All the marks together may not fit in memory."""

_SUSPECT_PROBABILITY = 1e-4
_ZERO_EIGENVALUE = 1e-13
_MARGINS_A_ROUND = 2_000
_MAX_ROUNDS = 50
_CELLS_AT_ONCE = 5_000_000


def find_separation(
    likelihood: Family,
    sources: Parts[RowSource],
    parameters: Floats,
    curvature: float,
) -> tuple[Marker | None, Floats, Floats]:
    """Look for separation at parameters where the loss has stopped falling.

    Return the marker of the ruled-out outcomes, and orthonormal bases of the directions that the
    other outcomes leave free and of those that they fix. Without separation, no direction is free.
    """
    suspects = partial(_suspects, likelihood, parameters, _SUSPECT_PROBABILITY * curvature)
    if (suspected := _free_and_fixed(likelihood, sources, suspects)) is not None:
        directions = suspected[0]
        # A row has a margin for each outcome in each direction, so many classes need small chunks.
        outcomes = likelihood.classes if isinstance(likelihood, Multinomial) else 1
        size = max(1, _CELLS_AT_ONCE // (outcomes * directions.shape[1]))
        small_chunks = sources.map(partial(_rechunk, size))

        def margins(rows: Rows) -> Floats:
            return _margins(likelihood, rows, suspects(rows), directions)

        if (proof := _prove(small_chunks, margins, parameters @ directions)) is not None:

            def ruled_out(rows: Rows) -> Bools:
                each = []
                for chunk in _cut(rows, size):
                    each.append(marks := suspects(chunk))
                    marks[marks.copy()] = proof.lowered(margins(chunk))
                return np.hstack(each)

            if (proven := _free_and_fixed(likelihood, sources, ruled_out)) is not None:
                return ruled_out, *proven
    return None, np.zeros((len(parameters), 0)), np.eye(len(parameters))


def _suspects(likelihood: Family, parameters: Floats, threshold: float, rows: Rows) -> Bools:
    """Mark the (outcomes, rows) that did not occur and that the fit makes almost impossible."""
    eta = linear_predictor(likelihood, parameters, rows)
    if isinstance(likelihood, Binomial):
        return (rows.y == [[1], [0]]) & (likelihood.mean(np.array([-eta, eta])) < threshold)
    mean = likelihood.mean(eta)
    if isinstance(likelihood, Multinomial):
        return ~likelihood.indicators(rows.y) & (mean < threshold)
    power = likelihood.power if isinstance(likelihood, Tweedie) else 1
    return ((rows.y == 0) & (mean ** (2 - power) < threshold))[None]


def _margins(likelihood: Family, rows: Rows, suspects: Bools, directions: Floats) -> Floats:
    """Return the margins, with a row for each suspect and a column for each direction."""
    if isinstance(likelihood, Binomial):
        return np.hstack([rows.terms[:, suspects[0]], -rows.terms[:, suspects[1]]]).T @ directions
    if not isinstance(likelihood, Multinomial):
        return -rows.terms[:, suspects[0]].T @ directions
    blocks = directions.reshape(likelihood.classes - 1, len(rows.terms), -1)
    eta = rows.terms.T @ np.tensordot(likelihood.contrasts, blocks, 1)
    suspect, row = np.nonzero(suspects)
    return eta[rows.y[row].astype(np.int64), row] - eta[suspect, row]


def _free_and_fixed(
    likelihood: Family, sources: Parts[RowSource], marker: Marker
) -> tuple[Floats, Floats] | None:
    """Return the directions that leave the unmarked outcomes unchanged, and all the others.

    The free ones are the null space of the information that the unmarked outcomes would give if
    they were equally likely. Return None if no outcome is marked or no direction is free.
    """

    def work(rows: Rows) -> tuple[Floats, int]:
        marks = marker(rows)
        if isinstance(likelihood, Multinomial):
            information = multinomial_information(likelihood, ~marks / (~marks).sum(axis=0), rows)
        else:
            information = gram(rows.terms, rows.weights * ~marks.any(axis=0))
        return information, int(marks.sum())

    information, marked = fold_rows(sources, work, add_each)
    eigenvalues, directions = np.linalg.eigh(information)
    free = eigenvalues <= _ZERO_EIGENVALUE
    return (directions[:, free], directions[:, ~free]) if marked and free.any() else None


def _cut(rows: Rows, size: int) -> Iterator[Rows]:
    for start in range(0, len(rows.y) or 1, size):
        yield Rows(*(field[..., start : start + size] for field in rows))


def _rechunk(size: int, source: RowSource) -> RowSource:
    return lambda: (chunk for rows in source() for chunk in _cut(rows, size))


class _Proof(NamedTuple):
    """A direction whose product with every margin, scaled to length 1, is above `threshold`.

    Two kinds of margin are exempt. One is no longer than `negligible`. The other lies in the span
    of the orthonormal rows of `tied`: no direction makes it positive and no other one negative.
    """

    direction: Floats
    threshold: float
    negligible: float
    tied: Floats

    def _movable(self, margins: Floats) -> tuple[Floats, Bools]:
        """Return the margins scaled to length 1, and mark those that are not exempt."""
        lengths = np.linalg.norm(margins, axis=1)
        unit = margins / np.where(lengths > self.negligible, lengths, np.inf)[:, None]
        return unit, np.linalg.norm(unit - unit @ self.tied.T @ self.tied, axis=1) > 1e-6

    def lowered(self, margins: Floats) -> Bools:
        """Mark the suspects whose probability the direction lowers."""
        unit, movable = self._movable(margins)
        return movable & (unit @ self.direction > self.threshold)

    def violations(self, margins: Floats) -> Floats:
        """Return the worst of the distinct scaled margins that contradict this proof."""
        unit, movable = self._movable(margins)
        violated = unit[movable & (unit @ self.direction <= self.threshold)]
        distinct = np.unique(violated.round(12), axis=0)
        return distinct[np.argsort(distinct @ self.direction, kind="stable")[:_MARGINS_A_ROUND]]


def _prove(
    sources: Parts[RowSource], margins: Callable[[Rows], Floats], guess: Floats
) -> _Proof | None:
    """Find a direction that makes as many margins positive as possible, and none negative.

    The fit's own direction, `guess`, usually does. Otherwise a linear programme is solved for the
    violations found so far, until there are no more (constraint generation). So it never needs all
    the rows at once.
    """
    longest = fold_rows(
        sources, lambda rows: np.linalg.norm(margins(rows), axis=1).max(initial=0.0), max
    )
    known = np.zeros((0, len(guess)))
    proof = _Proof(guess, 1e-9 * float(np.linalg.norm(guess)), 1e-7 * longest, known)
    for _ in range(_MAX_ROUNDS):
        if not len(violations := _violations(sources, margins, proof)):
            return proof
        known = np.vstack([known, violations])
        if (direction := _best_direction(known)) is None:
            break
        _, sizes, axes = np.linalg.svd(known[known @ direction <= 0.5], full_matrices=False)
        proof = _Proof(direction, 0.5, proof.negligible, axes[sizes > 1e-7])
    return None


def _violations(
    sources: Parts[RowSource], margins: Callable[[Rows], Floats], proof: _Proof
) -> Floats:
    already_scaled = proof._replace(negligible=0.0)
    return fold_rows(
        sources,
        lambda rows: proof.violations(margins(rows)),
        lambda a, b: already_scaled.violations(np.vstack([a, b])),
    )


def _best_direction(unit: Floats) -> Floats | None:
    """Return the d that maximises Σ tᵢ subject to unit · d ≥ t and 0 ≤ t ≤ 1.

    Since d can be made longer, each tᵢ is 0 or 1 at the optimum.
    """
    count, width = unit.shape
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(-unit), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        # Without a bound on d, the rounding error in a margin of zero could pass for a real margin.
        bounds=[(-1e7, 1e7)] * width + [(0, 1)] * count,
    )
    return result.x[:width] if result.success else None
