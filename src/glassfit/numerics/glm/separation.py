"""Directions in which the likelihood rises for ever, so that it has no maximum.

Such a direction lowers the chance of some outcomes that did not occur (another class; a count above
zero), and changes nothing else. Newton's method drives those chances towards zero, which makes them
*doubtful*. A small chance proves nothing, so an outcome counts as *ruled out* only once a direction
is found that lowers it, raises no other doubtful one and leaves the rest as they are.
"""

import numpy as np
from scipy import optimize, sparse

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.glm.families import Family, RowSource

_DOUBTFUL = 1e-4
_FLAT = 1e-13


def find_separation(
    family: Family, source: RowSource, parameters: Floats, curvature: float
) -> tuple[Bools, Floats, Floats]:
    """Examine parameters at which the loss has stopped falling.

    Returns the ruled-out outcomes (outcomes, rows), and orthonormal bases of the directions that
    the other outcomes leave free and of those that they fix. With no separation none is free.
    """
    marks = [family.doubtful(parameters, rows, _DOUBTFUL * curvature) for rows in source()]
    free, fixed = _split(family, source, marks)
    if free.size and any(mark.any() for mark in marks):
        parts = [family.margins(r, mark, free) for r, mark in zip(source(), marks, strict=True)]
        lowered = _lowered(np.vstack(parts), parameters @ free)
        if not lowered.all():
            ends = np.cumsum([len(part) for part in parts])
            for mark, verdict in zip(marks, np.split(lowered, ends[:-1]), strict=True):
                mark[mark.copy()] = verdict
            free, fixed = _split(family, source, marks)
    ruled_out = np.hstack(marks)
    if free.size and ruled_out.any():
        return ruled_out, free, fixed
    return np.zeros_like(ruled_out), free[:, :0], np.eye(len(parameters))


def _split(family: Family, source: RowSource, marks: list[Bools]) -> tuple[Floats, Floats]:
    ties = sum(family.ties(rows, mark) for rows, mark in zip(source(), marks, strict=True))
    sizes, directions = np.linalg.eigh(ties)
    return directions[:, sizes <= _FLAT], directions[:, sizes > _FLAT]


def _lowered(margins: Floats, guess: Floats) -> Bools:
    """Mark the largest set of rows of `margins` that one direction makes positive, none negative.

    The fit's own direction usually proves it. Otherwise a linear programme maximises Σ tᵢ subject
    to margins · d ≥ t and 0 ≤ t ≤ 1; as d may be stretched, each tᵢ ends at 0 or 1.
    """
    lengths = np.linalg.norm(margins, axis=1)
    moved = lengths > 1e-7 * lengths.max()
    unit = margins[moved] / lengths[moved, None]
    if (unit @ guess > 1e-9 * np.linalg.norm(guess)).all():
        return moved
    distinct, back = np.unique(unit.round(12), axis=0, return_inverse=True)
    count, width = distinct.shape
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        # The bound keeps the rounding in a margin of zero from being stretched into a real one.
        bounds=[(-1e7, 1e7)] * width + [(0, 1)] * count,
    )
    if result.success:
        moved[moved.copy()] = result.x[width:][back.ravel()] > 0.5
        return moved
    return np.zeros_like(moved)
