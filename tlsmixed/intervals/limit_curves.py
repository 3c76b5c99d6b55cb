"""The curves at the endpoints of each limit's profile, which give a band its width around and beyond a limit.

There the fitted curve is zero or about to be, so its slopes say nothing of the curves that end elsewhere.
If the shape of its fall is free, the curve that ends last is not the highest there, so that is found too.
These curves all lie within the likelihood's cutoff, so every pointwise profile interval holds them too.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.performance import Performance
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.limit_screen import LimitScreen
from tlsmixed.fitting.regions import TOUCHING
from tlsmixed.intervals.cusp_endpoints import endpoint_and_curve
from tlsmixed.intervals.profile import profile_cutoff
from tlsmixed.intervals.row_predictors import RowPredictors, fixed_part
from tlsmixed.intervals.slices import HigherPoint
from tlsmixed.targets.rows import fitted_rows, take, working_values
from tlsmixed.targets.target import Target

#: One of many cells' limits is profiled in full if other parameters would win back this share of its fall.
_COUPLED = 0.4
_RESTARTS = 3

#: For each fit, by alpha and limit: the coordinates of the inner, the outer and the highest curve.
_known: WeakKeyDictionary[Fit, dict[tuple[float, int], Floats]] = WeakKeyDictionary()


def at_limit_endpoints(rows: RowPredictors, name: str, alpha: float) -> Floats | None:
    """The rows' predictors on each curve for their own limit of this name; None if it has no profile."""
    fit = rows.fit
    if not _profiled_cells(fit, name).any():
        return None
    moved = np.array([rows.centre] * 3)
    for own, curves in endpoint_curves(fit, name, rows.jacobian[:, rows.names.index(name)], alpha):
        part = take(rows.rows, own)
        here, *there = (fixed_part(fit.likelihood, part, x) for x in (fit.x, *curves))
        moved[:, own] += np.array(there) - here
    return moved


def endpoint_curves(
    fit: Fit, name: str, gradients: Floats, alpha: float
) -> Iterator[tuple[Integers, Floats]]:
    """Each cell's rows and its curves' coordinates, from the `gradients` of the rows' limit of this name."""
    if not (named := _profiled_cells(fit, name)).any():
        return
    cusps, known = fit.pieces[0].region.cusps, _known.setdefault(fit, {})
    cells = np.abs(gradients[:, cusps.at[named]]).argmax(axis=1)
    if cusps.screened[named].all() and not any(level == alpha and named[k] for level, k in known):
        known |= {(alpha, k): ends[[0, 1, 1]] for k, ends in _screened(fit.full, named, alpha)}
    for cell in np.unique(cells):
        if (alpha, k := int(np.flatnonzero(named)[cell])) not in known:
            known[alpha, k] = _curves(fit.full, k, alpha)
        yield np.flatnonzero(cells == cell), known[alpha, k]


def _profiled_cells(fit: Fit, name: str) -> Flags:
    """Which of the cells' limits have this name and a profile."""
    limits = fit.pieces[0].region.cusps.limits if fit.pieces and fit.full.optimum.converged else []
    return np.array([each.name == name for each in limits], dtype=bool)


def _target(fit: Fit, k: int) -> Target:
    limit = fit.pieces[0].region.cusps.limits[k]
    return Target(limit.name, lambda x: limit.sign * limit.unit * x[..., limit.coordinate])


def _rate_at_limit(fit: Fit, k: int) -> Target:
    """The height of a cell's curve where its estimate reaches zero."""
    likelihood, limit = fit.likelihood, fit.pieces[0].region.cusps.limits[k]
    row, curve = take(fitted_rows(likelihood.design), np.flatnonzero(limit.rows)[:1]), likelihood.curve
    assert isinstance(curve, Performance)
    temp = limit.unit * fit.x[limit.coordinate] + limit.sign * TOUCHING * fit.pieces[0].region.span
    return Target(
        "rate", lambda x: curve.signed(working_values(likelihood, x, row, {}) | {"temp": temp})[..., 0]
    )


def _curves(fit: Fit, k: int, alpha: float) -> Floats:
    inner, outer = (_profiled(fit, _target(fit, k), side, alpha) for side in (-1, 1))
    powers = [fit.pieces[0].region.cusps.powers(x)[k] for x in (inner, fit.x, outer)]
    is_steep_and_free = min(powers) < min(max(powers), 1)
    return np.array(
        [inner, outer, _profiled(fit, _rate_at_limit(fit, k), 1, alpha) if is_steep_and_free else outer]
    )


def _profiled(fit: Fit, target: Target, side: int, alpha: float) -> Floats:
    cutoff = profile_cutoff(fit, target, alpha, False)[0]
    for _ in range(_RESTARTS):
        try:
            return endpoint_and_curve(fit, target, side, cutoff)[1]
        except HigherPoint as higher:
            fit = fit.improved(higher.point)
    return fit.x


def _screened(fit: Fit, named: Flags, alpha: float) -> Iterator[tuple[int, Floats]]:
    """The endpoints of those of many cells' limits to which the other parameters hardly respond."""
    piece = fit.pieces[0]
    screen, sides = LimitScreen(piece.region.cusps, fit.optimum.point, np.flatnonzero(named)), []
    falls = np.array([profile_cutoff(fit, _target(fit, k), alpha, False)[0] / 2 for k in screen.chosen])
    covariance, is_alone = piece.mean_covariance, np.ones(len(falls), dtype=bool)
    for side in (-1, 1):
        regained = screen.responses(screen.farthest(side, falls), covariance)[1]
        is_alone &= regained < _COUPLED * falls
        outward = screen.farthest(side, falls / (1 - np.minimum(regained / falls, _COUPLED)))
        x = fit.x + screen.responses(outward, covariance)[0]
        x[np.arange(len(x)), screen.at] = outward * screen.cusps.factors[screen.chosen]
        sides.append(np.clip(x, fit.problem.lower, fit.problem.upper))
    yield from zip(screen.chosen[is_alone].tolist(), np.stack(sides, axis=1)[is_alone], strict=True)
