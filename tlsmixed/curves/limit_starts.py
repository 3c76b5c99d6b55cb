"""Starting values for a performance curve with limits, by least squares over a grid of limits and shapes."""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Limit
from tlsmixed.curves.performance import LimitedPerformance, Rates
from tlsmixed.numerics import functions

_BINS = 20
_GUESSES = 4
#: How far a limit may lie outside a temperature, and outside the last one, in assayed ranges.
_BETWEEN, _BEYOND = np.c_[[0.002, 0.04]], np.array([0.002, 0.03, 0.15, 0.6])
#: The highest peak of a probability, and of any other response as a multiple of its greatest value.
_TOP_PROBABILITY, _TOP_RATIO = 0.98, 2.0


@np.errstate(all="ignore")
def grid_starts(
    curve: LimitedPerformance, rates: Rates, height: str, shapes: Mapping[str, Floats]
) -> list[dict[str, float]]:
    """The best curve for each of a few placings of the limits among the temperatures, the best first.

    The curve is proportional to its parameter `height`. `shapes` holds values to try for all the others.
    """
    ranks = np.unique(rates.temp, return_inverse=True)[1] + 1
    bins = np.unique(np.ceil(ranks * min(1, _BINS / ranks.max())), return_inverse=True)[1]
    weights = np.bincount(bins, rates.weight)
    temps, means = (np.bincount(bins, rates.weight * each) / weights for each in (rates.temp, rates.rate))

    axes = {each.name: _places(curve, each, rates, temps, temps[means.argmax()]) for each in curve.limits}
    axes = {k: np.array([rates.fixed[k]]) if k in rates.fixed else v for k, v in {**axes, **shapes}.items()}
    grid = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))
    curves = curve.mean(functions, {k: v[..., None] for k, v in grid.items()} | {"temp": temps, height: 1})
    heights = np.nan_to_num(curves @ (weights * means) / (curves**2 @ weights))
    top = _TOP_PROBABILITY if curve.mean_limits[1] == 1 else _TOP_RATIO * rates.rate.max()
    top = top if height == "rmax" else top / curves.max(axis=-1)
    heights = heights.clip(top / 1e3, top)
    heights = np.full(heights.shape, rates.fixed[height]) if height in rates.fixed else heights
    errors = ((heights[..., None] * curves - means) ** 2 @ weights).ravel()

    flat = {name: np.broadcast_to(v, heights.shape).ravel() for name, v in (grid | {height: heights}).items()}
    placings = sum(
        np.searchsorted(temps, flat[each.name]) * (_BINS + 1) ** k for k, each in enumerate(curve.limits)
    )
    order = np.argsort(errors, kind="stable")
    chosen = order[np.sort(np.unique(np.take(placings, order), return_index=True)[1])[:_GUESSES]]
    return [{name: float(values[k]) for name, values in flat.items()} for k in chosen]


def _places(curve: LimitedPerformance, limit: Limit, rates: Rates, temps: Floats, peak: float) -> Floats:
    """Where to try a limit: just outside each of the binned `temps` past the peak, and beyond them all."""
    outward, knots = limit.sign * rates.temp, np.sort(limit.sign * temps)[:-1]
    # Unless the response can be noise around zero, a row where it is positive lies within the limits.
    inmost = outward[rates.rate > 0].max() if curve.mean_limits[0] == 0 else limit.sign * peak
    between, beyond = knots[knots >= inmost] + rates.span * _BETWEEN, outward.max() + rates.span * _BEYOND
    # Laplace's approximation fails at a cusp, so a limit with random effects starts clear of the data.
    is_mixed = limit.name in rates.mixed
    return limit.sign * (np.r_[between[1], beyond[2:]] if is_mixed else np.r_[between.ravel(), beyond])
