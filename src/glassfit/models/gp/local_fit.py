"""Fit local experts, in time and memory that are linear in the number of rows.

The rows arrive shuffled, with hyperparameters from an exact pilot fit to the first of them. Those
suit rows that lie far apart, so they are tuned again on blocks of close neighbours. The global
weights are then estimated from all the rows, and each expert is fitted to their residuals.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from glassfit.core.dask_tasks import map_tasks
from glassfit.models.gp.experts import EXPERTS_A_TASK, Experts
from glassfit.models.gp.global_weights import (
    CrossProducts,
    GlobalWeights,
    block_cross_products,
    fit_global_weights,
)
from glassfit.models.gp.hyperparameter_search import (
    BlockLikelihood,
    Optimum,
    SearchSpace,
    fit_hyperparameters,
)
from glassfit.models.gp.kd_cells import divide, place_experts, snap
from glassfit.models.gp.marginal_likelihood import Evaluation, MarginalLikelihood, rough_backend
from glassfit.models.gp.prior import Hyperparameters, Inputs
from glassfit.models.gp.queries import Observations, Process, output_moments
from glassfit.models.gp.search_space import is_linear
from glassfit.models.gp.signed_weights import constrained_mode
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.backend import backend_or_numpy
from glassfit.numerics.progress import report_progress
from glassfit.tables.row_order import distinct_ids
from glassfit.tables.schema import batches

PILOT_ROWS = 2_000
CELL_ROWS, EXPERT_ROWS = 400, 1_200
TUNING_ROWS, _CLOSE_BLOCKS, _SCATTERED_BLOCKS = 700, 16, 2
_BLOCKS_A_TASK, _FEWEST_ROWS_FOR_FLOAT32 = 32, 400
# The smallest variance factor, as a share of the average. Rows that happen to agree, as in a region
# of one class, do not prove that there is no noise.
_LEAST_VOLATILITY = 0.1


def fit_experts(
    process: Process,
    pilot: Optimum,
    search: SearchSpace,
    training: Observations,
    *,
    tune: bool,
    local_variances: bool,
    is_last: bool,
) -> tuple[Optimum, Experts, Floats, Floats]:
    """Return the fit, with every row's held-out residual and its variance.

    The hyperparameters are tuned first if `tune` is set. With `local_variances`, each expert scales
    its variances by its own residuals. The last pass works in float64, and holds a row out
    together with its group. This may raise `LinAlgError`.
    """
    kernel_inputs = process.features.kernel_inputs(training.values)
    optimum = pilot
    if tune and len(training) > PILOT_ROWS:
        optimum = _tune(process, search, kernel_inputs, training) or pilot
        process = replace(process, hyper=optimum.hyper)

    report_progress("placing the experts")
    units, points = _snapped(process, kernel_inputs)
    groups = divide(points, CELL_ROWS)
    # With constant weights an expert learns only its residual variance, so its own cell is enough.
    size = CELL_ROWS if is_linear(process.hyper) else EXPERT_ROWS
    cells, members, shares = place_experts(units, points, groups, size)
    del kernel_inputs, points
    trend, hyper, log_likelihood = _fit_global_weights(process, search, training, groups)
    process = replace(process, hyper=hyper)

    tasks = _tasks(training, list(members), EXPERTS_A_TASK, "fitting expert")
    fitted = map_tasks(_fit_expert_batch, (process, trend, is_last), tasks)
    alphas, residuals, variances = (np.empty(members.shape) for _ in range(3))
    for j, each in enumerate(chain.from_iterable(fitted)):
        alphas[j], residuals[j], variances[j] = each
    volatility = np.ones(len(members))
    if local_variances and alphas.any():
        volatility = np.mean(residuals**2 / variances, axis=1)
        trend = replace(trend, root=trend.root * np.sqrt(volatility.mean()))
        volatility = np.maximum(volatility, _LEAST_VOLATILITY * volatility.mean())
    experts = Experts(cells, trend, members, alphas, volatility)
    variances *= volatility[:, None]
    return (
        replace(optimum, hyper=hyper, log_likelihood=log_likelihood),
        experts,
        *_leave_one_out(process, experts, training, shares, residuals, variances),
    )


def _snapped(process: Process, kernel_inputs: Floats) -> tuple[Floats, Floats]:
    return snap(kernel_inputs, process.structure.lengthscales(process.hyper))


def _cut(groups: list[Ints], size: int) -> list[Ints]:
    """Split the groups that are far too large, which happens when all their rows are equal."""
    return [rows for g in groups for rows in np.array_split(g, max(1, round(len(g) / size)))]


def _tasks(
    training: Observations, blocks: list[Ints], at_once: int, doing: str
) -> Iterator[list[Observations]]:
    for some in batches(len(blocks), at_once):
        report_progress(f"{doing} {some.start + 1:,} of {len(blocks):,}")
        yield [training.take(rows) for rows in blocks[some]]


# ---- The hyperparameters


def _tune(
    process: Process, search: SearchSpace, kernel_inputs: Floats, training: Observations
) -> Optimum | None:
    """Tune the free hyperparameters, apart from those of global terms, on some blocks of rows.

    A block of neighbours varies little in exactly the columns that matter most, so alone it could
    make them look irrelevant. A few blocks of random rows prevent that.
    """
    free, at = search.free.copy(), process.hyper.positions()
    free[[*at["global_variance"], *at["relevance"]]] = False
    if not free.any():
        return None
    close = _cut(divide(_snapped(process, kernel_inputs)[1], TUNING_ROWS), TUNING_ROWS)
    close = [close[i] for i in np.random.default_rng(0).permutation(len(close))[:_CLOSE_BLOCKS]]
    weights = _fit_global_weights(process, search, training, close)[0].weights
    scattered = _cut([np.arange(min(len(training), _SCATTERED_BLOCKS * TUNING_ROWS))], TUNING_ROWS)
    blocks = [
        _without_global_effects(process, weights, training.take(r)) for r in (*close, *scattered)
    ]

    def evaluate(hyper: Hyperparameters) -> list[Evaluation | None]:
        return list(map_tasks(_evaluate, replace(process, hyper=hyper), blocks))

    rows = sum(len(target) for _, target in blocks)
    likelihood = BlockLikelihood(evaluate, rows)
    return fit_hyperparameters(likelihood, replace(search, free=free), process.hyper, 1e-3 * rows)


def _without_global_effects(
    process: Process, weights: Floats, block: Observations
) -> tuple[Inputs, Floats]:
    inputs = block.inputs(process.features)
    return inputs.without_globals(), block.y - np.einsum("ij,j->i", inputs.shared, weights)


def _likelihood(process: Process, inputs: Inputs, y: Floats, rough: bool) -> MarginalLikelihood:
    structure, backend = process.structure.without_globals(), backend_or_numpy(process.device)
    if rough and len(y) >= _FEWEST_ROWS_FOR_FLOAT32:
        backend = rough_backend(inputs, structure, process.hyper, backend)
    return MarginalLikelihood(inputs, y, structure, backend)


def _evaluate(process: Process, block: tuple[Inputs, Floats]) -> Evaluation | None:
    likelihood = _likelihood(process, *block, rough=True)
    value = likelihood.value(process.hyper)
    return (value, *likelihood.derivatives()) if np.isfinite(value) else None


# ---- The global weights


def _fit_global_weights(
    process: Process, search: SearchSpace, training: Observations, groups: list[Ints]
) -> tuple[GlobalWeights, Hyperparameters, float]:
    blocks = _cut(groups, max(CELL_ROWS, TUNING_ROWS))
    tasks = _tasks(training, blocks, _BLOCKS_A_TASK, "global weights, block")
    hyper = process.hyper
    trend, variances, log_likelihood = fit_global_weights(
        reduce(add, map_tasks(_sum_cross_products, process, tasks)),
        hyper.global_variance,
        process.structure.global_of,
        search.free[hyper.positions()["global_variance"]],
        hyper.relevance_of(process.structure.global_column),
    )
    if process.features.signed is not None:
        mode = constrained_mode(process.features, trend.weights, trend.root)
        trend = replace(trend, weights=mode.weights)
    return trend, replace(hyper, global_variance=variances), log_likelihood


def _sum_cross_products(process: Process, blocks: list[Observations]) -> CrossProducts:
    backend, features = backend_or_numpy(process.device), process.features
    with dense.threads_for(min(map(len, blocks))):
        return reduce(
            add,
            (
                block_cross_products(
                    block.inputs(features), block.y, process.structure, process.hyper, backend
                )
                for block in blocks
            ),
        )


# ---- The experts


def _fit_expert_batch(
    shared: tuple[Process, GlobalWeights, bool], blocks: list[Observations]
) -> list[tuple[Floats, Floats, Floats]]:
    """Return each expert's α, and its rows' held-out residuals and variances."""
    process, trend, is_last = shared
    results = []
    for block in blocks:
        own = _likelihood(
            process, *_without_global_effects(process, trend.weights, block), rough=not is_last
        )
        own.factorise(process.hyper)
        posterior = own.posterior(rough=len(block) >= _FEWEST_ROWS_FOR_FLOAT32)
        if is_last and block.groups is not None:
            # One row hardly moves the global weights, but a whole group can.
            fitted = dense.product(trend.root.T, block.inputs(process.features).shared.T)
            held_out = posterior.leave_group_out(fitted)
        else:
            held_out = posterior.leave_one_out()
        results.append((own.alpha, *held_out))
    return results


def _leave_one_out(
    process: Process,
    experts: Experts,
    training: Observations,
    shares: Floats,
    residuals: Floats,
    variances: Floats,
) -> tuple[Floats, Floats]:
    """Blend the experts' leave-one-out results for each row, as `Experts.query` would."""
    mass, first, second = (
        np.bincount(experts.members.ravel(), (shares * each).ravel(), len(training))
        for each in (1, residuals, variances + residuals**2)
    )
    # Where more rows lie at one point than an expert takes, the rest are held out already.
    unseen = np.flatnonzero(mass == 0)
    mass[unseen] = 1
    blended = first / mass
    variance = second / mass - blended**2
    if len(unseen):
        rest = training.take(unseen)
        ids = distinct_ids(rest.values)
        distinct = rest.values[np.unique(ids, return_index=True)[1]]
        means, spreads = experts.query(process, training, output_moments, distinct, "std")
        assert spreads is not None
        blended[unseen], variance[unseen] = rest.y - means[ids, 1], spreads[ids, 1]
        if rest.relative_noise is not None:
            # The query gave every row a relative noise variance of 1.
            variance[unseen] += process.hyper.noise_variance * (rest.relative_noise - 1)
    return blended, variance
