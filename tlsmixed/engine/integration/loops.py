"""Compiled loops over the nodes of one level. Nodes are innermost, so that they run in vector registers.

A *pair* is one row at one node. Pairs are laid out integral by integral, and row by row within one.

A *jet* holds, for one node, the log likelihood of all rows below it with the deeper latents integrated out,
and its derivatives. Its rows are `HEIGHT`, `ERROR`, then from `SLOPES` the first and the second derivative in
the latent of each depth in turn, then the score in each direction of the parameters.
"""

import math

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled, compiled_sums

HEIGHT, ERROR, SLOPES = 0, 1, 2
POWERS = 2
#: The error, in tolerances, of a node beside which a row's likelihood steps unseen.
UNSEEN = 1e8
NEGLIGIBLE = -70.0  # in log weight. The derivatives at such a node may have overflowed.


@compiled
def hides_step(change: float, rise: float) -> bool:
    """Whether a log likelihood changes between two nodes by more than their slopes, which would `rise` so.

    Between two nodes on two plateaus, no derivative shows the step. Its size does.
    """
    return change > 1 + 2 * rise


@compiled
def expand(
    order: Integers,
    row_starts: Integers,
    latent: Integers,
    above: Floats,
    starts: Integers,
    u: Floats,
    fixed: Floats,
    loads: Floats,
    columns: Floats,
) -> tuple[Floats, Floats]:
    """The predictors and the row data of every pair."""
    depth, total = above.shape[1], 0
    for m in range(len(latent)):
        total += (row_starts[latent[m] + 1] - row_starts[latent[m]]) * (starts[m + 1] - starts[m])
    eta, data, at = np.empty((len(fixed), total)), np.empty((len(columns), total)), np.uintp(0)
    for m in range(len(latent)):
        first, size = np.uintp(starts[m]), np.uintp(starts[m + 1] - starts[m])
        for place in range(row_starts[latent[m]], row_starts[latent[m] + 1]):
            i = np.uintp(order[place])
            for k in range(len(fixed)):
                base, load = fixed[k, i], loads[depth, k, i]
                for d in range(depth):
                    base += loads[d, k, i] * above[m, d]
                for j in range(size):
                    eta[k, at + j] = base + load * u[first + j]
            for c in range(len(columns)):
                value = columns[c, i]
                for j in range(size):
                    data[c, at + j] = value
            at += size
    return eta, data


@compiled
def gather(
    order: Integers,
    row_starts: Integers,
    latent: Integers,
    above: Floats,
    starts: Integers,
    u: Floats,
    loads: Floats,
    random: Integers,
    pair_rows: Integers,
    directions: Floats,
    owners: Integers,
    depths: Integers,
    out: Floats,
) -> Floats:
    """The jets of the rows that belong to each node's own latent, from the kernel's output for the pairs.

    A direction moves its owner by its value in the row. The last ones, which have `depths`, are entries of
    Lambda, and move it by that times a latent.
    """
    depth, scores, plain = above.shape[1], SLOPES + 2 * len(loads), len(owners) - len(depths)
    jets, at, one = np.zeros((scores + len(owners), len(u))), np.uintp(0), np.uintp(1)
    for m in range(len(latent)):
        first, size = np.uintp(starts[m]), np.uintp(starts[m + 1] - starts[m])
        for place in range(row_starts[latent[m]], row_starts[latent[m] + 1]):
            i = np.uintp(order[place])
            for j in range(size):
                jets[HEIGHT, first + j] += out[0, at + j]
            for d in range(depth + 1):
                for k in random:
                    load, slope, row = loads[d, k, i], np.uintp(1 + k), np.uintp(SLOPES + 2 * d)
                    for j in range(size):
                        jets[row, first + j] += load * out[slope, at + j]
                    for other in random:
                        both, bend = load * loads[d, other, i], np.uintp(pair_rows[k, other])
                        for j in range(size):
                            jets[row + one, first + j] += both * out[bend, at + j]
            for j in range(size - one):
                change = abs(out[0, at + j + one] - out[0, at + j])
                if change > 1:
                    slopes = 0.0
                    for k in random:
                        slopes += abs(loads[depth, k, i]) * (
                            abs(out[1 + k, at + j]) + abs(out[1 + k, at + j + one])
                        )
                    if hides_step(change, slopes * (u[first + j + one] - u[first + j])):
                        jets[ERROR, first + j] = jets[ERROR, first + j + one] = UNSEEN
            for q in range(len(owners)):
                value, slope, row = directions[q, i], np.uintp(1 + owners[q]), np.uintp(scores + q)
                d = depths[q - plain, i] if q >= plain else -1
                if d == depth:
                    for j in range(size):
                        jets[row, first + j] += value * u[first + j] * out[slope, at + j]
                elif value != 0:
                    value *= above[m, d] if d >= 0 else 1.0
                    for j in range(size):
                        jets[row, first + j] += value * out[slope, at + j]
            at += size
    return jets


@compiled
def weigh(starts: Integers, u: Floats, log_width: Floats, jets: Floats, depth: int) -> tuple[Floats, Floats]:
    """Each node's weight, relative to its integral's greatest, and six numbers for each integral.

    With h the log of the integrand, they are the log of the greatest weight, and the weighted sums of 1, h',
    ``h'' + h'^2``, ``h'^2`` and the nodes' own errors. The second and third are integrals of derivatives, so
    an exact rule would give zero.
    """
    weights, sums, row = np.empty(len(u)), np.empty((6, len(starts) - 1)), SLOPES + 2 * depth
    for m in range(len(starts) - 1):
        top, total, first, second, square, error = -1e300, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(np.uintp(starts[m]), np.uintp(starts[m + 1])):
            weights[j] = jets[HEIGHT, j] + log_width[j] - 0.5 * u[j] * u[j]
            if not abs(weights[j] + jets[row, j] + jets[row + 1, j]) < np.inf:
                weights[j] = -np.inf
            top = max(top, weights[j])
        for j in range(np.uintp(starts[m]), np.uintp(starts[m + 1])):
            if weights[j] - top < NEGLIGIBLE:
                weights[j] = 0.0
                continue
            weight, slope = math.exp(weights[j] - top), jets[row, j] - u[j]
            weights[j], total, error = weight, total + weight, error + weight * jets[ERROR, j]
            first, square = first + weight * slope, square + weight * slope * slope
            second += weight * (jets[row + 1, j] - 1 + slope * slope)
        sums[0, m], sums[1, m], sums[2, m] = top, total, first
        sums[3, m], sums[4, m], sums[5, m] = second, square, error
    return weights, sums


@compiled_sums
def collapse(
    starts: Integers,
    parent: Integers,
    weights: Floats,
    sums: Floats,
    errors: Floats,
    jets: Floats,
    depth: int,
    scores: int,
    into: Floats,
) -> None:
    """Integrate, and add each integral's jet to its parent's. `weights` are scaled and the scores centred."""
    for m in range(len(parent)):
        first, end, target = np.uintp(starts[m]), np.uintp(starts[m + 1]), parent[m]
        into[HEIGHT, target] += sums[0, m] + np.log(sums[1, m]) - 0.5 * math.log(2 * math.pi)
        into[ERROR, target] = max(into[ERROR, target], errors[m])
        scale = 1 / sums[1, m] if sums[1, m] > 0 else 0.0
        for j in range(first, end):
            weights[j] *= scale
            if weights[j] == 0:
                for row in range(SLOPES, len(jets)):
                    jets[row, j] = 0.0
        for row in range(np.uintp(SLOPES), np.uintp(len(jets))):
            if SLOPES + 2 * depth <= row < scores:
                continue
            mean, variance = 0.0, 0.0
            for j in range(first, end):
                mean += weights[j] * jets[row, j]
            for j in range(first, end):
                jets[row, j] -= mean
                variance += weights[j] * jets[row, j] ** 2
            into[row, target] += mean
            if row < scores and row % 2 == SLOPES % 2:
                into[np.intp(row) + 1, target] += variance


@compiled_sums
def add_moments(
    latent: Integers,
    above: Floats,
    starts: Integers,
    u: Floats,
    weights: Floats,
    scores: Floats,
    places: Integers,
    sums: Floats,
) -> None:
    """Add to each latent's row of `sums` its weighted sums: of its first two powers, of its products with
    each ancestor, and in their `places` of those with each of the `scores`."""
    depth = above.shape[1]
    for m in range(len(latent)):
        first, end, own = np.uintp(starts[m]), np.uintp(starts[m + 1]), latent[m]
        mean, square = 0.0, 0.0
        for j in range(first, end):
            mean, square = mean + weights[j] * u[j], square + weights[j] * u[j] * u[j]
        sums[own, 0] += mean
        sums[own, 1] += square
        for d in range(depth):
            sums[own, POWERS + d] += mean * above[m, d]
        for q in range(len(scores)):
            total = 0.0
            for j in range(first, end):
                total += weights[j] * u[j] * scores[q, j]
            sums[own, places[q]] += total


@compiled_sums
def add_averages(
    order: Integers,
    row_starts: Integers,
    latent: Integers,
    above: Floats,
    starts: Integers,
    u: Floats,
    weights: Floats,
    pair_rows: Integers,
    directions: Floats,
    owners: Integers,
    depths: Integers,
    out: Floats,
    rows: Floats,
    mixed: Floats,
) -> None:
    """Add the weighted sums of the kernel's output to `rows`, and to `mixed` those of the second derivatives
    in an entry of Lambda and any direction up to it."""
    depth, plain, count = above.shape[1], len(owners) - len(depths), len(pair_rows)
    at, powers = np.uintp(0), np.empty((3, len(rows)))
    for m in range(len(latent)):
        first, size = np.uintp(starts[m]), np.uintp(starts[m + 1] - starts[m])
        for place in range(row_starts[latent[m]], row_starts[latent[m] + 1]):
            i = np.uintp(order[place])
            for row in range(np.uintp(1), np.uintp(1 + count + count * (count + 1) // 2)):
                alone, once, twice = 0.0, 0.0, 0.0
                for j in range(size):
                    term = weights[first + j] * out[row, at + j] if weights[first + j] > 0 else 0.0
                    alone, once = alone + term, once + term * u[first + j]
                    twice += term * u[first + j] * u[first + j]
                rows[row, i] += alone
                powers[0, row], powers[1, row], powers[2, row] = alone, once, twice
            for e in range(len(depths)):
                own = depths[e, i]
                value = directions[plain + e, i] * (above[m, own] if 0 <= own < depth else 1.0)
                for q in range(plain + e + 1 if own >= 0 else 0):
                    d = depths[q - plain, i] if q >= plain else -1
                    other = directions[q, i] * (above[m, d] if 0 <= d < depth else 1.0)
                    power = int(own == depth) + int(d == depth)
                    mixed[e, q] += value * other * powers[power, pair_rows[owners[plain + e], owners[q]]]
            at += size
