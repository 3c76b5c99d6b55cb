"""Random effects that follow a `Recursion` between levels, as in a pedigree or a tree, in compiled code.

A level's effects are ``b = m + s v``, where m is the weighted sum of its parents' and s its own scale.
`effect_loops` gives v. Its W and r then stand for the rows of the level and of all its descendants, which
pull on b and not on v, so r is lowered by ``W m / s0``. Here s0 is the scale at which W and r were found.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.bayes.sampler.effect_loops import Group
from tlsmixed.numerics.jit import compiled
from tlsmixed.numerics.recursion import Recursion

#: The rows of `scales`, and but for the last of `weights`: the values, the gradient in them, their derivative
#: in the group's own parameter, and s0.
VALUES, GRADIENT, SLOPE, REFERENCE = range(4)


class Inheritance(NamedTuple):
    """The recursions of all groups, flattened and joined. Each chain has its own, and may change the values.

    `starts` has a row for each group and a last one: where it starts among the levels and among the weights,
    and the place in `y` of any parameter on which those depend, or -1.
    """

    starts: Integers
    order: Integers
    parents: Integers
    weights: Floats
    scales: Floats

    @classmethod
    def of(cls, recursions: Sequence[Recursion | None]) -> Self:
        sizes = [(len(each.order), each.parents.size) if each else (0, 0) for each in recursions]
        given: list[Any] = [each for each in recursions if each]
        order, parents, weights, variances = (
            np.concatenate([np.empty(0, np.intp), *(each[k].ravel() for each in given)]) for k in range(4)
        )
        starts = np.cumsum([(0, 0), *sizes], axis=0, dtype=np.intp)
        starts = np.ascontiguousarray(np.insert(starts, 2, -1, axis=1))
        return cls(
            starts,
            order.astype(np.intp),
            parents.astype(np.intp),
            np.tile(weights * 1.0, (3, 1)),
            np.tile(np.sqrt(variances), (4, 1)),
        )


@compiled
def _solve(inverses: Floats, level: int, side: Floats) -> None:
    """Multiply by one level's H^-1, in place."""
    for i in range(len(side) - 1, -1, -1):
        side[i] *= inverses[i, i, level]
        for k in range(i):
            side[i] += inverses[i, k, level] * side[k]
    for i in range(len(side)):
        side[i] *= inverses[i, i, level]
        for k in range(i + 1, len(side)):
            side[i] += inverses[k, i, level] * side[k]


@compiled
def inherit(b: Floats, links: Inheritance, g: int, group: Group) -> None:
    """Turn what `effects_of` gave into the effects, in place, and bring `potential` and `u` up to date."""
    root, curvature, potential, _, inverses, u = group
    (size, width), first, last = root.shape, links.starts[g], links.starts[g + 1]
    most, mean, pull = (last[1] - first[1]) // b.shape[1], np.empty(size), np.empty(width)
    for level in links.order[first[0] : last[0]]:
        mean[:], pull[:] = 0.0, 0.0
        for link in range(first[1] + level * most, first[1] + (level + 1) * most):
            if links.parents[link] >= 0:
                for i in range(size):
                    mean[i] += links.weights[VALUES, link] * b[i, links.parents[link]]
        for i in range(size):
            lost = 0.0
            for k in range(size):
                lost += curvature[i, k, level] * mean[k] / links.scales[REFERENCE, first[0] + level]
            potential[i, level] -= lost
            for a in range(width):
                pull[a] += root[i, a] * lost
        _solve(inverses, level, pull)
        for a in range(width):
            u[a, level] -= pull[a]
            for i in range(size):
                b[i, level] -= root[i, a] * pull[a]
        for i in range(size):
            b[i, level] = mean[i] + links.scales[VALUES, first[0] + level] * b[i, level]


@compiled
def add_own_gradient(links: Inheritance, g: int, in_y: Floats) -> None:
    """Carry the gradient in a group's links over to its parameter, if it has one."""
    first, last = links.starts[g], links.starts[g + 1]
    for k, values in enumerate((links.scales, links.weights)):
        for j in range(first[k], last[k] if first[2] >= 0 else 0):
            in_y[first[2]] += values[GRADIENT, j] * values[SLOPE, j]


@compiled
def pass_up(score: Floats, b: Floats, links: Inheritance, g: int, group: Group) -> None:
    """Turn the rows' gradient in b into the `score` of `gradients_of`, and fill in the links' gradients."""
    root, curvature, _, _, inverses, u = group
    (size, width), first, last = root.shape, links.starts[g], links.starts[g + 1]
    most, in_mean, pull = (last[1] - first[1]) // score.shape[1], np.empty(size), np.empty(width)
    for step in range(last[0] - 1, first[0] - 1, -1):
        level, in_scale = links.order[step], 0.0
        for a in range(width):
            in_u = 0.0
            for i in range(size):
                in_u += root[i, a] * score[i, level]
            pull[a] = links.scales[VALUES, first[0] + level] * in_u - u[a, level]
            in_scale += in_u * u[a, level]
        links.scales[GRADIENT, first[0] + level] = in_scale
        _solve(inverses, level, pull)
        for i in range(size):
            in_mean[i] = score[i, level]
            score[i, level] *= links.scales[VALUES, first[0] + level]
        for k in range(size):
            in_r = 0.0
            for a in range(width):
                in_r += root[k, a] * pull[a] / links.scales[REFERENCE, first[0] + level]
            for i in range(size):
                in_mean[i] -= curvature[k, i, level] * in_r
        for link in range(first[1] + level * most, first[1] + (level + 1) * most):
            parent, links.weights[GRADIENT, link] = links.parents[link], 0.0
            for i in range(size if parent >= 0 else 0):
                score[i, parent] += links.weights[VALUES, link] * in_mean[i]
                links.weights[GRADIENT, link] += in_mean[i] * b[i, parent]
