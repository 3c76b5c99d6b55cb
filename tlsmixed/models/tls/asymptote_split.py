"""The split between the two asymptotes: `low` lies below it and `up` above."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import MARGIN, Survival
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood import Likelihood
from tlsmixed.targets.rows import distinct_rows


def initial_split(
    bounds: Any, fixed: Mapping[str, float], ceiling: float = 1.0, scale: float = 1.0
) -> tuple[tuple[float, float], float]:
    """The checked bounds, and the split: their centre, unless a held asymptote lies beyond it."""
    margin = MARGIN * scale
    if np.shape(bounds) != (2,) or not 0 <= bounds[0] < bounds[1] - 10 * margin or bounds[1] > ceiling:
        raise ValueError(f"bounds must be a rising pair from 0 to {ceiling:g}, not {bounds!r}.")
    lower, upper = float(bounds[0]), float(bounds[1])
    low, up = fixed.get("low", lower), fixed.get("up", upper)
    if not 0 <= low < up - 5 * margin or up > ceiling:
        raise ValueError(
            f"The asymptotes need 0 <= low < up <= {ceiling:g}, but low is {low:g} and up is {up:g}."
        )
    return (lower, upper), min(max((lower + upper) / 2, low + 2.5 * margin), up - 2.5 * margin)


def asymptotes(fit: Fit) -> dict[str, Floats]:
    """Each asymptote for a typical group: at every row, or once if it is constant."""
    predictors = (fit.likelihood.predictors[name] for name in ("low", "up"))
    return {each.parameter.name: each.working(fit.x, distinct_rows(each.design)) for each in predictors}


def moved_split(fit: Fit, curve: Survival) -> float | None:
    """If one asymptote rests on the split, a new split halfway to the other."""
    values, design = asymptotes(fit), fit.likelihood.design

    def rests(name: str) -> bool:
        near = np.abs(values[name] - curve.split) < 1.01 * curve.margin
        # Along a numeric covariate, the far end of a trend may come near the split without resting on it.
        in_cells = all(design.variables[variable].levels for variable in design.fixed[name].variables)
        return bool(fit.likelihood.predictors[name].names and (near.any() if in_cells else near.all()))

    if rests("low") == rests("up"):
        return None
    other = values["up"].min() if rests("low") else values["low"].max()
    moved = (curve.split + float(np.clip(other, *curve.bounds))) / 2
    return moved if abs(moved - curve.split) > 4 * curve.margin else None


def coordinates_in(fit: Fit, likelihood: Likelihood) -> Floats:
    """A fit's coordinates for a likelihood with another split, keeping the asymptotes' natural values."""
    x = fit.x.copy()
    for name, values in asymptotes(fit).items():
        predictor = likelihood.predictors[name]
        link = predictor.parameter.link
        inside = np.clip(values, link.shift + 1e-3 * link.span, link.shift + (1 - 1e-3) * link.span)
        x[predictor.span] = predictor.start(link.forward(inside.squeeze()))
    return x
