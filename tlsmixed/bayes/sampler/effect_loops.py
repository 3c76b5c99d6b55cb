"""Random effects from standard coordinates, level by level, in compiled code.

A level's effects are ``b = Lambda u``. Its rows act on b roughly as a normal likelihood with the precision W
and the pull r, so u is nearly normal given the parameters, with the precision ``H = I + Lambda' W Lambda``.
With ``H = L L'``, the sampler moves e in ``u = H^-1 Lambda' r + L^-T e``. That is the non-centred form for a
level with few data and the centred one for a level with many, at every value of the SDs. It is only a change
of variables, with its Jacobian: a poor W or r costs speed, and never accuracy.

Vectors hold one strip of levels for each effect. `curvature` and `inverses` hold a matrix for each level.
"""

import math

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled


@compiled
def _root(places: Integers, y: Floats) -> tuple[Floats, Floats]:
    """Lambda, as `priors.scales.covariance_root` gives it, and the length of each row from each entry on."""
    size = len(places)
    root, rest = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        length = math.exp(y[places[i, i]])
        for k in range(i):
            rest[i, k] = length
            if places[i, k] >= 0:
                root[i, k] = length * math.tanh(y[places[i, k]])
                length /= math.cosh(y[places[i, k]])
        root[i, i] = length
    return root, rest


@compiled
def _add_root_slopes(places: Integers, y: Floats, in_root: Floats, in_y: Floats) -> None:
    root, rest = _root(places, y)
    for i in range(len(places)):
        later = in_root[i, i] * root[i, i]
        for k in range(i - 1, -1, -1):
            if places[i, k] >= 0:
                partial = math.tanh(y[places[i, k]])
                in_y[places[i, k]] += in_root[i, k] * rest[i, k] * (1 - partial**2) - partial * later
                later += in_root[i, k] * root[i, k]
        in_y[places[i, i]] += later


@compiled
def _times(matrices: Floats, vectors: Floats, transpose: bool) -> Floats:
    """Each level's lower-triangular matrix, or its transpose, times its vector."""
    out = np.zeros(vectors.shape)
    for i in range(len(vectors)):
        for k in range(i + 1):
            into, of = (k, i) if transpose else (i, k)
            for j in range(vectors.shape[1]):
                out[into, j] += matrices[i, k, j] * vectors[of, j]
    return out


@compiled
def mix(matrix: Floats, strips: Floats, transpose: bool) -> Floats:
    """One square matrix, or its transpose, times an array of strips."""
    out = np.zeros(strips.shape)
    for i in range(len(matrix)):
        for k in range(len(matrix)):
            weight = matrix[k, i] if transpose else matrix[i, k]
            if weight != 0:
                for j in range(strips.shape[1]):
                    out[i, j] += weight * strips[k, j]
    return out


@compiled
def _bent(curvature: Floats, root: Floats) -> Floats:
    """W Lambda, by columns: the result's [k, i] is that matrix's [i, k]."""
    size = len(root)
    return mix(root, curvature.reshape(size, -1), True).reshape(curvature.shape)


@compiled
def _invert_factors(curvature: Floats, root: Floats, inverses: Floats) -> None:
    """L^-1 for every level, by eliminating H's columns in turn."""
    size, count = len(root), curvature.shape[2]
    precision = _bent(curvature, root)
    for k in range(size):
        product = mix(root, precision[k], True)
        for i in range(size):
            for j in range(count):
                precision[k, i, j], inverses[k, i, j] = product[i, j] + (i == k), 1.0 * (i == k)
    for k in range(size):
        for j in range(count):
            scale = 1 / math.sqrt(precision[k, k, j])
            for m in range(k + 1):
                inverses[k, m, j] *= scale
            for i in range(k + 1, size):
                entry = precision[i, k, j] * scale
                for m in range(k + 1):
                    inverses[i, m, j] -= entry * inverses[k, m, j]
                for m in range(k + 1, i + 1):
                    precision[i, m, j] -= entry * precision[m, k, j] * scale


@compiled
def effects_of(
    places: Integers, y: Floats, curvature: Floats, pull: Floats, e: Floats, inverses: Floats, u: Floats
) -> Floats:
    """b. It fills in `inverses` and `u` for `slopes_of`."""
    root = _root(places, y)[0]
    _invert_factors(curvature, root, inverses)
    shifted = _times(inverses, mix(root, pull, True), False)
    for i in range(len(e)):
        for j in range(e.shape[1]):
            shifted[i, j] += e[i, j]
    latents = _times(inverses, shifted, True)
    for i in range(len(e)):
        for j in range(e.shape[1]):
            u[i, j] = latents[i, j]
    return mix(root, latents, False)


@compiled
def slopes_of(
    score: Floats,
    in_y: Floats,
    places: Integers,
    y: Floats,
    curvature: Floats,
    pull: Floats,
    e: Floats,
    inverses: Floats,
    u: Floats,
) -> tuple[float, Floats, Floats]:
    """The log density of u with its Jacobian, and the slopes in e and in r of its sum with the rows'.

    `score` is the rows' slope in b. The slopes in the SDs and correlations are added to `in_y`. With v the
    slope in e, that in H is ``-L^-T (Phi(e v') + I / 2) L^-1`` plus the mode's part, where Phi keeps a lower
    triangle and halves its diagonal.
    """
    root, (size, count), total = _root(places, y)[0], e.shape, 0.0
    in_u = mix(root, score, True)
    for i in range(size):
        for j in range(count):
            in_u[i, j] -= u[i, j]
            total += math.log(inverses[i, i, j]) - u[i, j] ** 2 / 2
    in_e = _times(inverses, in_u, False)
    adjoint, noise = _times(inverses, in_e, True), _times(inverses, e, True)
    bent, in_root, in_h = _bent(curvature, root), np.zeros((size, size)), np.empty(count)
    for a in range(size):
        for b in range(size):
            for j in range(count):
                in_h[j] = adjoint[a, j] * (u[b, j] - noise[b, j]) + adjoint[b, j] * (u[a, j] - noise[a, j])
                in_root[a, b] += score[a, j] * u[b, j] + pull[a, j] * adjoint[b, j]
            for m in range(a, size):
                for n in range(b, size):
                    late, early = max(m, n), min(m, n)
                    for j in range(count):
                        middle = e[late, j] * in_e[early, j] + (m == n)
                        in_h[j] += inverses[m, a, j] * middle * inverses[n, b, j]
            for i in range(b, size):
                for j in range(count):
                    in_root[i, b] -= bent[a, i, j] * in_h[j]
    _add_root_slopes(places, y, in_root, in_y)
    return total, in_e, mix(root, adjoint, False)
