"""A model's likelihood at parameters that the caller gives, laid out and scaled like `params`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Point
from tlsmixed.numerics import complex_step

if TYPE_CHECKING:
    from tlsmixed.models.model import Model


def given_start(self: "Model", given: Any) -> Floats:
    """The coordinates of `start_params`."""
    names = self.likelihood.names
    if isinstance(given, Mapping | pd.Series):
        if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
            raise ValueError(f"start_params names {unknown[0]!r}, but the parameters are {', '.join(names)}.")
        defaults = self.likelihood.params(self.likelihood.start)
        given = [given.get(name, default) for name, default in zip(names, defaults, strict=True)]
    x = _coordinates(self, given)
    if not np.isfinite(x).all():
        raise ValueError("start_params has a value outside its range, such as a negative SD.")
    return x


def _coordinates(self: "Model", params: Any) -> Floats:
    names = self.likelihood.names
    if isinstance(params, pd.Series) and set(params.index) == set(names):
        params = params[names]
    if np.shape(params) != (len(names),):
        raise ValueError(f"Expected {len(names)} parameters, in this order: {', '.join(names)}.")
    return self.likelihood.coordinates(np.asarray(params, dtype=float))


@np.errstate(all="ignore")
def _point(self: "Model", params: Any) -> Point:
    x, problem = _coordinates(self, params), self.likelihood.problem
    inside = (x >= problem.lower - 1e-9) & (x <= problem.upper + 1e-9)
    if not inside.all():
        return Point.rejected(x)
    objective = self._objective  # which fits the model first, if the rule is not yet known
    return objective(np.clip(x, problem.lower, problem.upper), self._near)


def loglike(self: "Model", params: Any) -> float:
    """The log likelihood at a vector like `params`: the one that a default fit, or a result, maximised."""
    return float(_point(self, params).value)


def score(self: "Model", params: Any) -> Floats:
    """The exact gradient of `loglike`."""
    point, problem = _point(self, params), self.likelihood.problem
    if point.value == -np.inf:
        return np.full(len(self.likelihood.names), np.nan)
    estimated = problem.lower < problem.upper
    jacobian = np.nan_to_num(
        complex_step.jacobian(self.likelihood.params, point.x)[:, estimated]
    )  # phi may be inf
    sizes = np.abs(jacobian).max(axis=1) + 1e-300
    return np.linalg.lstsq((jacobian / sizes[:, None]).T, point.gradient[estimated])[0] / sizes


def hessian(self: "Model", params: Any) -> Floats:
    """The Hessian of `loglike`, by central differences of `score`; NaN for a parameter on its limit."""
    point, likelihood = _point(self, params), self.likelihood
    centre, problem = likelihood.params(point.x), likelihood.problem
    reach = (problem.lower < problem.upper) / np.sqrt(np.abs(point.information.diagonal()) + 1)
    steps = 1e-3 * np.abs(np.nan_to_num(complex_step.jacobian(likelihood.params, point.x)) * reach).max(
        axis=1
    )
    hessian = np.full((len(centre),) * 2, np.nan)
    for j in np.flatnonzero((steps > 0) & (steps < 1e20)):
        move = steps[j] * np.eye(len(centre))[j]
        hessian[j] = (self.score(centre + move) - self.score(centre - move)) / (2 * steps[j])
    return (hessian + hessian.T) / 2
