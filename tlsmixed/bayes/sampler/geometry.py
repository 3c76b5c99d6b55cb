"""The shape of a posterior, from Laplace's approximation. It only chooses the sampler's coordinates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.link_scale import LinkScale
from tlsmixed.bayes.sampler.effect_groups import EffectGroup, effect_groups, inverse_root
from tlsmixed.bayes.unconstrained import UnconstrainedPrior
from tlsmixed.engine.conditional import Conditional
from tlsmixed.engine.corners import is_clipped
from tlsmixed.engine.integration.rules import LAPLACE
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Point
from tlsmixed.numerics.functions import ROUNDING

# The step, in rough posterior SDs, over which curvature is measured.
_PROBE = 0.01
# The least curvature, in those SDs, so that a flat direction gets at most about three of them.
_FLATTEST = 0.1


@dataclass(frozen=True)
class Geometry:
    """q is `centre` plus `root` times a vector that is nearly standard normal."""

    centre: Floats
    root: Floats
    groups: tuple[EffectGroup, ...]


class LaplacePosterior:
    """The posterior of q, with the random effects integrated out by Laplace's method.

    That method cannot clip a mean to its family's range, so where one may be clipped the rule is `nagq`.
    """

    def __init__(self, scale: LinkScale, prior: UnconstrainedPrior, nagq: Nagq = LAPLACE) -> None:
        self._scale, self._prior, problem = scale, prior, scale.likelihood.problem
        self._edges = problem.edges if is_clipped(problem) else None
        self._marginal = scale.likelihood.objective(nagq if self._edges else LAPLACE)
        self._near: Point | None = None

    def _point(self, x: Floats) -> Point:
        point = self._marginal(x, self._near)
        self._near = point if np.isfinite(point.value) else self._near
        return point

    def __call__(self, q: Floats) -> tuple[float, Floats]:
        y = self._prior.at(q)[0]
        x = self._scale.to_engine(y)
        is_possible = np.isfinite(x).all() and not (self._edges and self._edges.margins(x).min() < -ROUNDING)
        if not (is_possible and np.isfinite((point := self._point(x)).value)):
            return -np.inf, np.zeros(len(q))
        value, gradient = self._prior.log_density(q, point.gradient @ self._scale.jacobian(y))
        return point.value + value, gradient

    def _rough_root(self, q: Floats) -> Floats:
        """From the engine's information, and for each prior its own spread."""
        prior, scale = self._prior, self._scale
        y, jacobian = prior.at(q)
        chain = scale.jacobian(y) @ prior.arrays.basis[:, :-1] * jacobian
        information = np.nan_to_num(chain.T @ self._point(scale.to_engine(y)).information @ chain)
        floor = np.diag(1e-3 * np.abs(information.diagonal()) / scale.likelihood.design.nobs)
        proper = np.array([each.density.distribution.proper for each in prior.free])
        own = np.where(proper, prior.widths**-2.0, 1e-12)
        return inverse_root(information + floor + np.diag(own), 1e-12, scaled=True)

    def _climb(self, q: Floats) -> Floats:
        from scipy.optimize import minimize

        root = self._rough_root(q)

        def downhill(move: Floats) -> tuple[float, Floats]:
            value, gradient = self(q + root @ move)
            return -value, -gradient @ root

        found = minimize(
            downhill, np.zeros(len(q)), jac=True, method="BFGS", options={"gtol": 0.02, "maxiter": 60}
        )
        return q + root @ found.x if found.fun <= -self(q)[0] else q

    def at_mode(self, starts: Iterable[Floats]) -> Geometry:
        """The geometry at the mode that is reached from the best of some starts."""
        height, q = max(((self(q)[0], q) for q in starts), key=lambda pair: pair[0])
        if height == -np.inf:
            raise ValueError(
                "No parameter values were found that both the priors and the data allow. "
                "Widen the priors that have hard limits."
            )
        q = self._climb(self._climb(q))
        root = self._rough_root(q)
        curvature = curvature_of(lambda move: self(q + root @ move)[1] @ root, len(q), _PROBE)
        return Geometry(q, root @ inverse_root(curvature, _FLATTEST), self._groups(q))

    def after_pilot(self, earlier: Geometry, standard: Floats) -> Geometry:
        """The geometry that draws of the standardised q show, with correlations shrunk by their own noise."""
        count, size = standard.shape
        spread = standard.std(axis=0)
        if not (spread > 0).all():
            return earlier
        between = np.corrcoef(standard.T).reshape(size, size) - np.eye(size)
        kept = max(1 - 2 * size * (size - 1) / count / ((between**2).sum() + 1e-300), 0.0)
        centre = earlier.centre + earlier.root @ standard.mean(axis=0)
        root = earlier.root * spread @ np.linalg.cholesky(np.eye(size) + 0.999 * kept * between)
        # A typical draw lies size / 2 below the mode. A mean that is lower still lies between two modes, such
        # as a latent axis and its mirror image, and their pooled spread suits neither.
        if not self(centre)[0] > self(earlier.centre)[0] - size / 2:
            return earlier
        return Geometry(centre, root, self._groups(centre))

    def _groups(self, q: Floats) -> tuple[EffectGroup, ...]:
        likelihood, marginal, y = self._scale.likelihood, self._marginal, self._prior.at(q)[0]
        if not likelihood.blocks:
            return ()
        point = self._point(self._scale.to_engine(y))
        conditional = Conditional(likelihood.problem, point.x, marginal.modes(point), marginal.levels)
        return effect_groups(self._scale, conditional, y)


def curvature_of(gradient: Callable[[Floats], Floats], size: int, step: float) -> Floats:
    """Minus the Hessian at zero, by differences of the gradient."""
    here = gradient(np.zeros(size))
    rows = np.array([here - gradient(step * np.eye(1, size, j)[0]) for j in range(size)]) / step
    return (rows + rows.T) / 2
