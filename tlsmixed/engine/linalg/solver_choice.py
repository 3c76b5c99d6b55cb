"""Choose between the exact factorisation and the iterative solver, by their predicted work.

The iterative solver's work depends on how many probes it needs. A trial finds that on a matrix that stands
for the data, with variances on the large side, where the estimate is noisiest. As in the method called
Hutch++, a quarter of the probes span the directions that matter most, and the others are random signs outside
those. Work is counted as in the cube of a dense block's size.
"""

from collections.abc import Sequence

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.covariance_factor import TermArrays
from tlsmixed.engine.linalg import fill
from tlsmixed.engine.linalg.cholesky import MAX_DENSE, Pattern
from tlsmixed.engine.linalg.iterative import IterativePattern, remainder
from tlsmixed.numerics import lanes

#: What `solver` may be.
CHEAPEST, EXACT = "auto", "exact"
#: Up to this many effects outside the largest factor, the factorisation is always exact.
ALWAYS_EXACT = 1_500
#: The noise that a factor may add to the log likelihood, in SDs of the score of its log variance.
_NOISE = 0.005
#: With this many probes the noise is below 0.04 of those SDs for any matrix.
_MOST_PROBES = 1024
#: The work of one pass of a bundle over an entry, and the passes of an evaluation for each step of a trial.
_PASS, _PASSES = 40.0, 6
#: A factor joins the border if it has at most so many latents for each probe that did not suffice.
_LATENTS_A_PROBE = 10
_MOST_IN_BORDER = 2**25  # numbers in its dense strip
#: The exact factorisation is kept unless it is this many times as much work.
_WORTH = 3.0


def may_iterate(terms: Sequence[TermArrays], levels: Sequence[int]) -> bool:
    """Whether these are large factors with independent levels, all of whose effects may share a row."""
    sizes = [0] * len(levels)
    for term in terms:
        if term.known or term.traits:
            return False
        sizes[term.grouping] += term.width * levels[term.grouping]
    return sum(sizes) - max(sizes, default=0) > ALWAYS_EXACT


def cheapest_pattern(
    rows: Integers, columns: Integers, factors: Sequence[Integers], trial: Floats
) -> Pattern | IterativePattern:
    """The solver for independent levels of `factors`, which are as for an `IterativePattern`.

    `trial` holds the entries of the trial's matrix.
    """
    size = sum(each.size for each in factors)
    tail = size - factors[0].size

    def exact_within(tail: float) -> Pattern | None:
        traced = fill.Fill.of(size, rows, columns, len(rows) + int(min(tail, MAX_DENSE) ** 2 / 2))
        return Pattern(size, rows, columns, traced=traced) if traced.is_small else None

    if exact := exact_within(ALWAYS_EXACT):
        return exact
    iterative = _with_enough_probes(rows, columns, factors, trial, np.inf if tail > MAX_DENSE else tail**3)
    if not iterative:
        return Pattern(size, rows, columns)
    as_dear = np.cbrt(_WORTH * iterative.work)
    return (as_dear > ALWAYS_EXACT and exact_within(as_dear)) or iterative


def _with_enough_probes(
    rows: Integers, columns: Integers, factors: Sequence[Integers], entries: Floats, exact_work: float
) -> IterativePattern | None:
    """Double the probes, or move the smallest factor to the border if that costs less, until they suffice."""
    inner, count = len(factors), lanes.WIDTH
    pattern = IterativePattern(rows, columns, factors, inner)
    while True:
        steps = _draw_probes(pattern, entries, count)
        border = sum(each.size for each in factors[inner:])
        pattern.work = _PASS * _PASSES * steps * (1 + (count + border) / lanes.WIDTH) * len(rows)
        is_dear = _WORTH * pattern.work > exact_work
        if not is_dear and (_is_precise(pattern, entries, factors[:inner]) or count == _MOST_PROBES):
            return pattern
        room = min(_LATENTS_A_PROBE * count, _MOST_IN_BORDER / len(pattern.order) - border)
        if inner > 2 and factors[inner - 1].size <= room:
            inner, count = inner - 1, lanes.WIDTH
            pattern = IterativePattern(rows, columns, factors, inner)
        elif is_dear:
            return None
        else:
            count *= 2


def _draw_probes(pattern: IterativePattern, entries: Floats, count: int) -> int:
    """Give the pattern `count` probes. Returns the steps that Lanczos's method took."""
    size, leading = pattern.incomplete.size - pattern.incomplete.head, count // 4
    # Unlike a Generator's methods, the raw stream is the same in every version of numpy.
    signs = 1 - 2.0 * (np.random.PCG64(count).random_raw((2 * count - leading, size)) >> 63)
    solver, sketch = pattern.factor(entries), []
    for bundle in lanes.bundled(signs[:count]):
        space = solver.space(bundle, 1e-4)
        sketch.append(space.applied(remainder(space.roots)).T)
    images, others = np.concatenate(sketch), signs[count:]
    directions = np.linalg.eigh(images @ images.T)[1][:, -leading:].T @ images
    directions = np.linalg.qr(directions.T)[0].T
    others -= others @ directions.T @ directions
    pattern.probes = lanes.bundled(np.concatenate([directions, others / np.sqrt(len(others))]))
    return space.roots.shape[1]


def _is_precise(pattern: IterativePattern, entries: Floats, factors: Sequence[Integers]) -> bool:
    """Whether the random probes agree well enough on what each factor adds to the log likelihood."""

    def spread(parts: Floats) -> float:
        return float(np.sqrt(len(parts)) * parts.std(ddof=1))

    def parts(matrix: Floats) -> Floats:
        solver = pattern.factor(matrix)
        spaces = (solver.space(bundle, 1e-4) for bundle in pattern.probes)
        sums = np.concatenate([(each.loads**2 * remainder(each.roots)).sum(axis=1) for each in spaces])
        return sums[len(sums) // 4 :] / 2

    (rows, columns), whole, begin = pattern.positions, parts(entries), 0
    pattern.noise = spread(whole)
    for factor in factors:
        added, end = whole, begin + factor.size
        if begin and len(factors) > 2:
            is_own = ((begin <= rows) & (rows < end)) | ((begin <= columns) & (columns < end))
            added = whole - parts(np.where(is_own, rows == columns, entries))
        if not spread(added) <= _NOISE * np.sqrt(len(factor) / 2):
            return False
        begin = end
    return True
