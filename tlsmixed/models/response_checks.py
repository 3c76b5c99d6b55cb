"""What `glmm` and `nlmm` share before optimising: refusals of hopeless data, and a response to start from."""

from collections.abc import Sequence

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.models.model import Model


def check_design(model: Model, parameters: Sequence[str], effects_add_to: str | None = None) -> None:
    """Refuse what no optimiser could mend. `parameters` make up the mean."""
    _refuse_crowding(model, parameters)
    _refuse_constant(model, parameters)
    if effects_add_to:
        _refuse_single_rows(model, effects_add_to)


def _estimates_dispersion(model: Model) -> bool:
    return any(each.spread and each.name not in model.fixed for each in model.family.parameters)


def _refuse_crowding(model: Model, parameters: Sequence[str]) -> None:
    designs = [model.design.fixed[name] for name in parameters if name not in model.fixed]
    kept, aliased = sum(len(each.names) for each in designs), sum(len(each.aliased) for each in designs)
    mend = "Use fewer terms, or make a factor with many levels a random term: (1 | factor)."
    mend = " ".join(
        [*(each.message for each in model.design.diagnostics if each.code == "numeric_text"), mend]
    )
    if kept >= model.nobs and kept + aliased > model.nobs:
        raise DataError(
            f"The mean has {kept + aliased} coefficients, but there are only {model.nobs} rows. {mend}"
        )
    if kept == model.nobs and _estimates_dispersion(model):
        raise DataError(
            f"The mean has a coefficient for each of the {model.nobs} rows, which leaves nothing to estimate "
            f"the dispersion from. {mend}"
        )


def _refuse_constant(model: Model, parameters: Sequence[str]) -> None:
    family, response = model.family, model.design.response
    scaled = family.scaled(response)
    if np.ptp(scaled) > 0:
        return
    exposed = any(model.design.fixed[name].offset is not None for name in parameters)
    informative = model.nobs == 1 or exposed or np.ptp(response.value) > 0
    if not (informative and in_range(family, scaled).all()):
        what = (
            response.name if response.trials_name is None else f"{response.name} / ({response.trials_name})"
        )
        raise DataError(
            f"The response is constant: {what!r} is {scaled[0]:g} in every row, so nothing is left to model. "
            "Check the column, and any subset."
        )


def _refuse_single_rows(model: Model, mean: str) -> None:
    """A normal effect for each row is the residual over again, unless weights or `fixed` tell them apart."""
    design, weights = model.design, model.design.response.weights
    if (
        model.family.name.removeprefix("censored ") not in ("gaussian", "lognormal")
        or model.link.name != "identity"
    ):
        return
    if model.fixed or not design.fixed["sigma"].constant or (weights is not None and np.ptp(weights) > 0):
        return
    for block in design.random:
        effects = zip(block.parameters, block.effects, strict=True)
        if block.n_levels == model.nobs and block.known is None and (mean, "Intercept") in effects:
            raise DataError(
                f"Each level of {block.group!r} has one row, so its variance cannot be told from the "
                "residual variance. Drop that term, or hold the residual SD with fixed={'sigma': ...}."
            )


def refuse_exact_fit(model: Model, spread: float, eta: Floats) -> None:
    """Refuse residuals of this `spread` if they are only rounding error, and a dispersion depends on them."""
    if not model.family.counted and _estimates_dispersion(model) and not spread > 1e-14 * np.abs(eta).max():
        raise DataError(
            f"The fixed terms fit {model.endog_names!r} exactly, which leaves nothing to estimate the "
            "dispersion from. Is the response also among the terms?"
        )


def in_range(family: Family, mean: Floats) -> Flags:
    lower, upper = family.mean_limits
    return (mean > lower) & (mean < upper)


def linked_response(model: Model) -> Floats:
    """Each row's own guess at its mean, on the link scale."""
    rough, lower = model.family.rough_mean(model.design.response), model.link.limits[0]
    if rough.max() <= lower:
        raise DataError(
            f"The {model.link.name} link gives positive means, but {model.endog_names!r} is never positive. "
            "Use the identity link, or change the response's sign."
        )
    if rough.min() <= lower:
        rough = np.maximum(rough, 0.1 * rough[rough > lower].mean())
    return model.link.forward(rough)
