"""The joint log density of one shard's rows and random effects, which every rule of integration reads."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.kernels.loading import kernel_for
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.modes import Modes, ModeSearch, cluster_heights, effect_covariances, find_modes
from tlsmixed.engine.shards import Shard
from tlsmixed.numerics.sparse_columns import SparseColumns

_WIDE = 24  # columns from which BLAS forms the information faster than our loop


class Share(NamedTuple):
    """One shard's part of a point, with the gradient in the entries of Lambda.

    With an `energy`, `information` is what `CovarianceFactor.complete` takes. Otherwise it is entrywise.
    `state` is the rule's warm start.
    """

    value: float
    gradient: Floats
    information: Floats
    energy: Floats | None = None
    state: Any = None


class Joint:
    """A shard with its row data. Arrays called `rows` are laid out like the kernel's output."""

    def __init__(self, shard: Shard, columns: Floats) -> None:
        self.shard, self.columns = shard, columns
        self.problem, self.structure = shard.problem, shard.structure
        self.random = np.array(self.problem.density.random, dtype=np.intp)
        self._predictors, self._ones = np.arange(self.problem.n_predictors)[None], np.ones_like(columns[:1])

    def predictors(self, beta: Floats) -> Floats:
        """The fixed part of each row's predictors."""
        problem, design = self.problem, self.shard.design
        if isinstance(design, SparseColumns):
            return design.combinations(problem.owners, problem.n_predictors, beta)
        return row_loops.fixed_predictors(problem.n_predictors, design, problem.owners, beta)

    def shifted(self, fixed: Floats, values: Floats, u: Floats) -> Floats:
        """The predictors with the effects ``Lambda u`` added."""
        return self.structure.add_effects(fixed.copy(), self.structure.to_effects(values, u))

    def rows(self, eta: Floats, order: int = 2, columns: Floats | None = None) -> Floats:
        """The kernel's output at these predictors."""
        problem, data = self.problem, self.columns if columns is None else columns
        rows = np.empty((len(problem.derivative_rows) if order > 1 else 1 + len(eta), eta.shape[1]))
        kernel_for(problem.density, order)(eta, data, problem.settings, rows)
        return rows

    def score(self, row_scores: Floats) -> Floats:
        """``Z' row_scores``: the gradient in b, from that in each row's predictors."""
        return self.structure.sum_by_level(self._ones, self._predictors, row_scores)

    def cross(self, rows: Floats) -> Floats:
        """The derivative of the score in each coefficient."""
        return self.structure.sum_by_level(
            self.shard.design, self.problem.pair_rows[self.problem.owners], rows
        )

    def at(self, fixed: Floats, values: Floats, order: int, u: Floats) -> tuple[Floats, ...]:
        """The kernel's output, each cluster's joint log density, the score in b and the gradient in u."""
        shard, structure = self.shard, self.structure
        rows, prior = self.rows(self.shifted(fixed, values, u), order), structure.times_precision(values, u)
        heights = cluster_heights(
            rows[0], shard.row_clusters, u[0], prior[0], shard.latent_clusters, shard.n_clusters
        )
        score = self.score(rows[1:])
        return rows, heights, score, structure.to_latents(values, score) - prior

    def find_modes(self, fixed: Floats, values: Floats, start: Floats) -> ModeSearch | None:
        return find_modes(self.shard, partial(self.at, fixed, values, 2), values, start)

    def gaussian(self, values: Floats, u: Floats, rows: Floats) -> Modes:
        """The Gaussian approximation at `u` that these derivatives of the rows give."""
        curvature = self.structure.curvature(rows)
        factor = self.structure.factor(values, curvature)
        return Modes(self.structure, values, u, self.score(rows[1:]), curvature, self.cross(rows), factor)

    def row_covariances(self, values: Floats, inverse: Floats) -> Floats:
        """The covariance of each row's random predictors, given that of u at the entries of H."""
        structure, count = self.structure, len(self.random)
        spread = effect_covariances(structure, values, inverse)
        covariances = np.zeros((count, count, self.columns.shape[1]))
        place = np.searchsorted(self.random, structure.effects[:, 0])
        for e, f, cells, start in structure.couplings[:, :4].tolist():
            half = structure.z[e] * structure.z[f] * spread[start:][structure.cells[cells]] / 2
            covariances[place[e], place[f]] += half
            covariances[place[f], place[e]] += half
        return covariances

    def in_coefficients(self, row_scores: Floats, rows: Floats, lean: bool) -> tuple[Floats, Floats]:
        """The gradient and the rows' information in the coefficients, with room left for Lambda."""
        problem, design = self.problem, self.shard.design
        size, count = problem.n_fixed + len(problem.covariance.entries), problem.n_fixed
        gradient, information = np.empty(size), np.zeros((size, size))
        if isinstance(design, SparseColumns):
            gradient[:count] = design.sums(problem.owners, row_scores)[:, 0]
            if not lean:
                information[:count, :count] = design.products(problem.owners, -rows[problem.pair_rows])
            return gradient, information
        row_loops.fixed_gradient(design, problem.owners, row_scores, gradient)
        if lean:
            return gradient, information
        if count < _WIDE:
            row_loops.fixed_information(design, problem.owners, problem.pair_rows, rows, information)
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
