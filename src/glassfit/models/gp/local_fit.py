"""How local experts are fitted, in time and memory that are linear in the rows.

The rows come shuffled, with hyperparameters from an exact fit to the first of them. Those suit rows
that lie far apart, so they are tuned again on blocks of close neighbours. The global weights are
then learned from all the rows, and each expert fits what they leave over.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from glassfit.core.dask_tasks import map_tasks
from glassfit.models.gp.experts import EXPERTS_A_TASK, Experts
from glassfit.models.gp.global_weights import Evidence, Trend, block_evidence, fit_trend
from glassfit.models.gp.hyperparameter_search import Optimum, Search, refine_hyperparameters
from glassfit.models.gp.kd_cells import divide, place_experts, snap
from glassfit.models.gp.marginal_likelihood import Likelihood, Slope
from glassfit.models.gp.prior import Hyperparameters, Inputs
from glassfit.models.gp.queries import Process, ask_output
from glassfit.models.gp.search_space import is_straight
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.numerics.progress import report_progress
from glassfit.tables.row_order import distinct_ids
from glassfit.tables.schema import batches

PILOT_ROWS = 2_000
CELL_ROWS, EXPERT_ROWS = 400, 1_200
TUNING_ROWS, _CLOSE_BLOCKS, _SCATTERED_BLOCKS = 700, 16, 2
_MOST_ROWS_CHECKED = 200_000
_BLOCKS_A_TASK = 32
# Of the average. Rows that happen to agree, as in a stretch of one class, do not prove calm.
_LEAST_VOLATILITY = 0.1

# Some coded rows and their targets.
_Block = tuple[Floats, Floats]


def fit_experts(
    process: Process, pilot: Optimum, search: Search, values: Floats, y: Floats, volatile: bool
) -> tuple[Optimum, Experts, Floats, Floats]:
    """Return the fit, with the first rows' held-out residuals and variances.

    If `volatile`, each expert scales its own variances. This may raise `LinAlgError`.
    """
    kernel_inputs = process.features.kernel_inputs(values)
    optimum = pilot
    if len(y) > PILOT_ROWS:
        optimum = _tune(process, search, kernel_inputs, values, y) or pilot
        process = replace(process, hyper=optimum.hyper)

    report_progress("placing the experts")
    units, points = _snapped(process, kernel_inputs)
    groups = divide(points, CELL_ROWS)
    # With constant weights an expert has only its rows' scatter to learn, which needs no rim.
    size = CELL_ROWS if is_straight(process.hyper) else EXPERT_ROWS
    cells, members, shares = place_experts(units, points, groups, size)
    del kernel_inputs, points
    trend, hyper, log_likelihood = _learn_trend(process, search, values, y, groups)
    process = replace(process, hyper=hyper)

    tasks = _tasks(values, y, list(members), EXPERTS_A_TASK, "fitting expert")
    fitted = chain.from_iterable(map_tasks(_fit_some, (process, trend.weights), tasks))
    alphas, variances = np.empty((2, *members.shape))
    for j, (alpha, variance) in enumerate(fitted):
        alphas[j], variances[j] = alpha, variance
    residuals = alphas * variances
    volatility = np.ones(len(members))
    if volatile and alphas.any():
        volatility = np.mean(alphas * residuals, axis=1)
        trend = replace(trend, root=trend.root * np.sqrt(volatility.mean()))
        volatility = np.maximum(volatility, _LEAST_VOLATILITY * volatility.mean())
    experts = Experts(cells, trend, members, alphas, volatility)
    variances *= volatility[:, None]
    return (
        replace(optimum, hyper=hyper, log_likelihood=log_likelihood),
        experts,
        *_left_out(process, experts, values, y, shares, residuals, variances),
    )


def _snapped(process: Process, kernel_inputs: Floats) -> tuple[Floats, Floats]:
    return snap(kernel_inputs, process.hyper.lengthscales[process.structure.lengthscale_of])


def _cut(groups: list[Ints], size: int) -> list[Ints]:
    """Divide the groups that are far over size, being all at one point."""
    return [rows for g in groups for rows in np.array_split(g, max(1, round(len(g) / size)))]


def _tasks(
    values: Floats, y: Floats, blocks: list[Ints], at_once: int, doing: str
) -> Iterator[list[_Block]]:
    for some in batches(len(blocks), at_once):
        report_progress(f"{doing} {some.start + 1:,} of {len(blocks):,}")
        yield [(values[rows], y[rows]) for rows in blocks[some]]


# ---- The hyperparameters


def _tune(
    process: Process, search: Search, kernel_inputs: Floats, values: Floats, y: Floats
) -> Optimum | None:
    """Maximise the sum of some blocks' likelihoods over what is not global, if any is free.

    A block of neighbours is thin in the very directions that matter, and alone might take them for
    idle. A few blocks of scattered rows keep those in view.
    """
    free = search.free.copy()
    free[process.hyper.global_positions] = False
    if not free.any():
        return None
    close = _cut(divide(_snapped(process, kernel_inputs)[1], TUNING_ROWS), TUNING_ROWS)
    close = [close[i] for i in np.random.default_rng(0).permutation(len(close))[:_CLOSE_BLOCKS]]
    weights = _learn_trend(process, search, values, y, close)[0].weights
    scattered = _cut([np.arange(min(len(y), _SCATTERED_BLOCKS * TUNING_ROWS))], TUNING_ROWS)
    blocks = [_less_trend(process, weights, (values[r], y[r])) for r in (*close, *scattered)]

    def evaluate(hyper: Hyperparameters) -> list[Slope | None]:
        return list(map_tasks(_evaluate, replace(process, hyper=hyper), blocks))

    rows = sum(len(target) for _, target in blocks)
    return refine_hyperparameters(
        evaluate, rows, process.hyper, replace(search, free=free), report_progress
    )


def _less_trend(process: Process, weights: Floats, block: _Block) -> tuple[Inputs, Floats]:
    inputs = process.features.inputs(block[0])
    return inputs.without_globals(), block[1] - np.einsum("ij,j->i", inputs.shared, weights)


def _likelihood(process: Process, inputs: Inputs, y: Floats) -> Likelihood:
    structure = process.structure.without_globals()
    return Likelihood(inputs, y, structure, backend_or_numpy(process.device))


def _evaluate(process: Process, block: tuple[Inputs, Floats]) -> Slope | None:
    likelihood = _likelihood(process, *block)
    value = likelihood.value(process.hyper)
    return (value, *likelihood.derivatives()) if np.isfinite(value) else None


# ---- The global weights


def _learn_trend(
    process: Process, search: Search, values: Floats, y: Floats, groups: list[Ints]
) -> tuple[Trend, Hyperparameters, float]:
    blocks = _cut(groups, max(CELL_ROWS, TUNING_ROWS))
    tasks = _tasks(values, y, blocks, _BLOCKS_A_TASK, "global weights, block")
    hyper = process.hyper
    trend, variances, log_likelihood = fit_trend(
        reduce(add, map_tasks(_weigh_some, process, tasks)),
        hyper.global_variance,
        process.structure.global_of,
        search.free[hyper.global_positions],
    )
    return trend, replace(hyper, global_variance=variances), log_likelihood


def _weigh_some(process: Process, blocks: list[_Block]) -> Evidence:
    backend, inputs = backend_or_numpy(process.device), process.features.inputs
    with dense.threads_for(min(len(y) for _, y in blocks)):
        return reduce(
            add,
            (
                block_evidence(inputs(values), y, process.structure, process.hyper, backend)
                for values, y in blocks
            ),
        )


# ---- The experts


def _fit_some(shared: tuple[Process, Floats], blocks: list[_Block]) -> list[tuple[Floats, Floats]]:
    """Return each expert's α, and its rows' leave-one-out variances."""
    process, weights = shared
    results = []
    for block in blocks:
        own = _likelihood(process, *_less_trend(process, weights, block))
        if not np.isfinite(own.value(process.hyper)):
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        results.append((own.alpha, own.posterior().leave_one_out()[1]))
    return results


def _left_out(
    process: Process,
    experts: Experts,
    values: Floats,
    y: Floats,
    shares: Floats,
    residuals: Floats,
    variances: Floats,
) -> tuple[Floats, Floats]:
    """Blend the experts' leave-one-out results for each of the first rows, as `ask` would."""
    count = min(len(y), _MOST_ROWS_CHECKED)
    mass, first, second = (
        np.bincount(experts.members.ravel(), (shares * each).ravel(), len(y))[:count]
        for each in (1, residuals, variances + residuals**2)
    )
    # Where more rows lie at one point than an expert takes, the rest are held out already.
    unseen = np.flatnonzero(mass == 0)
    mass[unseen] = 1
    blended = first / mass
    variance = second / mass - blended**2
    if len(unseen):
        kind_of = distinct_ids(values[unseen])
        kinds = values[unseen[np.unique(kind_of, return_index=True)[1]]]
        means, spreads = experts.ask(process, values, ask_output, kinds, "std")
        assert spreads is not None
        blended[unseen], variance[unseen] = y[unseen] - means[kind_of, 1], spreads[kind_of, 1]
    return blended, variance
