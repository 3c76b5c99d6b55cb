"""Where a target runs off to infinity at finite parameters.

The time to 1% survival grows without end as the lower asymptote rises to 1%, and beyond that it has no value.
It grows only like a logarithm, so no profile can follow it there. Such a pole is found from the target alone,
by where it stops having a value. If the likelihood at the pole is within the cutoff, that side is open.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.slices import Slicer
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

#: How far poles are looked for, as a multiple of the reach of a Wald interval.
_SIGHT = 3.0
#: The shares of the way to a pole that are left where the target is sampled.
_APPROACH = np.array([1e-3, 1e-6, 1e-9])
#: A target that diverges keeps this share of its growth from one of those samples to the next.
_KEPT_GROWTH = 0.25
_BISECTIONS = 45  # which place a pole well within the last of those shares
_PARALLEL = 0.999  # the cosine between two normals from which their poles are the same
_REACHED = 1e-3  # the share of the way to a pole that its slice may leave


class Pole(NamedTuple):
    """A plane through `x`, on reaching which the target goes to infinity on this `side`."""

    x: Floats
    normal: Floats
    side: int

    def parameter(self, fit: Fit) -> str | None:
        """The parameter that mostly sets it."""
        j = np.abs(self.normal * fit.scale).argmax()
        owners = (
            name for name, each in fit.likelihood.predictors.items() if each.span.start <= j < each.span.stop
        )
        return next(owners, None)


def poles_within(slicer: Slicer, cutoff: float) -> dict[int, Pole]:
    """For each side of a target's interval that a pole leaves open, that pole."""
    fit, found, tried = slicer.fit, {}, list[Floats]()
    for pole in _poles(slicer, _SIGHT * np.sqrt(cutoff)):
        if pole.side in found or any(pole.normal @ other > _PARALLEL for other in tried):
            continue
        tried.append(pole.normal)
        across = Slicer(fit, Target("", lambda x, pole=pole: (x - pole.x) @ pole.normal), slicer.slack)  # type: ignore[misc]
        piece = across.at(0.0, across.start)
        piece = across.at(0.0, piece, piece.slope, width=abs(across.start.value) / 30)
        if piece.rise < cutoff and abs(piece.value) < _REACHED * abs(across.peak.value):
            found[pole.side] = pole
    return found


def _poles(slicer: Slicer, reach: float) -> Iterator[Pole]:
    """The poles that are met when each coordinate moves by `reach` standard errors, and the rest follow."""
    fit, working, problem = slicer.fit, slicer.target.working, slicer.fit.likelihood.problem
    errors = np.sqrt(fit.covariance.diagonal())
    moves = fit.covariance / np.maximum(errors, errors**2 / fit.scale + 1e-300)[:, None]
    moves += np.diag(slicer.noticeable * reach)  # the likelihood falls linearly from a bound
    ends = np.clip(fit.x + reach * np.concatenate([moves, -moves]), problem.lower, problem.upper)
    rays = ends[np.isnan(working(ends)) & np.isfinite(ends).all(axis=1)] - fit.x
    inside, outside = np.zeros(len(rays)), np.ones(len(rays))
    for _ in range(_BISECTIONS if len(rays) else 0):
        middle = (inside + outside) / 2
        is_lost = np.isnan(working(fit.x + middle[:, None] * rays))
        inside, outside = np.where(is_lost, inside, middle), np.where(is_lost, middle, outside)
    for way in inside[:, None] * rays:
        near = fit.x + (1 - _APPROACH[:, None]) * way
        first, second = np.diff(working(near))
        normal = complex_step.gradient(working, near[-1]) * fit.estimated
        if second / first > _KEPT_GROWTH and np.isfinite(normal).all():
            yield Pole(fit.x + way, normal / np.linalg.norm(normal), int(np.sign(second)))
