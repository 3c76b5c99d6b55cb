"""Compiled loops over rows and levels. The long axis is innermost, so that the loops vectorise.

They read the tables that `sparse_layout` builds:

- ``effects[e]``: the predictor, the row of `cells` that holds the levels, and the start in b.
- ``couplings[c]``: two effects, their row of `cells`, their start in A, and the kernel's output rows for
  their second and (first of their) third derivatives.
- ``products[t]``: two entries of Lambda, the starts in A and H, the length, and how many times the product
  counts in a trace and in H itself.
"""

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.numerics.jit import compiled, compiled_sums


@compiled
def fixed_predictors(count: int, x: Floats, owners: Integers, beta: Floats) -> Floats:
    """X beta for each of `count` predictors. Column j of X, the row ``x[j]``, belongs to ``owners[j]``."""
    eta = np.zeros((count, x.shape[1]))
    for j in range(len(owners)):
        target, column, coefficient = eta[owners[j]], x[j], beta[j]
        for i in range(len(column)):
            target[i] += coefficient * column[i]
    return eta


@compiled_sums
def fixed_gradient(x: Floats, owners: Integers, scores: Floats, out: Floats) -> None:
    """out = X' scores, where `scores` holds each row's derivative in each predictor."""
    for j in range(len(owners)):
        column, score, total = x[j], scores[owners[j]], 0.0
        for i in range(len(column)):
            total += column[i] * score[i]
        out[j] = total


@compiled_sums
def fixed_information(x: Floats, owners: Integers, pair_rows: Integers, rows: Floats, out: Floats) -> None:
    """out = X' W X, where W is minus the second derivative in the predictors."""
    for j in range(len(owners)):
        for k in range(j + 1):
            first, second, hessian, total = x[j], x[k], rows[pair_rows[owners[j], owners[k]]], 0.0
            for i in range(len(hessian)):
                total += first[i] * second[i] * hessian[i]
            out[j, k] = out[k, j] = -total


@compiled_sums
def _sum_of_products(first: Floats, second: Floats, third: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i] * third[i]
    return total


@compiled
def _single_cells(cells: Integers) -> Flags:
    """Which rows of `cells` hold only one."""
    are_single = np.empty(len(cells), np.bool_)
    for row in range(len(cells)):
        i = 0
        while i < cells.shape[1] and cells[row, i] == 0:
            i += 1
        are_single[row] = i == cells.shape[1] > 0
    return are_single


@compiled
def _scatter(
    out: Floats, codes: Integers, is_single: bool, first: Floats, second: Floats, third: Floats, sign: float
) -> None:
    if is_single:  # as a smooth's level is
        out[0] += sign * _sum_of_products(first, second, third)
        return
    # Neighbouring rows usually share a level. Four distant rows at a time give independent additions.
    quarter = len(codes) // 4
    for start in range(quarter):
        for part in range(4):
            i = np.uintp(start + part * quarter)
            out[np.uintp(codes[i])] += sign * first[i] * second[i] * third[i]
    for j in range(4 * quarter, len(codes)):
        out[codes[j]] += sign * first[j] * second[j] * third[j]


@compiled
def add_effects(eta: Floats, effects: Integers, cells: Integers, z: Floats, b: Floats) -> None:
    """eta += Z b."""
    for e in range(len(effects)):
        target, codes, levels, column = eta[effects[e, 0]], cells[effects[e, 1]], b[effects[e, 2] :], z[e]
        for i in range(len(codes)):
            target[i] += column[i] * levels[np.uintp(codes[i])]


@compiled
def sum_by_level(
    out: Floats, effects: Integers, cells: Integers, z: Floats, x: Floats, which: Integers, rows: Floats
) -> None:
    """out[j] += Z' (x[j] * rows[which[j, predictor]])."""
    are_single = _single_cells(cells)
    for j in range(len(x)):
        for e in range(len(effects)):
            weight = rows[which[j, effects[e, 0]]]
            _scatter(
                out[j, effects[e, 2] :],
                cells[effects[e, 1]],
                are_single[effects[e, 1]],
                z[e],
                x[j],
                weight,
                1.0,
            )


@compiled
def sum_curvature(out: Floats, couplings: Integers, cells: Integers, z: Floats, rows: Floats) -> None:
    """A += Z' W Z, where W is minus the second derivative in the predictors."""
    are_single = _single_cells(cells)
    for c in range(len(couplings)):
        first, second, row = z[couplings[c, 0]], z[couplings[c, 1]], couplings[c, 2]
        _scatter(
            out[couplings[c, 3] :], cells[row], are_single[row], first, second, rows[couplings[c, 4]], -1.0
        )


@compiled
def determinant_gradient(
    couplings: Integers, cells: Integers, z: Floats, covariance: Floats, rows: Floats, count: int
) -> Floats:
    """The gradient of ``-log det H / 2`` in each row's predictors, given the effects' `covariance`."""
    gradient, weight = np.zeros((count, rows.shape[1])), np.empty(rows.shape[1])
    for c in range(len(couplings)):
        first, second, codes = z[couplings[c, 0]], z[couplings[c, 1]], cells[couplings[c, 2]]
        values = covariance[couplings[c, 3] :]
        for i in range(len(codes)):
            weight[i] = 0.5 * first[i] * second[i] * values[np.uintp(codes[i])]
        for k in range(count):
            target, third = gradient[k], rows[couplings[c, 5] + k]
            for i in range(len(codes)):
                target[i] += weight[i] * third[i]
    return gradient


@compiled
def add_hessian_products(
    gradient: Floats, pair_rows: Integers, random: Integers, shift: Floats, rows: Floats
) -> None:
    """Add the change in each row's gradient when its random predictors move by `shift`."""
    for k in range(len(gradient)):
        for a in random:
            target, hessian, move = gradient[k], rows[pair_rows[k, a]], shift[a]
            for i in range(len(move)):
                target[i] += hessian[i] * move[i]


@compiled
def multiply_strips(strips: Integers, values: Floats, vectors: Floats, size: int, transpose: bool) -> Floats:
    """Lambda, or its transpose, times each vector. A strip is (start in b, start in u, length)."""
    out = np.zeros((len(vectors), size))
    for v in range(len(vectors)):
        for j in range(len(values)):
            into, of = (strips[j, 1], strips[j, 0]) if transpose else (strips[j, 0], strips[j, 1])
            target, source, value = out[v, into:], vectors[v, of:], values[j]
            for level in range(strips[j, 2]):
                target[level] += value * source[level]
    return out


@compiled_sums
def strip_products(strips: Integers, scores: Floats, latents: Floats) -> Floats:
    """The gradient of ``sum(scores * (Lambda latents))`` in each entry of Lambda."""
    out = np.zeros(len(strips))
    for v in range(len(scores)):
        for j in range(len(strips)):
            score, latent, total = scores[v, strips[j, 0] :], latents[v, strips[j, 1] :], 0.0
            for level in range(strips[j, 2]):
                total += score[level] * latent[level]
            out[j] += total
    return out


@compiled
def multiply_symmetric(rows: Integers, columns: Integers, values: Floats, vectors: Floats) -> Floats:
    """A symmetric matrix, given by one triangle, times each vector."""
    out = np.zeros(vectors.shape)
    for v in range(len(vectors)):
        target, source = out[v], vectors[v]
        for k in range(len(values)):
            row, column = np.uintp(rows[k]), np.uintp(columns[k])
            target[row] += values[k] * source[column]
            if row != column:
                target[column] += values[k] * source[row]
    return out


@compiled
def add_sandwich(out: Floats, products: Integers, values: Floats, curvature: Floats) -> None:
    """H += Lambda' A Lambda."""
    for t in range(len(products)):
        weight = products[t, 6] * values[products[t, 0]] * values[products[t, 1]]
        source, target = curvature[products[t, 2] :], out[products[t, 3] :]
        for cell in range(products[t, 4]):
            target[cell] += weight * source[cell]


@compiled_sums
def sandwich_gradient(
    products: Integers, values: Floats, curvature: Floats, inverse: Floats
) -> tuple[Floats, Floats]:
    """The gradient of ``trace(inverse H)``: in the stored entries of A, and in those of Lambda, halved."""
    in_curvature, in_values = np.zeros(len(curvature)), np.zeros(len(values))
    for t in range(len(products)):
        first, second, times = products[t, 0], products[t, 1], products[t, 5]
        entries, target, source = (
            curvature[products[t, 2] :],
            in_curvature[products[t, 2] :],
            inverse[products[t, 3] :],
        )
        weight, total = times * values[first] * values[second], 0.0
        for cell in range(products[t, 4]):
            target[cell] += weight * source[cell]
            total += entries[cell] * source[cell]
        in_values[first] += 0.5 * times * values[second] * total
        in_values[second] += 0.5 * times * values[first] * total
    return in_curvature, in_values
