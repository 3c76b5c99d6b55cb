"""The marginal likelihood by error-controlled quadrature, for effects that nest.

The nodes are points of u, where the prior does not depend on the parameters. So the gradient is the expected
score, and the information is the expected information less the variance of the score (Louis 1982).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.forest import Forest
from tlsmixed.engine.integration.axes import Axes
from tlsmixed.engine.integration.expectations import Expectations, Placed
from tlsmixed.engine.integration.integrand import CompressedDirections, Directions, Integrand
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.numerics.sparse_columns import SparseColumns, compressed

# Where an entry of Lambda takes less than this share of its levels' variance, the Hessian in its square is
# a difference of nearly equal numbers.
_FAINT = 1e-3
_TINY = 1e-10  # a variance that is faint, whatever the axes of integration mix it with


class Moments(NamedTuple):
    """One shard's latents given the data, and the nodes that gave them.

    `u` is their mean, and `with_scores` their covariance with the score in each coefficient and each entry of
    Lambda. `with_ancestors` has the covariances along the forest's paths, on the `axes` of integration.
    """

    structure: EffectLayout
    values: Floats
    u: Floats
    with_scores: Floats
    forest: Forest
    axes: Axes
    with_ancestors: Floats
    placed: Placed

    def predict(self, values: Floats, move: Floats) -> Floats:
        """The means for a new Lambda and a `move` in the coefficients, to the first order."""
        return self.u + np.clip(np.concatenate([move, values - self.values]) @ self.with_scores, -1, 1)

    @property
    def factor(self) -> "_Root":
        return _Root(self)

    def moves(self) -> Floats:
        """The derivative of the effects' means in each coefficient and each entry of Lambda."""
        structure, count = self.structure, len(self.values)
        moves = structure.to_effects(self.values, np.ascontiguousarray(self.with_scores))
        moves[-count:] += [structure.to_effects(unit, self.u)[0] for unit in np.eye(count)]
        return moves


class _Root:
    """A sparse square root of the covariance of u, with the methods of a factor of its inverse."""

    def __init__(self, moments: Moments) -> None:
        forest, covariances = moments.forest, moments.with_ancestors
        paths, root = np.zeros(covariances.shape, np.intp), np.zeros(covariances.shape)
        for depth in range(forest.height):
            own = np.flatnonzero(forest.depth == depth)
            paths[own] = paths[forest.parent[own]]
            paths[own, depth] = own
            for d in range(depth + 1):
                rest = covariances[own, d] - (root[own, :d] * root[paths[own, d], :d]).sum(axis=1)
                root[own, d] = rest / root[paths[own, d], d] if d < depth else np.sqrt(rest.clip(1e-30))
        self._moments, self._paths, self._entries = moments, paths, root

    @cached_property
    def _root(self) -> Any:
        from scipy.sparse import csr_array

        size, height = len(self._paths), self._moments.forest.height
        structure, turn = self._moments.structure, self._moments.axes.turn
        strips = [np.arange(size)[strip] for _, strip in structure.latents]
        pieces = [
            (
                turn[k, m] * self._entries[strips[m]].ravel(),
                strips[k].repeat(height),
                self._paths[strips[m]].ravel(),
            )
            for k, m in zip(*np.nonzero(turn), strict=True)
        ]
        entries, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
        return csr_array((entries, (rows, columns)), (size, size))

    def pivots(self) -> Floats:
        return self._entries[np.arange(len(self._entries)), self._moments.forest.depth] ** -2

    def inverse(self) -> Floats:
        rows, columns = self._moments.structure.h_positions
        return (self._root[rows] * self._root[columns]).sum(axis=1)

    def solve(self, sides: Floats) -> Floats:
        return np.ascontiguousarray(sides @ self._root @ self._root.T)


@dataclass(frozen=True)
class Quadrature:
    name = "quadrature"
    resolution = 1e-4
    is_exact_in_coefficients = True
    serves_small_groups = True

    def conditional(self, state: Moments) -> Moments:
        return state

    def share(
        self, joint: Joint, earlier: Any, beta: Floats, values: Floats, move: Floats, lean: bool
    ) -> Share | None:
        structure, nesting, count = joint.structure, joint.shard.nesting, len(beta)
        assert nesting
        forest, fixed = nesting.forest, joint.predictors(beta)
        guess = earlier.predict(values, move) if earlier else np.zeros((1, structure.n_latent))
        if isinstance(earlier, Moments) and earlier.axes.suit(structure, nesting, values):
            axes, placed = earlier.axes, earlier.placed
        else:
            if nesting.chains and not earlier and (search := joint.find_modes(fixed, values, guess)):
                guess = search.u
            axes, placed = Axes.choose(joint, nesting, fixed, values, guess), None

        z = structure.z[axes.effect]
        moved = structure.effects[axes.effect, 0]
        depths = nesting.depths[axes.latent]
        jacobian, loads = axes.jacobian(structure), np.zeros((forest.height, *fixed.shape))
        for j, value in enumerate(jacobian @ values):
            loads[:, moved[j]] += (depths[j] == np.arange(forest.height)[:, None]) * (value * z[j])
        directions, transform = _directions(joint, z, moved, depths)
        plain = len(directions.owners) - len(z)
        guess = axes.turned(structure, guess, back=True)[0]
        expected = Expectations(Integrand(joint, forest, fixed, loads), directions, guess, placed)
        if not np.isfinite(expected.value):
            return None

        def in_lambda(rows: Floats) -> Floats:
            own = rows[:plain] if transform is None else (compressed(rows[:plain].T) @ transform).T
            return np.concatenate([own, jacobian.T @ rows[plain:]])

        gradient, information = joint.in_coefficients(expected.rows[1:], expected.rows, False)
        lower = np.vstack([np.zeros((plain, len(directions.owners))), expected.mixed])
        information -= in_lambda(in_lambda(expected.variance + lower + np.tril(lower, -1).T).T)
        # The mean of u is Lambda' times the mean score. Put so, it keeps its digits as Lambda vanishes.
        u, score = axes.turned(structure, expected.mean[None].copy()), joint.score(expected.rows[1:])
        gradient[count:] = expected.scores[:, forest.roots].sum(axis=1) @ jacobian
        by_score = structure.to_latents(values, score)
        gradient[count:] -= row_loops.strip_products(structure.strips, score, u - by_score)
        with_scores = axes.turned(structure, in_lambda(expected.with_scores.T))
        state = Moments(
            structure, values, u, with_scores, forest, axes, expected.with_ancestors(), expected.placed
        )
        return Share(
            expected.value,
            gradient,
            _in_theta(joint, state, by_score, expected.rows, gradient, information),
            None,
            state,
        )


def _directions(
    joint: Joint, z: Floats, moved: Integers, depths: Integers
) -> tuple[Directions | CompressedDirections, Floats | None]:
    """The design's columns and then `z`. If the first are its stored ones, their transform comes too."""
    design, owners = joint.shard.design, joint.problem.owners
    if not isinstance(design, SparseColumns) or joint.shard.has_corners:
        return Directions(np.vstack([design, z]), np.r_[owners, moved], depths), None
    return CompressedDirections(
        design.stored, z, np.r_[owners[design.firsts], moved], depths
    ), design.transform


def _in_theta(
    joint: Joint, state: Moments, u: Floats, rows: Floats, gradient: Floats, information: Floats
) -> Floats:
    """The entrywise information, from that in Lambda. For a faint variance or a mapped entry, Fisher's.

    `u` is the latents' mean as the score gives it, since the nodes' own is then lost in their error.
    """
    structure, covariance, values = joint.structure, joint.problem.covariance, state.values
    squared = joint.problem.n_fixed + np.flatnonzero(covariance.squared)
    information[squared, squared] += gradient[squared] / values[covariance.squared]
    scale = np.concatenate([np.ones(joint.problem.n_fixed), covariance.slopes(values)])
    information *= scale * scale[:, None]

    variances = state.with_ancestors[np.arange(len(state.forest.depth)), state.forest.depth]
    changes = np.array([np.abs(1 - variances[strip]).mean() for _, strip in structure.latents])
    is_faint = (state.axes.turn**2 @ changes < _FAINT) | (np.bincount(covariance.latent, values**2) < _TINY)
    is_fishers = covariance.squared & is_faint[covariance.latent] | covariance.is_mapped
    if (faint := joint.problem.n_fixed + np.flatnonzero(is_fishers)).size:
        fisher = joint.in_coefficients(rows[1:], rows, False)[1]
        energy = joint.gaussian(values, u, rows).marginalise(fisher)
        covariance.complete(values, gradient.copy(), fisher, energy)
        information[faint], information[:, faint] = fisher[faint], fisher[:, faint]
    return information
