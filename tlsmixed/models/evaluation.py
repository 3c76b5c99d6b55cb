"""A model's likelihood at parameters that the caller gives, laid out and scaled like `params`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step

_ROUNDING = 1e-9  # by which a coordinate may pass its bound
_STEP = 1e-3  # standard errors


def given_start(likelihood: Likelihood, given: Any) -> Floats:
    """The coordinates of `start_params`."""
    names = likelihood.names
    if isinstance(given, Mapping | pd.Series):
        if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
            raise ValueError(f"start_params names {unknown[0]!r}, but the parameters are {', '.join(names)}.")
        defaults = likelihood.params(likelihood.start)
        given = [given.get(name, default) for name, default in zip(names, defaults, strict=True)]
    x = _coordinates(likelihood, given)
    if not np.isfinite(x).all():
        raise ValueError("start_params has a value outside its range, such as a negative SD.")
    return x


def _coordinates(likelihood: Likelihood, params: Any) -> Floats:
    names = likelihood.names
    if isinstance(params, pd.Series) and set(params.index) == set(names):
        params = params[names]
    if np.shape(params) != (len(names),):
        raise ValueError(f"Expected {len(names)} parameters, in this order: {', '.join(names)}.")
    return likelihood.coordinates(np.asarray(params, dtype=float))


class Evaluation(NamedTuple):
    """An objective as a function of `params`. Its modes start from those `near`: a curve can have others."""

    likelihood: Likelihood
    objective: Objective
    near: Point | None = None

    @np.errstate(all="ignore")
    def point(self, params: Any) -> Point:
        x, problem = _coordinates(self.likelihood, params), self.likelihood.problem
        if not ((x >= problem.lower - _ROUNDING) & (x <= problem.upper + _ROUNDING)).all():
            return Point.rejected(x)
        return self.objective(np.clip(x, problem.lower, problem.upper), self.near)

    def _jacobian(self, x: Floats) -> Floats:
        """The derivatives of `params`, of which a precision may be infinite."""
        return np.nan_to_num(complex_step.jacobian(self.likelihood.params, x))

    def score(self, params: Any) -> Floats:
        point, problem = self.point(params), self.likelihood.problem
        if point.value == -np.inf:
            return np.full(len(self.likelihood.names), np.nan)
        estimated = problem.lower < problem.upper
        jacobian = self._jacobian(point.x)[:, estimated]
        sizes = np.abs(jacobian).max(axis=1) + 1e-300
        return np.linalg.lstsq((jacobian / sizes[:, None]).T, point.gradient[estimated])[0] / sizes

    def hessian(self, params: Any) -> Floats:
        point, problem = self.point(params), self.likelihood.problem
        centre = self.likelihood.params(point.x)
        errors = (problem.lower < problem.upper) / np.sqrt(np.abs(point.information.diagonal()) + 1)
        steps = _STEP * np.abs(self._jacobian(point.x) * errors).max(axis=1)
        hessian = np.full((len(centre),) * 2, np.nan)
        for j in np.flatnonzero((steps > 0) & (steps < 1e20)):
            move = steps[j] * np.eye(len(centre))[j]
            hessian[j] = (self.score(centre + move) - self.score(centre - move)) / (2 * steps[j])
        return (hessian + hessian.T) / 2
