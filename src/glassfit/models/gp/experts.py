"""A Gaussian process made of overlapping local experts, and the mixture of their posteriors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from glassfit.core.breakdown import Uncertainty
from glassfit.core.dask_tasks import has_cluster, map_tasks
from glassfit.models.gp.expert_posterior import Expert, Piece
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.global_weights import GlobalWeights
from glassfit.models.gp.kd_cells import Cells
from glassfit.models.gp.queries import Moments, Observations, Process, Query
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.memory_cache import MemoryCache
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.schema import batches

BATCH_ROWS = 256
EXPERTS_A_TASK = 8
_MOST_MEMBERS = 4_000
_CELLS_AT_ONCE, _SUBSTITUTE_LEVELS = 1_000_000, 20

# All the models of a Python process share these caches. Global features are larger than they are
# slow to rebuild, so they must not displace the factors.
FACTORS, GLOBALS = MemoryCache(800_000_000), MemoryCache(450_000_000)
# A request for more experts than this would fill the caches and gain little from them.
_MOST_EXPERTS_TO_CACHE = 300

# An expert's training rows, its α, its variance factor, and the new rows that it is asked about.
_Task = tuple[Observations, Floats, float, Floats]


@dataclass(frozen=True)
class Experts:
    """The fitted experts. `members` and `alphas` have shape (experts, rows of one expert).

    `members` are positions among the training rows, and `trend` holds the global weights.
    `volatility` is a factor on each expert's variances: the ratio of its rows' residual variance to
    what the shared hyperparameters predict.
    """

    saved_name = "Experts"

    cells: Cells
    trend: GlobalWeights
    members: Ints
    alphas: Floats
    volatility: Floats

    def __post_init__(self) -> None:
        count, size = self.members.shape
        if self.alphas.shape != (count, size) or not 0 < size <= _MOST_MEMBERS:
            raise ValueError("the experts do not match their rows")
        if not self.cells.reach.shape == self.volatility.shape == (count,):
            raise ValueError("the experts do not match their cells")
        if not (np.isfinite(self.alphas).all() and (self.volatility > 0).all()):
            raise ValueError("the experts' numbers are not finite")

    def query(
        self,
        process: Process,
        training: Observations,
        query: Query,
        values: Floats,
        uncertainty: Uncertainty,
    ) -> Moments:
        """Return the posterior moments for some coded rows."""
        shares = self.shares(process.features, values)
        return self.blend(process, training, query, values, shares, uncertainty)

    def each(self, process: Process, training: Observations, asked: Ints) -> Iterator[Expert]:
        """Yield some of the experts, from the caches as far as possible."""
        request = object()

        def recall(j: int, piece: Piece, build: Callable[[], Any]) -> Any:
            if len(asked) > _MOST_EXPERTS_TO_CACHE:
                return build()
            return (GLOBALS if piece == "globals" else FACTORS).get(
                self, (j, piece), request, build
            )

        for done, j in enumerate(asked.tolist()):
            if done and not done % EXPERTS_A_TASK:
                report_progress(f"querying expert {done:,} of {len(asked):,}")
            rows = partial(training.take, self.members[j])
            yield Expert(
                process, rows, self.alphas[j], self.trend, self.volatility[j], partial(recall, j)
            )

    def shares(self, features: FeatureMap, values: Floats) -> sparse.csr_array:
        """Return each expert's share of each row, with shape (rows, experts)."""
        at_once = _CELLS_AT_ONCE // (len(self.cells.units) + values.shape[1]) + 1
        blocks = [
            self._shares(features, values[rows]) for rows in batches(max(1, len(values)), at_once)
        ]
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")

    def _shares(self, features: FeatureMap, values: Floats) -> sparse.csr_array:
        """Return the `shares` of one batch.

        An unseen level is coded as the average of the levels. No expert has rows there, and the
        nearest expert would treat it as its own level. So such a row is shared among the experts of
        the known levels, in proportion to how common those are.
        """
        kinds = [(j, c) for j, c in enumerate(features.columns) if isinstance(c, Categorical)]
        kinds = [(j, c) for j, c in kinds if all(j != each.column for each in features.levels)]
        unseen = (values[:, [j for j, _ in kinds]] == UNSEEN).any(axis=1)
        if not unseen.any():
            return self.cells.shares(features.kernel_inputs(values))
        copies = np.where(unseen, _SUBSTITUTE_LEVELS, 1)
        owner = np.repeat(np.arange(len(values)), copies)
        place = (
            np.arange(len(owner)) - (copies.cumsum() - copies)[owner] + 0.5
        ) / _SUBSTITUTE_LEVELS
        rows = values[owner]
        for j, column in kinds:
            levels = np.searchsorted(np.cumsum(column.shares), place)
            rows[:, j] = np.where(rows[:, j] == UNSEEN, levels, rows[:, j])
        average = sparse.csr_array(
            (1 / copies[owner], (owner, np.arange(len(owner)))), (len(values), len(owner))
        )
        return average @ self.cells.shares(features.kernel_inputs(rows))

    def blend(
        self,
        process: Process,
        training: Observations,
        query: Query,
        values: Floats,
        by_row: sparse.csr_array,
        uncertainty: Uncertainty,
    ) -> Moments:
        """Query each expert that has a share of a row, and return the moments of their mixture.

        Experts have rows in common, so their precisions must not be added. The mixture has the mean
        Σaμ and the variance Σa(σ² + μ²) − (Σaμ)², accumulated by Welford's algorithm.
        """
        shares = by_row.tocsc()
        asked = np.flatnonzero(np.diff(shares.indptr)) if len(values) else np.zeros(1, dtype=int)
        slices = [slice(*shares.indptr[j : j + 2]) for j in asked]
        rows_of = [shares.indices[entries] for entries in slices]

        def tasks() -> Iterator[list[_Task]]:
            for some in batches(len(asked), EXPERTS_A_TASK):
                if some.start:
                    report_progress(f"querying expert {some.start:,} of {len(asked):,}")
                yield [
                    (
                        training.take(self.members[j]),
                        self.alphas[j],
                        self.volatility[j],
                        values[rows],
                    )
                    for j, rows in zip(asked[some], rows_of[some], strict=True)
                ]

        answers: Iterator[Moments]
        if has_cluster():
            shared = process, self.trend, query, uncertainty
            answers = chain.from_iterable(map_tasks(_query_experts, shared, tasks()))
        else:
            answers = (
                _answer(process, expert, query, values[rows], uncertainty)
                for expert, rows in zip(self.each(process, training, asked), rows_of, strict=True)
            )
        mass, mixture = np.zeros((len(values), 1)), None
        for answer, entries in zip(answers, slices, strict=True):
            rows, share = shares.indices[entries], shares.data[entries, None]
            mixture = mixture or _empty_like(answer, len(values))
            mass[rows] += share
            step, apart = share / mass[rows], answer.means - mixture.means[rows]
            mixture.means[rows] += step * apart
            if mixture.variances is None or answer.variances is None:
                continue
            between = (1 - step) * apart
            if uncertainty == "covariance":
                between, apart, share = between[:, None], apart[:, :, None], share[:, None]
            mixture.variances[rows] += share * (answer.variances + between * apart)
        assert mixture is not None
        return mixture


def _empty_like(answer: Moments, rows: int) -> Moments:
    spread = None if answer.variances is None else np.zeros((rows, *answer.variances.shape[1:]))
    return Moments(np.zeros((rows, answer.means.shape[1])), spread)


def _query_experts(
    shared: tuple[Process, GlobalWeights, Query, Uncertainty], tasks: list[_Task]
) -> list[Moments]:
    process, trend, query, uncertainty = shared
    answers = []
    for own, alpha, volatility, values in tasks:
        expert = Expert(process, partial(own.take, slice(None)), alpha, trend, volatility)
        answers.append(_answer(process, expert, query, values, uncertainty))
    return answers


def _answer(
    process: Process, expert: Expert, query: Query, values: Floats, uncertainty: Uncertainty
) -> Moments:
    cuts = batches(max(1, len(values)), BATCH_ROWS)
    means, spreads = zip(
        *(query(process, expert, values[c], uncertainty) for c in cuts), strict=True
    )
    known = [part for part in spreads if part is not None]
    scaled = expert.volatility * np.concatenate(known) if known else None
    return Moments(np.concatenate(means), scaled)
