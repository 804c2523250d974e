"""A Gaussian process as overlapping local experts, and how their answers are blended."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse

from glassfit.core.breakdown import Uncertainty
from glassfit.core.dask_tasks import map_tasks
from glassfit.models.gp.expert_posterior import Expert
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.global_weights import Trend
from glassfit.models.gp.kd_cells import Cells
from glassfit.models.gp.queries import Answer, Process, Question
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.schema import batches

BATCH_ROWS = 256
EXPERTS_A_TASK = 8
_MOST_MEMBERS = 4_000
_CELLS_AT_ONCE, _STAND_INS = 1_000_000, 20

# An expert's own coded rows, its α, its volatility, and the coded rows that it is asked about.
_Visit = tuple[Floats, Floats, float, Floats]


@dataclass(frozen=True)
class Experts:
    """Experts × rows of their `members` among the training rows, and of their α.

    `volatility` multiplies an expert's variances: how much more its rows scatter than the
    hyperparameters, which all share, would have them.
    """

    saved_name = "Experts"

    cells: Cells
    trend: Trend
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

    def ask(
        self,
        process: Process,
        training: Floats,
        question: Question,
        values: Floats,
        uncertainty: Uncertainty,
    ) -> Answer:
        """Answer for some coded rows."""
        features = process.features
        at_once = _CELLS_AT_ONCE // (len(self.cells.units) + values.shape[1]) + 1
        blocks = [
            self._shares(features, values[rows]) for rows in batches(max(1, len(values)), at_once)
        ]
        shares = sparse.vstack(blocks, format="csr")
        return self.blend(process, training, question, values, shares, uncertainty)

    def _shares(self, features: FeatureMap, values: Floats) -> sparse.csr_array:
        """Return rows × experts.

        An unseen level is the average of the levels, but no expert has rows there, and the nearest
        would take it for its own. So its row goes to the experts of a spread of known levels.
        """
        kinds = [(j, c) for j, c in enumerate(features.columns) if isinstance(c, Categorical)]
        unseen = (values[:, [j for j, _ in kinds]] == UNSEEN).any(axis=1)
        copies = np.where(unseen, _STAND_INS, 1)
        owner = np.repeat(np.arange(len(values)), copies)
        place = (np.arange(len(owner)) - (copies.cumsum() - copies)[owner] + 0.5) / _STAND_INS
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
        training: Floats,
        question: Question,
        values: Floats,
        by_row: sparse.csr_array,
        uncertainty: Uncertainty,
    ) -> Answer:
        """Put the question to each expert that has a share in a row, and return their mixture.

        Experts have rows in common, so their precisions must not be added. The mixture has the
        mean Σaμ and the variance Σa(σ² + μ²) − (Σaμ)², gathered here as Welford's running sums.
        """
        shares = by_row.tocsc()
        asked = np.flatnonzero(np.diff(shares.indptr)) if len(values) else np.zeros(1, dtype=int)
        stretches = [slice(*shares.indptr[j : j + 2]) for j in asked]
        rows_of = [shares.indices[stretch] for stretch in stretches]

        def tasks() -> Iterator[list[_Visit]]:
            for some in batches(len(asked), EXPERTS_A_TASK):
                if some.start:
                    report_progress(f"asking expert {some.start:,} of {len(asked):,}")
                yield [
                    (training[self.members[j]], self.alphas[j], self.volatility[j], values[rows])
                    for j, rows in zip(asked[some], rows_of[some], strict=True)
                ]

        answers = map_tasks(_visit, (process, self.trend, question, uncertainty), tasks())
        mass, mixture = np.zeros((len(values), 1)), None
        for answer, stretch in zip(chain.from_iterable(answers), stretches, strict=True):
            rows, share = shares.indices[stretch], shares.data[stretch, None]
            mixture = mixture or _empty_like(answer, len(values))
            mass[rows] += share
            step, apart = share / mass[rows], answer.means - mixture.means[rows]
            mixture.means[rows] += step * apart
            if mixture.spread is None or answer.spread is None:
                continue
            between = (1 - step) * apart
            if uncertainty == "covariance":
                between, apart, share = between[:, None], apart[:, :, None], share[:, None]
            mixture.spread[rows] += share * (answer.spread + between * apart)
        assert mixture is not None
        return mixture


def _empty_like(answer: Answer, rows: int) -> Answer:
    spread = None if answer.spread is None else np.zeros((rows, *answer.spread.shape[1:]))
    return Answer(np.zeros((rows, answer.means.shape[1])), spread)


def _visit(
    shared: tuple[Process, Trend, Question, Uncertainty], visits: list[_Visit]
) -> list[Answer]:
    process, trend, question, uncertainty = shared
    features = process.features.without_curves if uncertainty == "none" else process.features
    backend, answers = backend_or_numpy(process.device), []
    for own, alpha, volatility, values in visits:
        # What is unknown of the global weights is the same everywhere, so it escapes the scaling.
        own_trend = Trend(trend.weights, trend.root / np.sqrt(volatility))
        expert = Expert(
            features.inputs(own), process.structure, process.hyper, alpha, own_trend, backend
        )
        means, spreads = zip(
            *(
                question(process, expert, values[rows], uncertainty)
                for rows in batches(max(1, len(values)), BATCH_ROWS)
            ),
            strict=True,
        )
        known = [part for part in spreads if part is not None]
        scaled = volatility * np.concatenate(known) if known else None
        answers.append(Answer(np.concatenate(means), scaled))
    return answers
