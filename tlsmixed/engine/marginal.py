"""The marginal log likelihood of any curve and family, with its exact gradient, by any rule."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

import numba
import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.conditional import Effects
from tlsmixed.engine.integration.propagation import FixedPoint, factors_of_rows
from tlsmixed.engine.integration.rules import LAPLACE, refusal, relative_cost, rule_of
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.linalg.sparse_layout import EffectLayout
from tlsmixed.engine.modes import KnownModes
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.other_modes import heavier_modes
from tlsmixed.engine.problem import Data, Point, Problem
from tlsmixed.engine.shards import Shard, split

T = TypeVar("T")


def on_threads(function: Callable[..., T], arguments: Iterable[tuple]) -> list[T]:
    """Threads follow NUMBA_NUM_THREADS, which joblib lowers in its workers so that pools do not nest."""

    def call(each: tuple) -> T:
        with np.errstate(all="ignore"):
            return function(*each)

    jobs = list(arguments)
    threads = min(len(jobs), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads == 1:
        return [call(each) for each in jobs]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(call, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that an interrupt does not wait for the rest


class Marginal(MarginalLikelihood):
    """The likelihood with the random effects integrated out by the rule that `nagq` names.

    `shards` and `joints` may be those of another one with the same problem, or the same problem and data.
    """

    def __init__(
        self,
        problem: Problem,
        data: Data,
        nagq: Nagq = LAPLACE,
        shards: Sequence[Shard] = (),
        joints: Sequence[Joint] = (),
    ) -> None:
        self.problem, self._data, self._nagq = problem, data, nagq if problem.terms else LAPLACE
        self.shards = shards or on_threads(Shard, split(problem, data.columns))
        self.joints = joints or [Joint(shard, shard.take(data.columns)) for shard in self.shards]
        self.levels = [shard.levels for shard in self.shards]
        if reason := refusal(problem, self.shards, self._nagq):
            raise ValueError(reason)
        self.rule = rule = rule_of(self._nagq)
        self.rule_name = rule.name if problem.terms else ""
        self.takes_effects_as_normal = self._nagq == LAPLACE
        self.resolution, self.serves_small_groups = rule.resolution, rule.serves_small_groups
        self._ceilings = problem.ceilings if rule.serves_small_groups else None
        self.exact = ~problem.is_theta & (rule.is_exact_in_coefficients or not problem.terms)

    def with_data(self, data: Data) -> Self:
        return type(self)(self.problem, data, self._nagq, self.shards)

    def with_rule(self, nagq: Nagq) -> Self:
        is_same = nagq == self._nagq
        return self if is_same else type(self)(self.problem, self._data, nagq, self.shards, self.joints)

    @property
    def row_cost(self) -> float:
        return relative_cost(self.problem, self.shards, self._nagq)

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        problem, count = self.problem, self.problem.n_fixed
        beta, values = x[:count], problem.covariance.values(x[count:]) if problem.terms else x[count:]
        earlier = near.modes if near and near.modes else [None] * len(self.shards)
        before = near.x[:count] if near else np.zeros(count)
        if ceilings := self._ceilings:
            beta, before = ceilings.bent(beta), ceilings.bent(before)
        move = beta - before
        jobs = [(*job, beta, values, move, lean) for job in zip(self.joints, earlier, strict=True)]
        shares = [share for share in on_threads(self.rule.share if problem.terms else _plain, jobs) if share]
        if len(shares) < len(jobs):
            return Point.rejected(x)
        value, gradient, information, energy, _ = shares[0]
        for share in shares[1:]:
            value, gradient = value + share.value, gradient + share.gradient
            information = information + share.information
            energy = None if energy is None or share.energy is None else energy + share.energy
        if not np.isfinite(value + gradient.sum() + information.sum()):
            return Point.rejected(x)
        if energy is not None:
            problem.covariance.complete(values, gradient, information, energy)
        elif problem.terms:
            gradient[count:] *= problem.covariance.slopes(values)
        gradient, information = problem.covariance.in_theta(x[count:], gradient, information)
        if ceilings:
            ceilings.carry_back(x, gradient, information)
        return Point(x, value + self._data.constant, gradient, information, [share.state for share in shares])

    def modes(self, point: Point) -> list[Any]:
        effects = [self.rule.conditional(state) for state in point.modes]
        if not self._ceilings:
            return effects
        slopes = self._ceilings.slopes(np.append(point.x[: self.problem.n_fixed], effects[0].values))
        return [_Bent(each.structure, each.values, each.u, each.factor, each, slopes) for each in effects]

    def heavier_modes(self, point: Point) -> Point | None:
        rests_on_modes = self.problem.terms and not self.serves_small_groups
        return heavier_modes(self.joints, self.modes(point), point) if rests_on_modes else None

    def flattest_mode(self, point: Point) -> float:
        if not (self.problem.terms and self.takes_effects_as_normal) or self.problem.has_known_covariance:
            return 1.0
        return min(modes.factor.pivots().min(initial=1) for modes in self.modes(point))

    def states(self, point: Point) -> list[tuple[Joint, Floats, Any]]:
        beta = point.x[: self.problem.n_fixed]
        beta = self._ceilings.bent(beta) if self._ceilings else beta
        return [(joint, beta, state) for joint, state in zip(self.joints, point.modes, strict=True)]

    def near_whole(self, whole: MarginalLikelihood, point: Point, rows: Integers) -> Point | None:
        """A warm start for one shard with these `rows` of a `whole`, from that one's sites, if it has any."""
        states = [state for _, _, state in whole.states(point)]
        if not (states and isinstance(states[0], FixedPoint)):
            return None
        return Point.rejected(point.x)._replace(
            modes=[factors_of_rows(whole.shards, states, rows, self.shards[0])]
        )

    def near(self, x: Floats, effects: Sequence[Floats]) -> Point:
        """A warm start at known modes: for each term, an array of levels by effects."""
        covariance, starts = self.problem.covariance, []
        values = covariance.values(x[self.problem.n_fixed :])
        latents = [b @ np.linalg.pinv(covariance.block(t, values), 1e-6).T for t, b in enumerate(effects)]
        for shard in self.shards:
            u = np.empty((1, shard.structure.n_latent))
            for k, (t, strip) in enumerate(shard.structure.latents):
                levels = shard.levels[self.problem.terms[t].grouping]
                u[0, strip] = latents[t][levels, k - covariance.latent_starts[t]]
            starts.append(KnownModes(u))
        return Point.rejected(x)._replace(modes=starts)


class _Bent(NamedTuple):
    """The effects of a likelihood with ceilings, which follow a coordinate as far as it is not bent."""

    structure: EffectLayout
    values: Floats
    u: Floats
    factor: Any
    effects: Effects
    slopes: Floats

    def moves(self) -> Floats:
        return self.effects.moves() * self.slopes[:, None]


def _plain(joint: Joint, earlier: None, beta: Floats, values: Floats, move: Floats, lean: bool) -> Share:
    """The share of a shard without random effects."""
    rows = joint.rows(joint.predictors(beta))
    return Share(rows[0].sum(), *joint.in_coefficients(rows[1:], rows, False))
