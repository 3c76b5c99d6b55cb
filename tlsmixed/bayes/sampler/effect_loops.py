"""Random effects from standard coordinates, level by level, in compiled code.

A level's effects are ``b = Lambda u``. Its rows act on b roughly as the normal likelihood
``exp(r' b - b' W b / 2)``, with the curvature W and the potential r. So u is nearly normal given the
parameters, with the precision ``H = I + Lambda' W Lambda``. With ``H = L L'``, the sampler moves e in
``u = H^-1 Lambda' r + L^-T e``. That is the non-centred form for a level with few data and the centred one
for a level with many, at every value of the SDs. It is only a change of variables, with its Jacobian: a poor
W or r costs speed, and never accuracy.

Lambda may have any shape. Levels run along the last axis of every array. Nothing is allocated: `spare`
holds matrices to work in, with a row for each effect or latent variable, whichever are more.
"""

import math

from tlsmixed.arrays import Floats
from tlsmixed.numerics.jit import compiled

#: The levels that share a Lambda: that root, and their W, r, e, L^-1 and u.
Group = tuple[Floats, Floats, Floats, Floats, Floats, Floats]
#: `spare` has this many more matrices than each has rows.
SPARE = 5


@compiled
def _triangle_times(matrices: Floats, vectors: Floats, transpose: bool, out: Floats) -> None:
    """Each level's lower-triangular matrix, or its transpose, times its vector."""
    size, _, count = matrices.shape
    for i in range(size):
        for j in range(count):
            out[i, j] = 0.0
        for k in range(i if transpose else 0, size if transpose else i + 1):
            row, column = (k, i) if transpose else (i, k)
            for j in range(count):
                out[i, j] += matrices[row, column, j] * vectors[k, j]


@compiled
def times(matrix: Floats, vectors: Floats, transpose: bool, out: Floats) -> None:
    """One matrix, or its transpose, times each level's vector."""
    rows, columns = matrix.shape[::-1] if transpose else matrix.shape
    for i in range(rows):
        for j in range(vectors.shape[1]):
            out[i, j] = 0.0
        for k in range(columns):
            weight = matrix[k, i] if transpose else matrix[i, k]
            if weight != 0:
                for j in range(vectors.shape[1]):
                    out[i, j] += weight * vectors[k, j]


@compiled
def invert_cholesky(matrices: Floats, inverses: Floats) -> None:
    """L^-1 for each matrix ``L L'``, by eliminating its columns in turn. The matrices are overwritten."""
    size, _, count = inverses.shape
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
def effects_of(b: Floats, spare: Floats, group: Group) -> None:
    """Fill in b and, for `gradients_of`, `u` and the `inverses`, which are L^-1."""
    root, curvature, potential, e, inverses, u = group
    (width, count), first, second = e.shape, spare[-1], spare[-2]
    for k in range(width):  # column k of H, from that of W Lambda
        for i in range(len(root)):
            for j in range(count):
                first[i, j] = 0.0
            for m in range(len(root)):
                for j in range(count):
                    first[i, j] += curvature[i, m, j] * root[m, k]
        times(root, first, True, spare[k])
        for j in range(count):
            spare[k, k, j] += 1
    invert_cholesky(spare, inverses)
    times(root, potential, True, first)
    _triangle_times(inverses, first, False, second)
    for i in range(width):
        for j in range(count):
            second[i, j] += e[i, j]
    _triangle_times(inverses, second, True, u)
    times(root, u, False, b)


@compiled
def gradients_of(score: Floats, in_root: Floats, in_e: Floats, spare: Floats, group: Group) -> float:
    """The log density of u with its Jacobian. The gradients are those of its sum with the rows'.

    `score` is the rows' gradient in b, and is replaced by the gradient in r. Those in Lambda and e are put in
    `in_root` and `in_e`. With v the gradient in e, that in H is ``-L^-T (Phi(e v') + I / 2) L^-1`` plus the
    mode's part, where Phi keeps a lower triangle and halves its diagonal.
    """
    root, curvature, potential, e, inverses, u = group
    (width, count), total = e.shape, 0.0
    in_u, adjoint, noise, middle, in_h = spare[-1], spare[-2], spare[-3], spare[-4], spare[-5]
    times(root, score, True, in_u)
    for i in range(width):
        for j in range(count):
            in_u[i, j] -= u[i, j]
            total += math.log(inverses[i, i, j]) - u[i, j] * u[i, j] / 2
    _triangle_times(inverses, in_u, False, in_e)
    _triangle_times(inverses, in_e, True, adjoint)
    _triangle_times(inverses, e, True, noise)
    for i in range(len(root)):  # the rows of W Lambda
        times(root, curvature[i], True, spare[i])
    for b in range(width):
        for m in range(width):
            for j in range(count):
                middle[m, j] = 0.0
            for n in range(b, width):
                late, early = max(m, n), min(m, n)
                for j in range(count):
                    middle[m, j] += (e[late, j] * in_e[early, j] + (m == n)) * inverses[n, b, j]
        _triangle_times(inverses, middle, True, in_h)  # column b of minus twice the gradient in H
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
                    entry -= spare[i, a, j] * in_h[a, j]
            in_root[i, b] = entry
    times(root, adjoint, False, score)
    return total
