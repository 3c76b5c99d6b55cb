"""Random effects from standard coordinates, level by level, in compiled code.

A level's effects are ``b = Lambda u``. Its rows act on b roughly as the normal likelihood
``exp(r' b - b' W b / 2)``, with the curvature W and the potential r. So u is nearly normal given the
parameters, with the precision ``H = I + Lambda' W Lambda``. With ``H = L L'``, the sampler moves e in
``u = H^-1 Lambda' r + L^-T e``. That is the non-centred form for a level with few data and the centred one
for a level with many, at every value of the SDs. It is only a change of variables, with its Jacobian: a poor
W or r costs speed, and never accuracy.

Lambda may have any shape. Levels run along the last axis of every array.
"""

import math

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.numerics.jit import compiled


@compiled
def _triangle_times(matrices: Floats, vectors: Floats, transpose: bool) -> Floats:
    """Each level's lower-triangular matrix, or its transpose, times its vector."""
    out = np.zeros(vectors.shape)
    for i in range(len(vectors)):
        for k in range(i + 1):
            into, of = (k, i) if transpose else (i, k)
            for j in range(vectors.shape[1]):
                out[into, j] += matrices[i, k, j] * vectors[of, j]
    return out


@compiled
def _times(matrix: Floats, vectors: Floats, transpose: bool) -> Floats:
    """One matrix, or its transpose, times each level's vector."""
    out = np.zeros((matrix.shape[1] if transpose else len(matrix), vectors.shape[1]))
    for i in range(len(out)):
        for k in range(len(vectors)):
            weight = matrix[k, i] if transpose else matrix[i, k]
            if weight != 0:
                for j in range(vectors.shape[1]):
                    out[i, j] += weight * vectors[k, j]
    return out


@compiled
def _weighted_root(curvature: Floats, root: Floats) -> Floats:
    """Lambda' W."""
    product = _times(root, curvature.reshape(len(root), -1), True)
    return product.reshape(root.shape[1], len(root), curvature.shape[2])


@compiled
def invert_cholesky(matrices: Floats, inverses: Floats) -> None:
    """L^-1 for each matrix ``L L'``, by eliminating its columns in turn. The matrices are overwritten."""
    size, _, count = matrices.shape
    for k in range(size):
        for i in range(size):
            for j in range(count):
                inverses[k, i, j] = 1.0 * (i == k)
    for k in range(size):
        for j in range(count):
            scale = 1 / math.sqrt(matrices[k, k, j])
            for m in range(k + 1):
                inverses[k, m, j] *= scale
            for i in range(k + 1, size):
                entry = matrices[i, k, j] * scale
                for m in range(k + 1):
                    inverses[i, m, j] -= entry * inverses[k, m, j]
                for m in range(k + 1, i + 1):
                    matrices[i, m, j] -= entry * matrices[m, k, j] * scale


@compiled
def effects_of(
    root: Floats, curvature: Floats, potential: Floats, e: Floats, inverses: Floats, u: Floats
) -> Floats:
    """b. It fills in `inverses`, which are L^-1, and `u`, for `gradients_of`."""
    (width, count), weighted, precision = e.shape, _weighted_root(curvature, root), np.empty(inverses.shape)
    for k in range(width):
        product = _times(root, weighted[k], True)
        for i in range(width):
            for j in range(count):
                precision[k, i, j] = product[i, j] + (i == k)
    invert_cholesky(precision, inverses)
    shifted = _triangle_times(inverses, _times(root, potential, True), False)
    for i in range(width):
        for j in range(count):
            shifted[i, j] += e[i, j]
    latents = _triangle_times(inverses, shifted, True)
    for i in range(width):
        for j in range(count):
            u[i, j] = latents[i, j]
    return _times(root, latents, False)


@compiled
def gradients_of(
    score: Floats,
    in_root: Floats,
    root: Floats,
    curvature: Floats,
    potential: Floats,
    e: Floats,
    inverses: Floats,
    u: Floats,
) -> tuple[float, Floats, Floats]:
    """The log density of u with its Jacobian, and the gradients in e and in r of its sum with the rows'.

    `score` is the rows' gradient in b. The gradient in Lambda is put in `in_root`. With v the gradient in e,
    that in H is ``-L^-T (Phi(e v') + I / 2) L^-1`` plus the mode's part, where Phi keeps a lower triangle and
    halves its diagonal.
    """
    (width, count), total = e.shape, 0.0
    in_u = _times(root, score, True)
    for i in range(width):
        for j in range(count):
            in_u[i, j] -= u[i, j]
            total += math.log(inverses[i, i, j]) - u[i, j] ** 2 / 2
    in_e = _triangle_times(inverses, in_u, False)
    adjoint, noise = _triangle_times(inverses, in_e, True), _triangle_times(inverses, e, True)
    weighted = _weighted_root(curvature, root)
    for b in range(width):
        middle = np.zeros(e.shape)
        for m in range(width):
            for n in range(b, width):
                late, early = max(m, n), min(m, n)
                for j in range(count):
                    middle[m, j] += (e[late, j] * in_e[early, j] + (m == n)) * inverses[n, b, j]
        in_h = _triangle_times(inverses, middle, True)  # column b of minus twice the gradient in H
        for a in range(width):
            for j in range(count):
                in_h[a, j] += adjoint[a, j] * (u[b, j] - noise[b, j]) + adjoint[b, j] * (
                    u[a, j] - noise[a, j]
                )
        for i in range(len(root)):
            entry = 0.0
            for j in range(count):
                entry += score[i, j] * u[b, j] + potential[i, j] * adjoint[b, j]
            for a in range(width):
                for j in range(count):
                    entry -= weighted[a, i, j] * in_h[a, j]
            in_root[i, b] = entry
    return total, in_e, _times(root, adjoint, False)
