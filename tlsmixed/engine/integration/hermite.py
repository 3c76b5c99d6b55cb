"""Gauss-Hermite quadrature around the modes. Laplace's approximation is the rule with one node.

With h the joint log density and H minus its Hessian in u, Laplace's approximation is
``h(mode) - log det H / 2``. H depends on the parameters directly and through the mode, which is why kernels
give third derivatives. One more solve with H carries the second dependence back to every row.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.factorisation import Factorisation
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.modes import Modes, ModeSearch

_FLATTEST = 0.05


@dataclass(frozen=True)
class Hermite:
    """The rule with `nodes` points in each dimension. More than one needs a single grouping factor."""

    nodes: int
    resolution = 5e-5
    is_exact_in_coefficients = False
    serves_small_groups = False

    @property
    def name(self) -> str:
        return "Laplace" if self.nodes == 1 else f"{self.nodes} nodes"

    def conditional(self, state: Modes) -> Modes:
        return state

    def share(
        self, joint: Joint, earlier: Any, beta: Floats, values: Floats, move: Floats, lean: bool
    ) -> Share | None:
        structure, lean = joint.structure, lean and isinstance(earlier, Modes)
        start = earlier.predict(values, move) if earlier else np.zeros((1, structure.n_latent))
        if not (slopes := self.slopes(joint, beta, values, start)):
            return None
        value, search, average, row_scores, in_values, in_effects, u, adjoint = slopes
        gradient, information = joint.in_coefficients(row_scores, search.rows, lean)
        gradient[len(beta) :] = (
            average.in_values
            - in_values
            + row_loops.strip_products(structure.strips, in_effects, u)
            + row_loops.strip_products(structure.strips, search.score, adjoint)
        )
        if structure.varying:
            sides = np.vstack([search.u, 2 * adjoint]), np.vstack([search.u, u])
            gradient[len(beta) :] += structure.in_precision(values, average.inverse, *sides)
        modes = slopes.modes(joint, values, earlier.cross if lean else joint.cross(search.rows))
        return Share(value, gradient, information, None if lean else modes.marginalise(information), modes)

    def slopes(self, joint: Joint, beta: Floats, values: Floats, start: Floats) -> "Slopes | None":
        """The value, and what its gradient sums over the rows and the levels; None if there is no value."""
        problem, structure, count = joint.problem, joint.structure, joint.problem.n_predictors
        fixed = joint.predictors(beta)
        search = joint.find_modes(fixed, values, start)
        if search is None or (not problem.has_known_covariance and self._is_near_pole(search.factor)):
            return None
        if self.nodes == 1:
            average = _one_node(structure, search, count)
        else:
            at = functools.partial(joint.at, fixed, values, 1)
            average = _many_nodes(structure, search, values, at, self.nodes, count)

        # The slope through H: first with the modes held, then through the modes, by one adjoint solve.
        rows, factor, u = search.rows, search.factor, search.u + search.step
        spread, in_values = row_loops.sandwich_gradient(
            structure.products, values, search.curvature, average.inverse
        )
        row_scores = row_loops.determinant_gradient(
            structure.couplings, structure.cells, structure.z, spread, rows, count
        )
        in_effects = joint.score(row_scores)
        tilt = structure.to_latents(values, in_effects) + average.gradient
        value = (
            average.value
            + tilt[0] @ search.step[0]
            + (structure.log_det_precision(values) - factor.log_det) / 2
        )
        adjoint = factor.solve(tilt)
        shift = structure.to_effects(values, adjoint)
        moved = structure.add_effects(np.zeros(fixed.shape), shift)
        row_loops.add_hessian_products(row_scores, problem.pair_rows, joint.random, moved, rows)
        in_effects -= structure.times_curvature(search.curvature, shift)
        row_scores += average.row_scores

        return Slopes(value, search, average, row_scores, in_values, in_effects, u, adjoint)

    def _is_near_pole(self, factor: Factorisation) -> bool:
        """Whether some level's mode is so flat that the rule overstates its integral without bound.

        The prior alone gives a pivot of 1, and log-concave rows only add to it. Others can take it to 0,
        where a mode is about to split or vanish. There the rule has false maxima, far above the truth.
        """
        return factor.pivots().min(initial=1) * self.nodes < _FLATTEST


class _Average(NamedTuple):
    """A rule's result, and the averages over its nodes that the exact gradient needs.

    Attributes
    ----------
    value
        The log of the integral, less ``-log det H / 2``.
    row_scores, in_values, gradient
        The joint log density's gradients in each row's predictors, in the entries of Lambda and in u.
    inverse
        M such that the slope in H, through the determinant and the nodes' spread, is ``-M / 2``.
    by_level
        With several nodes, each level's part of `in_values`.
    """

    value: float
    row_scores: Floats
    in_values: Floats
    gradient: Floats
    inverse: Floats
    by_level: Floats | None = None


class Slopes(NamedTuple):
    """A shard's value, with its gradient in each row's predictors and the parts of that in Lambda.

    Attributes
    ----------
    in_values
        Half the gradient of ``log det H`` in the entries of Lambda, with the rows' curvature held.
    in_effects, adjoint
        What the modes carry back: the slope in each effect, and the latents that go with the rows' score.
    """

    value: float
    search: ModeSearch
    average: _Average
    row_scores: Floats
    in_values: Floats
    in_effects: Floats
    u: Floats
    adjoint: Floats

    def modes(self, joint: Joint, values: Floats, cross: Floats) -> Modes:
        structure, search = joint.structure, self.search
        last = structure.times_curvature(search.curvature, structure.to_effects(values, search.step))
        return Modes(structure, values, self.u, search.score - last, search.curvature, cross, search.factor)


def _one_node(structure: EffectLayout, search: ModeSearch, count: int) -> _Average:
    # The caller adds gradient . step for the search's last step, of which the height gains only half.
    value = search.heights.sum() - 0.5 * search.gradient[0] @ search.step[0]
    in_values = row_loops.strip_products(structure.strips, search.score, search.u)
    return _Average(value, search.rows[1 : 1 + count], in_values, search.gradient, search.factor.inverse())


@functools.cache
def _grid(nodes: int, dimensions: int) -> list[tuple[Floats, float]]:
    """Gauss-Hermite points, and the logs of their weights over the standard normal's kernel."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    logs = np.log(weights / weights.sum()) + points**2 / 2
    return [(points[list(at)], logs[list(at)].sum()) for at in product(range(nodes), repeat=dimensions)]


def _many_nodes(
    structure: EffectLayout,
    search: ModeSearch,
    values: Floats,
    at: Callable[[Floats], tuple[Floats, ...]],
    nodes: int,
    count: int,
) -> _Average:
    """Adaptive Gauss-Hermite quadrature on one factor, at ``u = mode + B x`` with ``B B' = H^-1``."""
    levels, codes = structure.levels[0], structure.cells[0]
    size = structure.n_latent // levels
    absent = len(structure.precision)  # the place of the zero between effects that share no row
    places = np.full((levels, size, size), absent)
    for (first, second), start in structure.h_strips.starts.items():
        a, b = first // levels, second // levels
        places[:, a, b] = places[:, b, a] = start + np.arange(levels)
    hessian = np.append(structure.hessian(values, search.curvature), 0.0)
    spread = np.linalg.inv(np.linalg.cholesky(hessian[places])).mT
    effect_of, latent_of = (structure.strips[:, :2] // levels).T

    total, row_scores, in_values, gradient, moments = (np.zeros(()) for _ in range(5))
    centre = search.rows[: 1 + count], search.heights, search.score, search.gradient
    for x, log_weight in _grid(nodes, size):
        u = search.u.reshape(size, levels) + (spread @ x).T
        rows, heights, score, in_latents = centre if np.abs(x).max() < 1e-12 else at(u.reshape(1, -1))
        weight = np.exp(heights - search.heights + log_weight)
        if not (weight.min() > 0 and np.isfinite(in_latents.sum())):  # far nodes may overflow, without weight
            weight = np.where(weight > 0, weight, 0.0)
            rows, score, in_latents = (
                np.nan_to_num(each, posinf=0, neginf=0) for each in (rows, score, in_latents)
            )
        in_latents = weight * in_latents.reshape(size, levels)
        total = total + weight
        row_scores = row_scores + weight[codes] * rows[1:]
        in_values = in_values + weight * score.reshape(-1, levels)[effect_of] * u[latent_of]
        gradient = gradient + in_latents
        moments = moments + x[:, None, None] * in_latents

    tilt = np.tril((moments / total).transpose(2, 0, 1) @ spread)
    inverse = np.empty(absent + 1)
    inverse[places] = spread @ (np.eye(size) + tilt + np.tril(tilt, -1).mT) @ spread.mT
    value = (search.heights + np.log(total)).sum()
    return _Average(
        value,
        row_scores / total[codes],
        (by_level := in_values / total).sum(axis=1),
        (gradient / total).reshape(1, -1),
        inverse[:absent],
        by_level,
    )
