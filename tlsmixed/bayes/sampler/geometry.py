"""The shape of a posterior, from Laplace's approximation. It only chooses the sampler's coordinates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.priors import scales
from tlsmixed.bayes.priors.unbounded import Chart
from tlsmixed.engine.conditional import Conditional
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.problem import Point
from tlsmixed.likelihood import Likelihood

# The step, in rough posterior SDs, over which curvature is measured.
_PROBE = 0.01
# Tiers are given the effects of smaller ones while that takes at most this many products a row, or a minimum.
_PRODUCTS_A_ROW, _FREE_PRODUCTS = 30, 30_000


class Tier(NamedTuple):
    """The blocks of random effects that share their levels, with the W and r of `levels`.

    Attributes
    ----------
    places
        The `priors.scales.slots` of all its effects.
    curvature, pull
        W, as (effects, effects, levels). r, as (effects, levels, slopes): in the coefficients, in the
        effects of any earlier tiers that it is given, and last the constant.
    basis
        A root of the known covariance between levels, whose columns then take the place of the levels.
    """

    terms: tuple[int, ...]
    places: Integers
    curvature: Floats
    pull: Floats
    basis: Floats | None


@dataclass(frozen=True)
class Geometry:
    """q is `centre` plus `root` times a vector that is nearly standard normal."""

    centre: Floats
    root: Floats
    tiers: tuple[Tier, ...]


class Approximation:
    """The posterior of q, with the random effects integrated out by Laplace's method."""

    def __init__(self, likelihood: Likelihood, chart: Chart) -> None:
        self.likelihood, self.chart = likelihood, chart
        self._marginal = Marginal(likelihood.problem, likelihood.data)
        self._near: Point | None = None

    def _point(self, y: Floats) -> Point:
        point = self._marginal(scales.to_engine(self.likelihood, y), self._near)
        self._near = point if np.isfinite(point.value) else self._near
        return point

    def __call__(self, q: Floats) -> tuple[float, Floats]:
        y = self.chart.at(q)[0]
        if not (
            np.isfinite(scales.to_engine(self.likelihood, y)).all()
            and np.isfinite((point := self._point(y)).value)
        ):
            return -np.inf, np.zeros(len(q))
        value, gradient = self.chart.log_density(q, point.gradient @ scales.engine_slopes(self.likelihood, y))
        return point.value + value, gradient

    def _rough_root(self, q: Floats) -> Floats:
        """From the engine's information, and for each prior its own spread."""
        y, stretch = self.chart.at(q)
        chain = scales.engine_slopes(self.likelihood, y) @ self.chart.arrays.basis[:, :-1] * stretch
        information = np.nan_to_num(chain.T @ self._point(y).information @ chain)
        floor = np.diag(1e-3 * np.abs(information.diagonal()) / self.likelihood.design.nobs)
        proper = np.array([each.distribution.proper for each in self.chart.free])
        own = np.where(proper, self.chart.arrays.numbers[: len(q), 4] ** -2.0, 1e-12)
        return _inverse_root(information + floor + np.diag(own), 1e-12, scaled=True)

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
        return Geometry(q, root @ _inverse_root(curvature, 0.1), self.tiers(q))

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
        if self(centre)[0] == -np.inf:
            return earlier
        return Geometry(centre, root, self.tiers(centre))

    def tiers(self, q: Floats) -> tuple[Tier, ...]:
        likelihood, y = self.likelihood, self.chart.at(q)[0]
        if not likelihood.blocks:
            return ()
        point = self._point(y)
        conditional = Conditional(
            likelihood.problem, point.x, self._marginal.modes(point), self._marginal.levels
        )
        shared: dict[object, list[int]] = {}
        for term, block in enumerate(likelihood.blocks):
            shared.setdefault(block.design.group if block.design.known is None else term, []).append(term)
        budget = max(_PRODUCTS_A_ROW * likelihood.design.nobs, _FREE_PRODUCTS) / len(conditional.mean)
        tiers: list[Tier] = []
        given: list[int] = []
        for terms in sorted(
            shared.values(), key=lambda terms: sum(conditional.places[t].size for t in terms)
        ):
            tiers.append(_tier(likelihood, conditional, y, tuple(terms), given))
            if sum(conditional.places[term].size for term in given + terms) <= budget:
                given = given + terms
        return tuple(tiers)


def _moments(
    likelihood: Likelihood, conditional: Conditional, y: Floats, at: Integers, given: Sequence[int]
) -> tuple[Floats, Callable[[Integers, Integers], Floats]]:
    """The mean of the effects `at`, laid out like a pull, and the covariance of any of their flat positions.

    Both are conditional on the parameters, and on the effects of the `given` blocks.
    """
    count = likelihood.problem.n_fixed
    moves = scales.engine_slopes(likelihood, y)[:count, :count].T @ conditional.response[:count]
    means = np.vstack([moves, conditional.mean - y[:count] @ moves]).T

    def covariance(first: Integers, second: Integers) -> Floats:
        first, second = np.broadcast_arrays(first, second)
        return conditional.covariance(first.ravel(), second.ravel()).reshape(first.shape)

    if not given:
        return means[at], lambda i, j: covariance(at.ravel()[i], at.ravel()[j])
    known = np.concatenate([conditional.places[term].T.ravel() for term in given])
    whitener = _inverse_root(covariance(known[:, None], known), 1e-12, scaled=True)
    loadings = covariance(at.reshape(-1, 1), known) @ whitener
    regression = (loadings @ whitener.T).reshape(*at.shape, -1)
    blocks = [likelihood.blocks[term] for term in given]
    units = block_diag(*(np.kron(np.linalg.inv(b.transform), np.eye(b.design.n_levels)) for b in blocks))
    mean = means[at] - regression @ means[known]
    return (
        np.concatenate([mean[..., :-1], regression @ units, mean[..., -1:]], axis=-1),
        lambda i, j: (
            covariance(at.ravel()[i], at.ravel()[j]) - np.einsum("...k,...k", loadings[i], loadings[j])
        ),
    )


def _tier(
    likelihood: Likelihood, conditional: Conditional, y: Floats, terms: tuple[int, ...], given: Sequence[int]
) -> Tier:
    """The W and r under which each level alone has the mean and the covariance that it has among all."""
    places = block_diag(*(scales.slots(likelihood, term) + 1 for term in terms)) - 1
    root, known = scales.covariance_root(places, y), likelihood.blocks[terms[0]].design.known
    to_latents = np.linalg.solve(root, block_diag(*(likelihood.blocks[term].transform for term in terms)))
    at = np.hstack([conditional.places[term] for term in terms])
    (mean, covariance), own = (
        _moments(likelihood, conditional, y, at, given),
        np.arange(at.size).reshape(at.shape),
    )
    if known is None:
        basis, spread = None, covariance(own[:, :, None], own[:, None, :])
        faint = np.zeros(len(at), dtype=bool)
    else:
        roots, vectors = np.linalg.eigh(known.dense())
        faint = roots < 1e-6 * roots.mean()  # the data say nothing along the null axes of a singular matrix
        basis = vectors * np.sqrt(np.maximum(roots, 0))
        inverse = (vectors / np.sqrt(np.where(faint, np.inf, roots))).T
        whole = covariance(own.T[:, None, :, None], own.T[None, :, None, :])
        spread, mean = np.einsum("abjm,jm->jab", inverse @ whole, inverse), np.tensordot(inverse, mean, 1)
    variances, axes = np.linalg.eigh(to_latents @ spread @ to_latents.T)
    gain = (axes * (1 / np.clip(variances, 1e-14, 1) - 1)[:, None]) @ axes.swapaxes(1, 2)
    gain[faint] = 0
    back = np.linalg.inv(root).T
    pull = back @ (gain + np.eye(len(root))) @ to_latents @ mean
    # An effect whose SD is held at zero has no information to give, and rounding must not pass for any.
    live = np.linalg.norm(root, axis=1) > 1e-6 * np.concatenate(
        [scales.effect_units(likelihood, t) for t in terms]
    )
    curvature = back @ gain @ back.T * np.outer(live, live)
    return Tier(terms, places, np.moveaxis(curvature, 0, -1), (pull * live[:, None]).swapaxes(0, 1), basis)


def curvature_of(gradient: Callable[[Floats], Floats], size: int, step: float) -> Floats:
    """Minus the Hessian at zero, by differences of the gradient."""
    here = gradient(np.zeros(size))
    bends = np.array([here - gradient(step * np.eye(1, size, j)[0]) for j in range(size)]) / step
    return (bends + bends.T) / 2


def _inverse_root(precision: Floats, floor: float, scaled: bool = False) -> Floats:
    """A root of the inverse, with every curvature made positive."""
    scale = np.abs(precision.diagonal()) ** -0.5 if scaled else np.ones(len(precision))
    roots, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    return scale[:, None] * (vectors / np.sqrt(np.maximum(np.abs(roots), floor))) @ vectors.T
