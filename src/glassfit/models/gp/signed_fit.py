"""Fit GPX under monotone constraints. A fit without them shows their cost, and the interactions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from glassfit.core.monotone import Cost, measure_cost, remark_on_constraints
from glassfit.errors import GlassfitError, listing
from glassfit.models.gp.cycles import Cycle
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_options import GPOptions
from glassfit.models.gp.gp_state import Fitted
from glassfit.models.gp.likelihood_choice import family_of
from glassfit.models.gp.signed_search import with_signs
from glassfit.models.gp.sites import ClassTarget, LatentTarget
from glassfit.models.gp.solvers import Prepared
from glassfit.numerics.progress import stage
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

# A larger table is compared with a free fit on a sample of its rows.
_MOST_ROWS_TO_FIT_TWICE, _SAMPLE_ROWS = 4_000, 2_000

Fit: TypeAlias = Callable[[GPOptions, Prepared, Sequence[LatentTarget]], Fitted]


def check_signs(options: GPOptions, training: Training) -> None:
    """Refuse constraints that these options cannot give."""
    if training.signs and options.published:
        raise GlassfitError(
            "The published model has no global terms, so it cannot take monotone. Use the default "
            "model.",
            "monotone",
        )
    schema = training.table.schema
    in_kernel, explained = options.column_roles(schema.names)
    for name, sign in zip(schema.used, training.signs, strict=False):
        if sign and name in in_kernel - explained:
            raise GlassfitError(
                f"monotone names {name!r}, which explained_columns leaves out. A constrained "
                "column acts only through its own weight.",
                "monotone",
            )


def fit_with_signs(
    fit: Fit,
    options: GPOptions,
    training: Training,
    prepared: Prepared,
    candidates: Sequence[LatentTarget],
) -> Fitted:
    """Return the constrained fit, and describe it in the summary."""
    count, sample, targets = len(prepared.values), prepared, candidates
    if count > _MOST_ROWS_TO_FIT_TWICE:
        rows = np.random.default_rng(0).permutation(count)[:_SAMPLE_ROWS]
        groups = prepared.groups
        groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        sample = replace(prepared, values=prepared.values[rows], groups=groups, local=False)
        targets = [each.take(rows) for each in candidates]
    # A constrained fit's own `hyperparameters_` have variances for features that a free fit lacks.
    own = np.size(options.fixed.get("global_variance", 0)) > 1
    with stage("without constraints"):
        free = fit(replace(options, hyperparameters=None) if own else options, sample, targets)
    source = free.states[0] if options.learns_features else None
    features = with_signs(prepared.features, np.array(training.signs), source, count)
    if free.target.has_log_link:
        # That link multiplies the effects, which a few products on another scale cannot imitate.
        family = family_of(free.target)
        targets, candidates = (
            [each for each in some if family_of(each) == family] for some in (targets, candidates)
        )
    free = free._replace(states=[])  # Free its matrix before another one is made.
    del source
    constrained = fit(options, replace(sample, features=features), targets)
    cost, details = _cost(constrained, free, sample), []
    if isinstance(training.target, Classes) and not isinstance(free.target, ClassTarget):
        details.append("Those errors are of the regression on labels of ±1.")
    if sample is not prepared:
        details.append(f"Those two fits used a sample of {_SAMPLE_ROWS:,} rows.")
        constrained = fit(options, replace(prepared, features=features), candidates)
    method = _method(features, prepared.features.cycles, constrained)
    remark_on_constraints(training, method, cost, *details)
    return constrained


def _cost(constrained: Fitted, free: Fitted, sample: Prepared) -> Cost:
    fits, count = (constrained, free), min(len(constrained.target), len(free.target))
    fits_rows = [(each.target.take(slice(count)), each.held_out.mean[:, :count]) for each in fits]
    kept = np.all([target.plausible(latent) for target, latent in fits_rows], axis=0)
    groups = None if sample.groups is None else sample.groups[:count][kept]
    classes = isinstance(free.target, ClassTarget)
    losses = []
    for target, latent in fits_rows:
        each = target.expand(latent)
        loss = each.deviance.ravel() / 2 if classes else (target.y - each.mean[0]) ** 2
        losses.append((target.weights * loss)[kept])
    return measure_cost("log loss" if classes else "RMSE", losses[0], losses[1], groups)


def _method(features: FeatureMap, cycles: Sequence[Cycle], fitted: Fitted) -> str:
    assert features.signed is not None
    names = [column.name for column in features.columns]
    pairs = [
        " × ".join(str(names[each.column]) for each in (product.own, *product.partners))
        for product in features.signed.products
    ]
    text = "A constrained column is left out of the kernel, and has a monotone curve instead. "
    if pairs:
        text += f"These interactions are kept: {listing(pairs, len(pairs))}"
    else:
        text += "It gives up its interactions"
    if fitted.states[0].trees is not None:
        text += f", {'and' if pairs else 'except'} those in the boosted trees, which obey the signs"
    if lost := sorted(
        {names[c.column] for c in cycles if features.signed.signs[c.column]}, key=str
    ):
        text += f". The cycles of {listing(lost)} are left out, because a cycle is not monotone"
    return f"{text}. The constraints do not narrow the error bars."
