"""Compiled loops over a block of sites. The sites are innermost, so that they run in vector registers.

A block's *table* has, for each node and site, the log likelihood with the node's log width (`HEIGHT`), an
`ERROR`, and from `SLOPES` the score in s, then the Hessian in s by rows.
"""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.integration.loops import ERROR, HEIGHT, NEGLIGIBLE, SLOPES, UNSEEN, hides_step
from tlsmixed.numerics.jit import compiled

_OVERFLOWING = 1e100


@compiled
def tabulate(out: Floats, sources: Integers, owner: Integers, s: Floats, table: Floats) -> None:
    """Sum the kernel's output, as (derivatives, nodes, rows), over the rows that each site is the `owner` of.

    `sources` are the derivatives for the table's slopes, and `s` has the nodes of each row. A node where
    anything overflows gets no weight, and zeros in `out`.
    """
    size, nodes, rows = s.shape
    work, slack = np.empty(rows), np.empty(rows)
    for k in range(nodes):
        work[:] = 0
        for derivative in range(len(out)):
            for i in range(rows):
                work[i] += abs(out[derivative, k, i])
        for i in range(rows):
            if not work[i] < _OVERFLOWING:
                out[:, k, i], out[0, k, i] = 0.0, -np.inf
        for place in range(-1, len(sources)):
            source = out[0 if place < 0 else sources[place], k]
            target = table[HEIGHT if place < 0 else SLOPES + place, k]
            if len(target) == rows:
                for i in range(rows):
                    target[i] += source[i]
            else:
                for i in range(rows):
                    target[np.uintp(owner[i])] += source[i]
        if k:
            before, last, found = k - 1, sources[size - 1], 0
            for i in range(rows):
                work[i] = abs(out[0, k, i] - out[0, before, i])
                slopes = abs(out[last, k, i]) + abs(out[last, before, i])
                slack[i] = slopes * (s[size - 1, k, i] - s[size - 1, before, i])
            for d in range(size - 1):  # only nodes of one innermost integral are neighbours
                for i in range(rows):
                    slack[i] = slack[i] if s[d, k, i] == s[d, before, i] else np.inf
            for i in range(rows):
                found += hides_step(work[i], slack[i]) & (work[i] < np.inf)
            for i in range(rows if found else 0):
                if hides_step(work[i], slack[i]) and work[i] < np.inf:
                    table[ERROR, before : k + 1, owner[i]] = UNSEEN


@compiled
def standardise(s: Floats, centre: Floats, root: Floats) -> Floats:
    """The v of each node, for ``s = centre + root v``."""
    size, nodes, count = s.shape
    v = np.empty(s.shape)
    for d in range(size):
        inverse = 1 / root[d, d]
        for k in range(nodes):
            for m in range(count):
                v[d, k, m] = (s[d, k, m] - centre[d, m]) * inverse[m]
            for e in range(d):
                for m in range(count):
                    v[d, k, m] -= root[d, e, m] * v[e, k, m] * inverse[m]
    return v


@compiled
def log_weights(table: Floats, v: Floats) -> tuple[Floats, Floats]:
    """The log of each node's weight beside its site's greatest, and the log of that."""
    size, nodes, count = v.shape
    logs, top = np.empty((nodes, count)), np.full(count, -1e300)
    for k in range(nodes):
        for m in range(count):
            logs[k, m] = table[HEIGHT, k, m] - 0.5 * v[0, k, m] ** 2
        for d in range(1, size):
            for m in range(count):
                logs[k, m] -= 0.5 * v[d, k, m] ** 2
        for m in range(count):
            top[m] = logs[k, m] if logs[k, m] > top[m] else top[m]
    for k in range(nodes):
        for m in range(count):
            logs[k, m] = logs[k, m] - top[m] if logs[k, m] - top[m] > NEGLIGIBLE else NEGLIGIBLE - 1
    return logs, top


@compiled
def moments(
    table: Floats, v: Floats, root: Floats, weights: Floats, measures: bool
) -> tuple[Floats, Floats, Floats]:
    """The means of v and of the score, the covariances of v with both, and `sums`. `weights` get a sum of 1.

    For each axis of v, `sums` are those of `loops.weigh` for the new weights, except that the first is the
    old weights' total. Unless it `measures` the rule's error, the last four are left at zero.
    """
    size, nodes, count = v.shape
    means, covariances = np.zeros((2 * size, count)), np.zeros((size, 2 * size, count))
    sums, least = np.zeros((size, 6, count)), np.exp(NEGLIGIBLE)
    total, slope, bend, weighted = np.zeros(count), np.empty(count), np.empty(count), np.empty(count)
    for k in range(nodes):
        weight = weights[k]
        for m in range(count):
            weight[m] = weight[m] if weight[m] > least else 0.0
            total[m] += weight[m]
    inverse = 1 / total
    for k in range(nodes):
        weight = weights[k]
        for m in range(count):
            weight[m] *= inverse[m]
        for d in range(size):
            _add_product(means[d], weight, v[d, k])
            _add_product(means[size + d], weight, table[SLOPES + d, k])
    for k in range(nodes):
        weight = weights[k]
        for d in range(size):
            own, mean = v[d, k], means[d]
            for m in range(count):
                weighted[m] = weight[m] * (own[m] - mean[m])
            for a in range(2 * size):
                target, source = covariances[d, a], v[a, k] if a < size else table[SLOPES + a - size, k]
                mean = means[a]
                for m in range(count):
                    target[m] += weighted[m] * (source[m] - mean[m])
            if not measures:
                continue
            for m in range(count):
                slope[m], bend[m] = -own[m], -1.0
            for a in range(d, size):
                _add_product(slope, root[a, d], table[SLOPES + a, k])
                for b in range(d, size):
                    left, right, second = root[a, d], root[b, d], table[SLOPES + size * (1 + a) + b, k]
                    for m in range(count):
                        bend[m] += left[m] * right[m] * second[m]
            _add_product(sums[d, 2], weight, slope)
            _add_product(sums[d, 3], weight, bend)
            square = sums[d, 4]
            for m in range(count):
                square[m] += weight[m] * slope[m] * slope[m]
            _add_product(sums[d, 5], weight, table[ERROR, k])
    for d in range(size):
        for m in range(count):
            sums[d, 0, m], sums[d, 1, m] = total[m], 1.0
            sums[d, 3, m] += sums[d, 4, m]
    return means, covariances, sums


@compiled
def _add_product(target: Floats, first: Floats, second: Floats) -> None:
    for m in range(len(target)):
        target[m] += first[m] * second[m]
