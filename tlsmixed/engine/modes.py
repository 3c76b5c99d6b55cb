"""The conditional modes of the random effects, and the Gaussian approximation around them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.linalg import row_loops
from tlsmixed.engine.linalg.factorisation import Factorisation
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.shards import Shard
from tlsmixed.numerics.jit import compiled

# The search ends when every cluster's squared Newton step, in conditional SDs, is below this. The value
# and gradient are corrected for that last step, so their errors are of the same order.
_TOLERANCE = 1e-9
_MAX_STEPS = 120


_MANY_SLOPES = 100_000  # of the scores in the coefficients


class Modes(NamedTuple):
    """The random effects of one shard, at their modes.

    Attributes
    ----------
    values
        The entries of Lambda.
    score, curvature, cross
        The rows' gradient in b, minus their Hessian in b, and the score's derivative in each coefficient.
    """

    structure: EffectLayout
    values: Floats
    u: Floats
    score: Floats
    curvature: Floats
    cross: Floats
    factor: Factorisation

    def predict(self, values: Floats, move: Floats) -> Floats:
        """The modes for a new Lambda and a `move` in the coefficients, were the rows quadratic in b."""
        structure = self.structure
        b = structure.to_effects(self.values, self.u)
        moved = move.nonzero()[0] if self.cross.size > _MANY_SLOPES else ()  # a difference moves just one
        pull = move[moved] @ self.cross[moved] if len(moved) == 1 else move @ self.cross
        in_effects = self.score + structure.times_curvature(self.curvature, b) + pull
        same = values.tobytes() == self.values.tobytes()
        factor = self.factor if same else structure.factor(values, self.curvature)
        return factor.solve(structure.to_latents(values, in_effects)) if factor.definite else self.u.copy()

    def response(self) -> tuple[Floats, Floats, Floats]:
        """How the effects follow each coefficient and each entry of Lambda.

        Returns the change in the score that each causes, the change in b that follows, and for each effect
        the sum of squares of its score.
        """
        structure, covariance, count = self.structure, self.structure.covariance, len(self.cross)
        score, strips = self.score[0], structure.effect_strips
        spread = structure.times_known(self.values, score)
        latents = np.zeros((len(covariance.entries), structure.n_latent))
        for j, (effect, latent) in enumerate(covariance.entries):
            latents[j, structure.latents[latent][1]] = spread[strips[effect]]
        shifts = structure.to_effects(self.values, latents)  # dSigma times the score
        for j, (effect, latent) in enumerate(covariance.entries):
            shifts[j, strips[effect]] += self.u[0, structure.latents[latent][1]]
        for each in structure.varying:  # dK is -K dP K, and K times the score is u over Lambda
            correlation, moved = each.at(self.values), np.zeros((1, structure.n_latent))
            change = correlation.precision_slope.times(self.u[:, each.strip])[0]
            moved[0, each.strip] = -correlation.times(change)
            shifts[each.entry] = structure.to_effects(self.values, moved)[0]
        loads = np.concatenate([self.cross, -structure.times_curvature(self.curvature, shifts)])
        moves = structure.to_effects(self.values, self.factor.solve(structure.to_latents(self.values, loads)))
        moves[count:] += shifts
        return loads, moves, np.array([score[strip] @ spread[strip] for strip in strips])

    def moves(self) -> Floats:
        """The derivative of the effects' modes in each coefficient and each entry of Lambda."""
        return self.response()[1]

    def marginalise(self, information: Floats) -> Floats:
        """Take from the rows' `information` what the effects absorb, in place. Returns the scores' energy.

        This is the Schur complement for the coefficients. An entry of Lambda counts as one more column.
        """
        loads, moves, energy = self.response()
        count = len(self.cross)
        information -= loads @ moves.T
        information[count:, :count] = information[:count, count:].T
        return energy


def effect_covariances(structure: EffectLayout, values: Floats, inverse: Floats) -> Floats:
    """The covariance of b at the entries of A, doubled off the diagonal, from that of u at those of H."""
    return row_loops.sandwich_gradient(
        structure.products, values, np.zeros(len(structure.a_positions[0])), inverse
    )[0]


class KnownModes(NamedTuple):
    """A warm start that was not reached by a search."""

    u: Floats

    def predict(self, values: Floats, move: Floats) -> Floats:
        return self.u.copy()


class ModeSearch(NamedTuple):
    """Where the search for the modes ended: at `u`, with a last `step` of negligible length still to go."""

    u: Floats
    step: Floats
    rows: Floats
    heights: Floats
    score: Floats
    gradient: Floats
    curvature: Floats
    factor: Factorisation


@compiled
def cluster_heights(
    densities: Floats, row_clusters: Integers, u: Floats, precision_u: Floats, clusters: Integers, count: int
) -> Floats:
    """Each cluster's joint log density of its rows and its effects."""
    heights = np.zeros(count)
    current, total = row_clusters[0], 0.0
    for i in range(len(densities)):
        if row_clusters[i] != current:
            heights[current] += total
            current, total = row_clusters[i], 0.0
        total += densities[i]
    heights[current] += total
    for j in range(len(u)):
        heights[clusters[j]] -= 0.5 * u[j] * precision_u[j]
    return heights


@compiled
def _advance(
    u: Floats, step: Floats, gradient: Floats, heights: Floats, clusters: Integers, best: Floats, tops: Floats
) -> tuple[Floats, float]:
    """The next trial point, and the largest Newton decrement.

    A cluster that has risen to a new top takes its Newton step, cut to a plausible length. One that has
    fallen goes most of the way back to its `best` point. So no cluster waits for another.
    """
    decrements, lengths, reaches = np.zeros(len(tops)), np.zeros(len(tops)), np.full(len(tops), 2.0)
    for j in range(len(u)):
        cluster = clusters[j]
        decrements[cluster] += gradient[j] * step[j]
        lengths[cluster], reaches[cluster] = (
            max(lengths[cluster], abs(step[j])),
            max(reaches[cluster], abs(u[j])),
        )
    largest = 0.0
    for cluster in range(len(tops)):
        if heights[cluster] >= tops[cluster] - 1e-10 * (1 + abs(tops[cluster])) and decrements[cluster] >= 0:
            tops[cluster], largest = heights[cluster], max(largest, decrements[cluster])
            reaches[cluster] = min(1.0, reaches[cluster] / lengths[cluster])
        else:
            reaches[cluster], largest = -1.0, np.inf
    trial = np.empty((1, len(u)))
    for j in range(len(u)):
        if reaches[clusters[j]] < 0:
            trial[0, j] = best[j] + 0.3 * (u[j] - best[j])
        else:
            best[j], trial[0, j] = u[j], u[j] + reaches[clusters[j]] * step[j]
    return trial, largest


def find_modes(
    shard: Shard, at: Callable[[Floats], tuple[Floats, ...]], values: Floats, u: Floats
) -> ModeSearch | None:
    """Damped Newton steps from `u`; None if they reach no maximum.

    `at(u)` gives the kernel's output, the clusters' heights, the score in b and the gradient in u.
    """
    structure, clusters = shard.structure, shard.latent_clusters
    best, tops = np.zeros(structure.n_latent), np.full(shard.n_clusters, -1e300)
    for _ in range(_MAX_STEPS):
        rows, heights, score, gradient = at(u)
        curvature = structure.curvature(rows)
        factor = structure.factor(values, curvature)
        step = factor.solve(gradient.copy())
        trial, decrement = _advance(u[0], step[0], gradient[0], heights, clusters, best, tops)
        if decrement < _TOLERANCE and factor.definite:
            return ModeSearch(u, step, rows, heights, score, gradient, curvature, factor)
        if decrement == np.inf and np.abs(trial - u).max() < 1e-10:
            break
        u = trial
    return None
