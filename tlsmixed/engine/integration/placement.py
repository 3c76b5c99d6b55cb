"""Place the nodes of nested one-dimensional integrals, so that each meets its tolerance.

Newton steps find where an integrand's mass lies. An evenly spaced rule follows, since its error falls
exponentially for a smooth integrand: it is extended until its ends carry nothing, then its step is halved.
Where that would take many nodes, as for a narrow peak on a wide floor or a curve that falls like a step,
Gauss-Lobatto panels take over, and only those with an error are cut again.

All integrals of one depth advance together. Evaluating a node places the integrals below it in the same way,
and more roughly the less that node counts.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.forest import ranges
from tlsmixed.engine.integration import loops
from tlsmixed.engine.integration.integrand import Directions, Integrand
from tlsmixed.engine.integration.lattices import Lattices
from tlsmixed.engine.integration.nodes import NodeLevel, Nodes, joined, runs, starts_of, under
from tlsmixed.engine.joint_density import Joint

#: The pairs of rows and nodes that are evaluated at once, so that they stay in the processor's cache.
BLOCK = 12_000
_NEWTON_STEPS = {1: 60, 2: 20, 3: 8}
_MOST_EVEN_NODES = 100
#: The SD of a peak below which others are sought, and how far out those searches start.
NARROW, _ELSEWHERE = 0.2, 2.5
_PRIOR_REACH = 7.5  # SDs
#: By the forest's height, how often a panel is cut into three.
_MOST_CUTS = {1: 14, 2: 9, 3: 4}
_MOST_FEATURES = 60
_LEAST_IMPORTANCE = 1e-3  # of the tolerance
_ROUGHEST = 0.05  # the tolerance of an integral that hardly counts
#: By the forest's height, the work that is spent at most, over that of the usual number of nodes.
_MOST_WORK = {1: np.inf, 2: 200, 3: 30}
USUAL_NODES = 20.0
_PLACED_AT_ONCE = 1_000_000  # pairs


class TooRoughError(ArithmeticError):
    """The integrand has so many sharp features in several dimensions that no rule is affordable."""


def can_fold(joint: Joint) -> bool:
    """Whether a likelihood may have other peaks, beyond a deep valley."""
    return not isinstance(joint.problem.density.curve, Linear)


class _Job:
    """What all integrals of one placement share: a `guess` at each latent, and the pairs left to spend."""

    def __init__(self, integrand: Integrand, guess: Floats, pairs: float) -> None:
        self.integrand, self.guess, self.pairs = integrand, guess, pairs
        self.can_fold = can_fold(integrand.joint)
        self.no_directions = Directions.of_columns(integrand.fixed[:0], integrand.forest.roots[:0])


def _lobatto(count: int) -> tuple[Floats, Floats]:
    """The nodes and weights on the unit interval."""
    last = np.polynomial.Legendre.basis(count - 1)
    nodes = np.concatenate([[-1.0], last.deriv().roots(), [1.0]])
    return (nodes + 1) / 2, 1 / (count * (count - 1) * last(nodes) ** 2)


_PANEL_NODES, _PANEL_WEIGHTS = _lobatto(9)


class _Peaks(NamedTuple):
    """Points within about one SD of a mode, that SD (at most 1), and the log of Laplace's approximation."""

    centre: Floats
    spread: Floats
    log_mass: Floats


class _Batch(NamedTuple):
    """Runs of nodes that were evaluated together, each run part of its `owner`'s integral."""

    owner: Integers
    level: NodeLevel
    jets: Floats
    below: Nodes
    weights: Floats
    sums: Floats
    is_blurred: Flags  # whether some integral below a run could not be resolved

    def at(self, nodes: Integers | slice) -> tuple[Floats, Floats, Floats]:
        """The log of the integrand at some nodes, and its first two derivatives. NaN counts as no mass."""
        u, jets, row = self.level.u[nodes], self.jets, loops.SLOPES + 2 * self.level.above.shape[1]
        height = jets[loops.HEIGHT, nodes] - u * u / 2
        slope = jets[row, nodes] - u
        second = jets[row + 1, nodes] - 1
        usable = np.isfinite(height + slope + second)
        return np.where(usable, height, -np.inf), np.where(usable, slope, 0.0), np.where(usable, second, 0.0)


def place_in_runs(integrand: Integrand, roots: Integers, guess: Floats) -> Iterator[tuple[Integers, Nodes]]:
    """Runs of these roots, each with the nodes for its trees. `guess` is each latent's centre."""
    work = np.zeros(len(integrand.forest.parent))
    work[integrand.forest.roots] = integrand.forest.work(USUAL_NODES)
    for first, end in runs(work[roots], _PLACED_AT_ONCE):
        yield roots[first:end], _place(integrand, roots[first:end], guess, work[roots[first:end]].sum())


def _place(integrand: Integrand, roots: Integers, guess: Floats, usual: float) -> Nodes:
    """The nodes for these roots' trees, which would take `usual` pairs."""
    job = _Job(integrand, guess, _MOST_WORK[integrand.forest.height] * (usual + 1e5))
    every, sums = np.arange(len(roots)), np.zeros((integrand.n_slopes, len(roots)))
    nodes = _Integrals(job, roots, np.empty((len(roots), 0)), np.zeros_like).run(every, sums)
    return under(
        nodes, every, _LEAST_IMPORTANCE * float(integrand.tolerance(integrand.forest.height - 1, 0.0))
    )


def _no_sums(count: int) -> Floats:
    """The sums of `loops.weigh` for integrals that have no nodes yet."""
    sums = np.zeros((6, count))
    sums[0] = -1e300
    return sums


def _add(totals: Floats, owner: Integers, sums: Floats) -> Floats:
    """Add runs' sums to their owners' totals. Returns them on the totals' scale."""
    top = totals[0].copy()
    np.maximum.at(top, owner, sums[0])
    totals[1:] *= np.exp(totals[0] - top)
    totals[0], scaled = top, sums * np.exp(sums[0] - top[owner])
    for row in range(1, len(totals)):
        totals[row] += np.bincount(owner, scaled[row], len(top))
    return scaled


class _Integrals:
    """One integral over each of the `latent`s, with its ancestors at the values `above`.

    Given the log of each integral, `relevance` is the log of its parent node's weight, beside the greatest.
    """

    def __init__(
        self, job: _Job, latent: Integers, above: Floats, relevance: Callable[[Floats], Floats]
    ) -> None:
        self._job, self._integrand, self._latent, self._above = job, job.integrand, latent, above
        self._depth, self._count, self._relevance = above.shape[1], len(latent), relevance
        # While a centre is sought, the integrals below need few digits.
        self._counts_for, self._tops = np.full(self._count, -8.0), np.full(self._count, -1e300)
        self._logs = np.zeros(self._count)  # the latest estimate of each integral's logarithm
        self._is_unresolved = np.zeros(self._count, dtype=bool)
        #: Batches, each with the runs of it that stand and what is still to be added to their log widths.
        self._kept: list[tuple[_Batch, Integers, Floats]] = []

    def run(self, parent: Integers, into: Floats) -> Nodes:
        """Place the nodes, and add each integral to its parent's jet."""
        centre, spread, _ = self._peaks()
        is_rough = (centre != centre[0]).any(axis=0)
        self._even_rule(centre[0], spread[0], is_rough)
        if is_rough.any():
            self._panels(np.flatnonzero(is_rough), centre[:, is_rough], spread[:, is_rough])

        batches = [batch for batch, _, _ in self._kept]
        offsets = np.cumsum([0, *(len(batch.level.u) for batch in batches)])
        per_run = [
            (batch.owner[kept], offset + batch.level.starts[kept], batch.level.sizes[kept], widths)
            for (batch, kept, widths), offset in zip(self._kept, offsets, strict=False)
        ]
        owner, firsts, sizes, widths = map(np.concatenate, zip(*per_run, strict=True))
        nodes = ranges(firsts, sizes)
        u = np.concatenate([batch.level.u for batch in batches])[nodes]
        order = np.argsort(np.repeat(4 * owner, sizes) + np.arctan(u), kind="stable")
        nodes, u = nodes[order], u[order]
        log_width = np.concatenate([batch.level.log_width for batch in batches])[nodes]
        log_width += np.repeat(widths, sizes)[order]
        jets = np.concatenate([batch.jets for batch in batches], axis=1).take(nodes, axis=1)
        starts = starts_of(np.bincount(owner, sizes, self._count).astype(np.intp))
        level = NodeLevel(self._latent, parent, self._above, starts, u, log_width, u)
        weights = self._integrand.integrate(level, jets, into)
        into[loops.ERROR] = 0  # nothing further out can mend it
        importance = weights * (1 + (jets[loops.SLOPES + 2 * self._depth] - u) ** 2)
        below = joined([batch.below for batch in batches], np.diff(offsets).tolist())
        return [level._replace(importance=importance), *under(below, nodes)]

    def _evaluate(
        self, owner: Integers, sizes: Integers, u: Floats, log_width: Floats | None = None
    ) -> _Batch:
        integrand, forest = self._integrand, self._integrand.forest
        log_width = np.zeros(len(u)) if log_width is None else log_width
        level = NodeLevel(self._latent[owner], owner, self._above[owner], starts_of(sizes), u, log_width, u)
        pairs, job = forest.row_counts[level.latent] * sizes, self._job
        job.pairs -= pairs.sum()
        if job.pairs < 0:
            raise TooRoughError
        jets = np.hstack(
            [integrand.evaluate(level.part(*run), job.no_directions)[1] for run in runs(pairs, BLOCK)]
        )
        below: Nodes = []
        is_blurred = np.zeros(len(owner), dtype=bool)
        if self._depth + 1 < forest.height:
            children, parent = forest.children(np.repeat(level.latent, sizes))
            above = np.column_stack([np.repeat(level.above, sizes, axis=0), u])[parent]
            owners = np.repeat(owner, sizes)

            def relevance(logs: Floats) -> Floats:
                heights = jets[loops.HEIGHT] - u * u / 2 + np.bincount(parent, logs, len(u))
                np.fmax.at(self._tops, owners, heights)
                return np.fmax(heights - self._tops[owners] + self._counts_for[owners], -100)[parent]

            below = (inner := _Integrals(job, children, above, relevance)).run(parent, jets)
            is_blurred[np.repeat(np.arange(len(owner)), sizes)[parent[inner._is_unresolved]]] = True
        return _Batch(
            owner, level, jets, below, *loops.weigh(level.starts, u, log_width, jets, self._depth), is_blurred
        )

    def _slack(self, logs: Floats) -> Floats:
        """The factor on each tolerance, given the integrals' logarithms, less the prior's constant."""
        self._counts_for = self._relevance(logs - np.log(2 * np.pi) / 2)
        return np.minimum(
            np.exp(-0.8 * self._counts_for), _ROUGHEST / self._integrand.tolerance(self._depth, 0.0)
        )

    def _locate(self, owner: Integers, start: Floats) -> _Peaks:
        """Damped Newton steps from each start, until they are under one SD."""
        best, top, step = np.zeros(len(owner)), np.full(len(owner), -np.inf), start.copy()
        spread, active = np.ones(len(owner)), np.arange(len(owner))
        for _ in range(_NEWTON_STEPS[self._integrand.forest.height]):
            u = best[active] + step[active]
            height, slope, second = self._evaluate(owner[active], np.ones_like(active), u).at(slice(None))
            rose, curvature = height > top[active], np.maximum(-second, 1.0)
            risen, reach = active[rose], np.maximum(np.abs(u), 2.0)
            best[risen], top[risen], spread[risen] = u[rose], height[rose], curvature[rose] ** -0.5
            step[active] = np.where(rose, np.clip(slope / curvature, -reach, reach), 0.3 * step[active])
            active = active[np.abs(step[active]) > np.where(rose, 1.0, 0.1) * spread[active]]
            if not len(active):
                break
        return _Peaks(
            best + step, spread, top + (step / spread) ** 2 / 2 + np.log(spread * np.sqrt(2 * np.pi))
        )

    def _peaks(self) -> _Peaks:
        """Three peaks for each integral, the heaviest first. They are the same one, unless others count.

        A rule that starts at a narrow peak does not cross a deep valley, so from there others are sought.
        """
        every = np.arange(self._count)
        first = self._locate(every, self._job.guess[self._latent])
        peaks = _Peaks(*(np.tile(each, (3, 1)) for each in first))
        self._slack(first.log_mass)
        if self._job.can_fold and (narrow := every[first.spread < NARROW]).size:
            others = self._locate(np.tile(narrow, 2), np.repeat([-_ELSEWHERE, _ELSEWHERE], len(narrow)))
            for whole, found in zip(peaks, others, strict=True):
                whole[1:, narrow] = found.reshape(2, -1)
            order = np.argsort(-peaks.log_mass, axis=0, kind="stable")
            centre, spread, log_mass = peaks = _Peaks(*(np.take_along_axis(each, order, 0) for each in peaks))
            least = np.log(0.01 * self._integrand.tolerance(self._depth, 0.0) * self._slack(log_mass[0]))
            counts = (log_mass - log_mass[0] > least) & (
                np.abs(centre - centre[0]) > 3 * (spread + spread[0])
            )
            peaks = _Peaks(*(np.where(counts, each, each[0]) for each in peaks))
        self._logs = peaks.log_mass[0].copy()
        return peaks

    def _even_rule(self, centre: Floats, spread: Floats, is_rough: Flags) -> None:
        """Refine evenly spaced nodes until they suffice. Those that would need too many become rough."""
        integrand, depth, batches = self._integrand, self._depth, []
        tolerance = integrand.tolerance(depth, spread**-2) * self._slack(self._logs)
        lattices, totals = Lattices(centre, spread, tolerance), _no_sums(self._count)
        active, new = np.arange(self._count), lattices.first()
        while len(active):
            batches.append(batch := self._evaluate(new.owner, new.sizes, new.nodes()))
            _add(totals, new.owner, batch.sums)
            for side, ending in enumerate(new.ends):
                lattices.note_ends(
                    side, new.owner[ending], *batch.at(batch.level.starts[ending + side] - side)[:2]
                )

            sums, step = totals[:, active], lattices.step[active]
            self._logs[active] = sums[0] + np.log(sums[1] * step)
            slack = self._slack(self._logs)[active]
            added = lattices.lacking(
                active, self._logs[active] + np.log(slack * integrand.allowed(depth, sums))
            )
            halved = ~added.any(axis=0) & (integrand.errors(depth, sums, sums) > slack)
            is_rough[active] |= ~(
                lattices.spans(active) * (1 + halved) + added.sum(axis=0) < _MOST_EVEN_NODES
            )
            goes_on = (added.any(axis=0) | halved) & ~is_rough[active]
            active = active[goes_on]
            new = lattices.refined(active, added[:, goes_on], halved[goes_on])
        for batch in batches:
            kept = np.flatnonzero(~is_rough[batch.owner])
            self._kept.append((batch, kept, np.log(lattices.step[batch.owner[kept]])))

    def _panels(self, owner: Integers, centre: Floats, spread: Floats) -> None:
        """Cover the prior and the peaks with panels, and cut each in three until its error is small."""
        ends = centre.min(axis=0, initial=0) - _PRIOR_REACH, centre.max(axis=0, initial=0) + _PRIOR_REACH
        edges = np.sort(np.vstack([*ends, centre - 3 * spread, centre, centre + 3 * spread]).T)
        totals, size = _no_sums(self._count), len(_PANEL_NODES)
        most = _MOST_CUTS[self._integrand.forest.height]
        for cuts in range(most + 1):
            which, place = np.nonzero(np.diff(edges) > 0)
            owner, first, width = owner[which], edges[which, place], np.diff(edges)[which, place]
            u = first[:, None] + np.outer(width, _PANEL_NODES)
            log_width = np.log(np.outer(width, _PANEL_WEIGHTS))
            batch = self._evaluate(owner, np.full(len(owner), size), u.ravel(), log_width.ravel())
            # Over a panel, the integral of a derivative is the difference between its ends.
            sums = batch.sums.copy()
            for sign, nodes in (1, slice(0, None, size)), (-1, slice(size - 1, None, size)):
                value = sign * batch.weights[nodes] / (width * _PANEL_WEIGHTS[0])
                sums[2] += value
                sums[3] += value * batch.at(nodes)[1]
            whole = totals.copy()
            errors = self._integrand.errors(self._depth, _add(whole, owner, sums), whole[:, owner])
            self._logs[owner] = whole[0, owner] + np.log(whole[1, owner])
            # Beside a jump below, the derivatives here are wrong, and no cut would make them agree.
            failing = (errors > self._slack(self._logs)[owner]) & ~batch.is_blurred
            # A cut leaves an error only beside a sharp feature. Errors everywhere are rounding.
            is_noise = np.bincount(owner, failing)[owner] > _MOST_FEATURES
            again = failing & ~is_noise & (cuts < most)
            self._is_unresolved[owner[failing & ~again]] = True
            self._is_unresolved[owner[batch.is_blurred]] = True
            kept = np.flatnonzero(~again)
            self._kept.append((batch, kept, np.zeros(len(kept))))
            if not again.any():
                break
            _add(totals, owner[kept], sums[:, kept])
            owner, edges = owner[again], first[again, None] + np.outer(width[again], np.arange(4) / 3)
