"""Starting values for a performance curve, by least squares over a grid of its limits and shapes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.performance import Performance, Rates
from tlsmixed.numerics import functions

_BINS = 20
_RULED_OUT = 1e-20  # of the highest mean
#: How far a limit may lie outside a temperature, and outside the last one, in assayed ranges.
_BETWEEN, _BEYOND = np.c_[[0.002, 0.04]], np.array([0.002, 0.03, 0.15, 0.6])
#: The highest peak of a probability, and of any other response as a multiple of its greatest value.
_TOP_PROBABILITY, _TOP_RATIO = 0.98, 2.0


@np.errstate(all="ignore")
def grid_starts(
    curve: Performance,
    rates: Rates,
    shapes: Mapping[str, Floats | Callable[[Values], Floats]],
    height: str = "rmax",
    apart: Sequence[str] = (),
) -> list[dict[str, float]]:
    """A few curves that fit well and may lead to different maxima, the best first.

    Parameters
    ----------
    shapes
        For each parameter but the limits and the height: values to try, or a function of the others.
    height
        The parameter to which the curve is proportional, if it has it.
    apart
        Some starts differ in the temperatures between which the limits lie, and others in which third of its
        values each of these `shapes` has.
    """
    ranks = np.unique(rates.temp, return_inverse=True)[1] + 1
    bins = np.unique(np.ceil(ranks * min(1, _BINS / ranks.max())), return_inverse=True)[1]
    weights = np.bincount(bins, rates.weight)
    temps, means = (np.bincount(bins, rates.weight * each) / weights for each in (rates.temp, rates.rate))

    places = {each.name: _places(curve, each, rates, temps, temps[means.argmax()]) for each in curve.limits}
    given = {
        k: np.array([rates.fixed[k]]) if k in rates.fixed else v for k, v in {**places, **shapes}.items()
    }
    axes = {name: values for name, values in given.items() if not callable(values)}
    grid = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))
    grid |= {name: function(grid) for name, function in given.items() if callable(function)}
    curves = curve.mean(functions, {k: v[..., None] for k, v in grid.items()} | {"temp": temps, height: 1})
    if any(each.name == height for each in curve.parameters):
        heights = np.nan_to_num(curves @ (weights * means) / (curves**2 @ weights))
        top = _TOP_PROBABILITY if curve.mean_limits[1] == 1 else _TOP_RATIO * rates.rate.max()
        top = top if height == "rmax" else top / curves.max(axis=-1)
        heights = heights.clip(top / 1e3, top)
        grid[height] = np.full(heights.shape, rates.fixed[height]) if height in rates.fixed else heights
        curves = grid[height][..., None] * curves
    errors = (curves - means) ** 2 @ weights
    if curve.zero:  # no climb can leave a start that rules out an observed row
        errors[(curves[..., means > 0] < _RULED_OUT * means.max()).any(axis=-1)] += weights @ means**2

    placings = [np.searchsorted(temps, grid[each.name]) for each in curve.limits]
    thirds = [np.searchsorted(axes[name], grid[name]) * 3 // len(axes[name]) for name in apart]
    order = np.argsort(errors, axis=None, kind="stable")
    ranks = np.union1d(
        *(_best_of_each(kinds, errors.shape, order)[: curve.guesses] for kinds in (placings, thirds))
    )
    found = {each.name: np.broadcast_to(grid[each.name], errors.shape) for each in curve.parameters}
    return [{name: float(values.flat[at]) for name, values in found.items()} for at in order[ranks]]


def _best_of_each(kinds: list[Integers], shape: tuple[int, ...], order: Integers) -> Integers:
    """The rank, in this `order` of the grid's points, of the first with each combination of `kinds`."""
    combined = np.broadcast_to(sum(each * (_BINS + 1) ** k for k, each in enumerate(kinds)), shape)
    return np.sort(np.unique(combined.ravel()[order], return_index=True)[1])


def _places(curve: Performance, limit: Limit, rates: Rates, temps: Floats, peak: float) -> Floats:
    """Where to try a limit: just outside each of the binned `temps` past the peak, and beyond them all."""
    outward, knots = limit.sign * rates.temp, np.sort(limit.sign * temps)[:-1]
    # Unless the response can be noise around zero, a row where it is positive lies within the limits.
    inmost = outward[rates.rate > 0].max() if curve.mean_limits[0] == 0 else limit.sign * peak
    between, beyond = knots[knots >= inmost] + rates.span * _BETWEEN, outward.max() + rates.span * _BEYOND
    # Laplace's approximation fails at a cusp, so a limit with random effects starts clear of the data.
    is_mixed = limit.name in rates.mixed
    return limit.sign * (np.r_[between[1], beyond[2:]] if is_mixed else np.r_[between.ravel(), beyond])
