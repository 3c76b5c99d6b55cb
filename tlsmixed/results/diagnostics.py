"""The diagnostics that any fit can raise: convergence, limits, and what the data do not determine."""

from collections.abc import Iterator

import numpy as np

from tlsmixed.covariance.between_levels import independent_levels
from tlsmixed.engine.accuracy import ALLOWED_ERROR
from tlsmixed.errors import (
    BoundaryWarning,
    DesignWarning,
    Diagnostic,
    IdentificationWarning,
    convergence_warning,
    listing,
)
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood.blocks import Block
from tlsmixed.likelihood.predictors import Cellwise
from tlsmixed.numerics import complex_step

_ENOUGH_LEVELS = 8
_FLAT_MODE = 0.3
_CLOSE_MAXIMUM = 3.0  # in log likelihood
_MOSTLY_PRIOR = 0.9  # of the information on a target


def fit_diagnostics(fit: Fit) -> list[Diagnostic]:
    return [
        *_convergence(fit),
        *_determination(fit),
        *_fixed_and_random(fit),
        *_parameter_limits(fit),
        *_random_terms(fit),
        *_priors(fit),
    ]


def _convergence(fit: Fit) -> Iterator[Diagnostic]:
    optimum = fit.optimum
    if not optimum.converged:
        yield Diagnostic(
            "not_converged",
            f"The search stopped after {optimum.iterations} steps, short of a maximum.",
            "Do not use these estimates. Raise maxiter, give start_params, or simplify the model.",
            convergence_warning(),
        )
    if optimum.converged and not fit.integration_error < ALLOWED_ERROR:
        size = (
            "an unknown distance"
            if np.isnan(fit.integration_error)
            else f"about {fit.integration_error:.2g} standard errors"
        )
        yield Diagnostic(
            "integration_inexact",
            f"No affordable rule integrates these random effects accurately. The estimates lie {size} from "
            "the true likelihood's maximum.",
            "Check the fit with model.sample(), or simplify the random terms.",
        )
    if optimum.converged and not fit.is_automatic and fit.marginal.flattest_mode(optimum.point) < _FLAT_MODE:
        yield Diagnostic(
            "laplace_rough",
            "Some group's effect has a very flat mode, where Laplace's approximation is poor.",
            "Use the default, nagq='auto'.",
        )
    if fit.other_maxima and (gap := fit.llf - max(each.value for each in fit.other_maxima)) < _CLOSE_MAXIMUM:
        yield Diagnostic(
            "several_maxima",
            f"The likelihood has another maximum, only {gap:.3g} below the one reported.",
            "Use profile intervals, which take it into account. Wald intervals do not.",
            IdentificationWarning,
        )


def _determination(fit: Fit) -> Iterator[Diagnostic]:
    if fit.optimum.converged and not fit.is_determined:
        variances = fit.variance(complex_step.jacobian(fit.likelihood.params, fit.x))
        if names := [name for name, v in zip(fit.likelihood.names, variances, strict=True) if v == np.inf]:
            yield Diagnostic(
                "not_identified",
                f"The data do not determine {listing(names, most=12)}: the likelihood is flat, or "
                "keeps rising without end as under separation.",
                "Their estimates are arbitrary and Wald intervals are unusable. Use profile intervals.",
                IdentificationWarning,
            )


def _fixed_and_random(fit: Fit) -> Iterator[Diagnostic]:
    for block in fit.likelihood.blocks:
        if names := [name for e, name in enumerate(block.structure.sd_names) if _is_absorbed(fit, block, e)]:
            yield Diagnostic(
                "not_identified",
                f"The data do not determine {listing(names)}: the fixed terms already give each level of "
                f"{block.design.group!r} a value of its own.",
                "That estimate is arbitrary, and so are the standard errors that depend on it. Make "
                f"{block.design.group!r} either fixed or random.",
                IdentificationWarning,
            )


def _is_absorbed(fit: Fit, block: Block, effect: int) -> bool:
    """Whether every level's column for this effect lies in the span of its parameter's fixed terms."""
    design = block.design
    if block.structure.sd_names[effect] not in block.structure.names:
        return False
    predictor, z = fit.likelihood.predictors[design.parameters[effect]], design.matrix[:, effect]
    is_intercept = design.effects[effect] == "Intercept"
    moved = design.n_observed if is_intercept else np.count_nonzero(np.bincount(design.codes, z != 0))
    if len(predictor.names) < max(moved, 2):
        return False
    mixture = z * np.random.default_rng(0).normal(size=design.n_levels)[design.codes]  # of all those columns
    explained = predictor.design.whitened[1] @ (mixture / np.linalg.norm(mixture))
    return bool(explained @ explained / len(z) > 1 - 1e-10)


def _parameter_limits(fit: Fit) -> Iterator[Diagnostic]:
    if fit.contact:
        design, family = fit.likelihood.design, fit.likelihood.family
        rows = [str(label) for label in design.index[np.unique(fit.contact.margins % design.nobs)]]
        yield Diagnostic(
            "mean_on_boundary",
            f"The mean rests on the edge of the {family.name} family's range, at index {listing(rows)}.",
            "The fit is valid, but standard errors hold the mean there. Use profile intervals.",
            BoundaryWarning,
        )
    for name, predictor in fit.likelihood.predictors.items():
        resting = ~fit.optimum.free[predictor.span]
        if not isinstance(predictor, Cellwise) or not resting.any():
            continue
        parameter = predictor.parameter
        limits = " or ".join(
            f"{v:g}" for v in np.unique(parameter.natural(parameter.step * fit.x[predictor.span][resting]))
        )
        where = "" if len(resting) == 1 else f" in {resting.sum()} of {len(resting)} cells"
        if parameter.limit and "inf" in limits:
            simpler = parameter.limit
            message = f"`{name}` is at its {simpler} limit{where}: the data show no extra spread."
            yield Diagnostic(f"{name}_at_limit", message, "The fit is valid as it is.", BoundaryWarning)
        else:
            code = "asymptote_on_boundary" if name in ("low", "up") else "parameter_on_boundary"
            action = "The fit is valid, but this parameter has no standard error. Use its profile interval."
            yield Diagnostic(code, f"`{name}` rests on its limit, {limits}{where}.", action, BoundaryWarning)


def _random_terms(fit: Fit) -> Iterator[Diagnostic]:
    likelihood = fit.likelihood
    designs = likelihood.design.grouped
    for group, count in dict.fromkeys((d.group, independent_levels(d.known, d.n_levels)) for d in designs):
        if count < _ENOUGH_LEVELS:
            yield Diagnostic(
                "few_levels",
                f"The random factor {group!r} has only {count} levels, so its variance is poorly determined.",
                "Keep calibration='auto', which allows for this.",
                DesignWarning,
            )
    resting = fit.estimated & ~fit.optimum.free
    for block in likelihood.blocks:
        if resting[block.span].any():
            yield from block.structure.boundary(fit.x[block.span], resting[block.span])


def _priors(fit: Fit) -> Iterator[Diagnostic]:
    if not fit.penalty:
        return
    shares = fit.penalty.shares(fit.x, fit.covariance)
    if names := list(dict.fromkeys(label for label, _, share in shares if share > _MOSTLY_PRIOR)):
        yield Diagnostic(
            "prior_dominates",
            f"The prior, and not the data, sets the estimate of {listing(names)}.",
            "Report it as an assumption, and try other priors to see what else depends on it.",
            IdentificationWarning,
        )
    if fit.penalty.from_data:
        yield Diagnostic(
            "prior_from_data",
            "A prior was taken from a fit. If that was to these data, they count twice.",
            "The intervals are then too narrow. Take the prior from other data.",
        )
