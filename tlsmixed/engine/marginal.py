"""The marginal log likelihood of any curve and family, with its exact gradient.

With h the joint log density and H minus its Hessian in u, Laplace's approximation is
``h(mode) - log det H / 2``. H depends on the parameters directly and through the mode, which is why kernels
give third derivatives. One more solve with H carries the second dependence back to every row.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self, TypeVar

import numba
import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine import quadrature, sweeps
from tlsmixed.engine.cholesky import Factor
from tlsmixed.engine.kernels import kernel_for
from tlsmixed.engine.modes import KnownModes, Modes, cluster_heights, find_modes
from tlsmixed.engine.problem import Data, Point, Problem
from tlsmixed.engine.shards import Shard, split

T = TypeVar("T")

_FLATTEST = 0.05
_WIDE = 24  # columns from which BLAS forms the information faster than our loop


class _Share(NamedTuple):
    """One shard's part of a point, with derivatives in the entries of Lambda."""

    value: float
    gradient: Floats
    information: Floats
    energy: Floats | None = None
    modes: Modes | None = None


def _on_threads(function: Callable[..., T], arguments: Iterable[tuple]) -> list[T]:
    """Threads follow NUMBA_NUM_THREADS, which joblib lowers in its workers so that pools do not nest."""

    def call(each: tuple) -> T:
        with np.errstate(all="ignore"):
            return function(*each)

    jobs = list(arguments)
    threads = min(len(jobs), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads == 1:
        return [call(each) for each in jobs]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(call, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that an interrupt does not wait for the rest


class Marginal:
    """The likelihood by adaptive quadrature with `nodes` points in each dimension."""

    resolution = 5e-5

    def __init__(self, problem: Problem, data: Data, nodes: int = 1) -> None:
        self.problem, self.nodes = problem, nodes
        self.exact = np.full(len(problem.lower), not problem.terms)
        self.shards = _on_threads(Shard, split(problem, data.columns))
        self.levels = [shard.levels for shard in self.shards]
        self._load(data)
        self._predictors = np.arange(problem.n_predictors)[None]
        self._random = np.array(problem.density.random, dtype=np.intp)
        self._ones = np.ones((1, max(shard.design.shape[1] for shard in self.shards)))

    def _load(self, data: Data) -> None:
        self._columns, self._constant = [shard.take(data.columns) for shard in self.shards], data.constant

    def with_data(self, data: Data) -> Self:
        """The same design with another response."""
        other = copy.copy(self)
        other._load(data)
        return other

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        problem, count = self.problem, self.problem.n_fixed
        beta, values = x[:count], problem.covariance.values(x[count:]) if problem.terms else x[count:]
        earlier = near.modes if near and near.modes else [None] * len(self.shards)
        move, lean = beta - near.x[:count] if near else beta, lean and isinstance(earlier[0], Modes)
        jobs = [
            (*job, beta, values, move, lean) for job in zip(self.shards, self._columns, earlier, strict=True)
        ]
        shares = [share for share in _on_threads(self._share, jobs) if share]
        if len(shares) < len(jobs):
            return Point.rejected(x)
        value, gradient, information, energy, _ = shares[0]
        for share in shares[1:]:
            value, gradient = value + share.value, gradient + share.gradient
            information = information + share.information
            energy = None if energy is None or share.energy is None else energy + share.energy
        if not np.isfinite(value + gradient.sum() + information.sum()):
            return Point.rejected(x)
        if energy is not None:
            problem.covariance.complete(values, gradient, information, energy)
        elif problem.terms:
            gradient[count:] *= problem.covariance.slopes(values)
        return Point(x, value + self._constant, gradient, information, [share.modes for share in shares])

    def modes(self, point: Point) -> list[Modes]:
        """A point's modes, shard by shard."""
        return point.modes

    def near(self, x: Floats, effects: Sequence[Floats]) -> Point:
        """A warm start at known modes: for each term, an array of levels by effects."""
        covariance, starts = self.problem.covariance, []
        values = covariance.values(x[self.problem.n_fixed :])
        latents = [b @ np.linalg.pinv(covariance.block(t, values), 1e-6).T for t, b in enumerate(effects)]
        for shard in self.shards:
            u = np.empty((1, shard.structure.n_latent))
            for k, (t, strip) in enumerate(shard.structure.latents):
                levels = shard.levels[self.problem.terms[t].grouping]
                u[0, strip] = latents[t][levels, k - covariance.latent_starts[t]]
            starts.append(KnownModes(u))
        return Point.rejected(x)._replace(modes=starts)

    def _rows(self, eta: Floats, columns: Floats, order: int) -> Floats:
        problem = self.problem
        rows = np.empty((len(problem.derivative_rows) if order > 1 else 1 + len(eta), eta.shape[1]))
        kernel_for(problem.density, order)(eta, columns, problem.settings, rows)
        return rows

    def _joint(
        self, shard: Shard, columns: Floats, fixed: Floats, values: Floats, order: int, u: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The kernel's output, each cluster's joint log density, the score in b and the gradient in u."""
        structure = shard.structure
        rows = self._rows(
            structure.add_effects(fixed.copy(), structure.to_effects(values, u)), columns, order
        )
        pull = structure.times_precision(u)
        heights = cluster_heights(
            rows[0], shard.row_clusters, u[0], pull[0], shard.latent_clusters, shard.n_clusters
        )
        score = structure.sum_by_level(self._ones, self._predictors, rows[1:])
        return rows, heights, score, structure.to_latents(values, score) - pull

    def _share(
        self,
        shard: Shard,
        columns: Floats,
        earlier: Modes | None,
        beta: Floats,
        values: Floats,
        move: Floats,
        lean: bool,
    ) -> _Share | None:
        problem, structure, count = self.problem, shard.structure, self.problem.n_predictors
        fixed = sweeps.fixed_predictors(count, shard.design, problem.owners, beta)
        if not problem.terms:
            rows = self._rows(fixed, columns, 2)
            return _Share(rows[0].sum(), *self._in_coefficients(shard, rows[1:], rows, lean))

        at = partial(self._joint, shard, columns, fixed, values)
        start = earlier.predict(values, move) if earlier else np.zeros((1, structure.n_latent))
        search = find_modes(shard, partial(at, 2), values, start)
        if search is None or self._is_near_pole(search.factor):
            return None
        if self.nodes == 1:
            average = quadrature.one_node(structure, search, count)
        else:
            average = quadrature.many_nodes(structure, search, values, partial(at, 1), self.nodes)

        # The slope through H: first with the modes held, then through the modes, by one adjoint solve.
        rows, factor, u = search.rows, search.factor, search.u + search.step
        spread, in_values = sweeps.sandwich_slopes(
            structure.products, values, search.curvature, average.inverse
        )
        slopes = sweeps.determinant_slopes(
            structure.couplings, structure.cells, structure.z, spread, rows, count
        )
        pull = structure.sum_by_level(self._ones, self._predictors, slopes)
        tilt = structure.to_latents(values, pull) + average.gradient
        value = average.value + tilt[0] @ search.step[0] + (structure.log_det_precision - factor.log_det) / 2
        adjoint = factor.solve(tilt)
        shift = structure.to_effects(values, adjoint)
        moved = structure.add_effects(np.zeros(fixed.shape), shift)
        sweeps.add_bends(slopes, problem.pair_rows, self._random, moved, rows)
        pull -= structure.times_curvature(search.curvature, shift)
        slopes += average.slopes

        gradient, information = self._in_coefficients(shard, slopes, rows, lean)
        gradient[len(beta) :] = (
            average.in_values
            - in_values
            + sweeps.strip_products(structure.strips, pull, u)
            + sweeps.strip_products(structure.strips, search.score, adjoint)
        )
        score = search.score - structure.times_curvature(
            search.curvature, structure.to_effects(values, search.step)
        )
        pairs = problem.pair_rows[problem.owners]
        cross = earlier.cross if earlier and lean else structure.sum_by_level(shard.design, pairs, rows)
        modes = Modes(structure, values, u, score, search.curvature, cross, factor)
        return _Share(value, gradient, information, None if lean else modes.marginalise(information), modes)

    def _is_near_pole(self, factor: Factor) -> bool:
        """Whether some level's mode is so flat that the rule overstates its integral without bound.

        The prior alone gives a pivot of 1, and log-concave rows only add to it. Others can take it to 0,
        where a mode is about to split or vanish. There the rule has false maxima, far above the truth.
        """
        return (
            not self.problem.has_known_covariance and factor.pivots().min(initial=1) * self.nodes < _FLATTEST
        )

    def _in_coefficients(
        self, shard: Shard, slopes: Floats, rows: Floats, lean: bool
    ) -> tuple[Floats, Floats]:
        """The gradient and the rows' information in the coefficients, with room left for theta."""
        problem, design = self.problem, shard.design
        size, count = len(problem.lower), problem.n_fixed
        gradient, information = np.empty(size), np.zeros((size, size))
        sweeps.fixed_gradient(design, problem.owners, slopes, gradient)
        if lean:
            return gradient, information
        if count < _WIDE:
            sweeps.fixed_information(design, problem.owners, problem.pair_rows, rows, information)
            return gradient, information
        edges = np.searchsorted(problem.owners, np.arange(problem.n_predictors + 1))
        spans = [slice(first, end) for first, end in pairwise(edges)]
        for a, first in enumerate(spans):
            for b, second in enumerate(spans[: a + 1]):
                weights = -rows[problem.pair_rows[a, b]]
                if a == b and weights.min() >= 0:  # a symmetric product takes half the work
                    rooted = design[first] * np.sqrt(weights)
                    information[first, first] = rooted @ rooted.T
                else:
                    information[first, second] = (design[first] * weights) @ design[second].T
                    information[second, first] = information[first, second].T
        return gradient, information
