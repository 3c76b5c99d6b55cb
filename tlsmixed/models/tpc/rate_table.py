"""One group's fitted rate on a fine grid of temperatures, with what the band of its integral needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import StandardErrors, standard_errors
from tlsmixed.intervals.limit_curves import endpoint_curves
from tlsmixed.intervals.own_levels import OwnLevels
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.named_levels import ParameterAt
from tlsmixed.targets.target import GroupLevel, with_effects


def rate_parameters(likelihood: Likelihood) -> list[str]:
    """The curve's parameters, and those of the family that move its mean, as a share of extra zeros does."""
    names = [each.name for each in likelihood.family.parameters]
    slopes = complex_step.gradient(
        lambda v: likelihood.family.expectation(0.4 + 0 * v.sum(axis=-1), dict(zip(names, v.T, strict=True))),
        np.linspace(0.2, 0.3, len(names)),
    )
    return [each.name for each in likelihood.curve.parameters] + [
        n for n, s in zip(names, slopes, strict=True) if s
    ]


class RateTable:
    """Its `columns` have a row for each of `temps`, and their integrals along a trace give `limits`.

    For a posterior they are the rates of its draws. For a fit they are the rate, its derivatives in the
    parameters, the curves at the ends of its limits' profiles, and last whatever its band holds where the
    rate itself is zero. The limits leave out the share `alpha`.
    """

    def __init__(
        self,
        fit: Fit,
        draws: PosteriorInference | None,
        at: Mapping[str, Any],
        levels: Sequence[GroupLevel],
        temps: Floats,
        alpha: float,
    ) -> None:
        self._fit, self._temps, self._is_drawn, self._alpha = fit, temps, draws is not None, alpha
        parameters = {
            name: ParameterAt(fit.likelihood, name, [at]) for name in rate_parameters(fit.likelihood)
        }
        self._names = list(parameters)
        self.estimable = all(each.rows.estimable.all() for each in parameters.values())
        self.estimable &= all(level.code >= 0 for level in levels)
        self._own = OwnLevels(fit, [levels]) if levels and self.estimable else None

        def values(x: Numeric) -> Numeric:
            return np.concatenate([each.working(x) + 0 * x[..., :1] for each in parameters.values()], axis=-1)

        if not self.estimable:
            self.columns = np.zeros((len(temps), 1))
        elif draws is not None:
            self.columns = self._rates(values(with_effects(draws.x, draws.effects, levels))).T
        else:
            x = self._own.points[0] if self._own else fit.x
            self._jacobian, centre = complex_step.jacobian(values, x), values(x)
            others = [self._rates(values(np.r_[each, x[len(each) :]])) for each in self._other_curves()]
            self.columns = np.column_stack([self._rates(centre), self._slopes(centre), *others, 0 * temps])

    def _other_curves(self) -> Floats:
        """Their coordinates. The delta method misses them, above all if a limit rests on a cusp."""
        found = [np.empty((0, len(self._fit.x)))]
        for name, _, _ in self._fit.likelihood.curve.limits:
            gradients = self._jacobian[[self._names.index(name)]]
            found += [each for _, each in endpoint_curves(self._fit, name, gradients, self._alpha)]
        return np.unique(np.concatenate(found), axis=0)

    @property
    def rates(self) -> Floats:
        """The estimate at each temperature."""
        return np.median(self.columns, axis=1) if self._is_drawn else self.columns[:, 0]

    @property
    def beyond_limits(self) -> Any:
        """The rows at which the delta method sees no doubt about a fit's rate, because it is zero."""
        has_limits = self._fit.likelihood.curve.limits and self.estimable and not self._is_drawn
        return np.flatnonzero(self.rates <= 2 * functions.TINY) if has_limits else np.empty(0, int)

    @np.errstate(all="ignore")
    def _rates(self, values: Numeric) -> Numeric:
        likelihood = self._fit.likelihood
        v = {name: values[..., k, None] for k, name in enumerate(self._names)}
        mean = likelihood.curve.mean(functions, v | likelihood.curve.columns({"temp": self._temps}))
        others = {each.name: 1.0 for each in likelihood.family.parameters}
        return np.nan_to_num(likelihood.family.expectation(mean, others | v), posinf=0, neginf=0)

    def _slopes(self, centre: Floats) -> Floats:
        """A curve may fall vertically at a limit. A secant across whole rows still has the right integral."""
        slopes, step = complex_step.jacobian(self._rates, centre), self._temps[1] - self._temps[0]
        for limit in self._fit.likelihood.curve.limits:
            k = self._names.index(limit.name)
            above, below = self._rates(centre + np.outer([step, -step], np.eye(len(centre))[k]))
            slopes[:, k] = (above - below) / (2 * step)
        return slopes

    @np.errstate(all="ignore")
    def limits(self, sums: Floats) -> Floats:
        """The integral of the rate and its limits, from those of the `columns` in each row of `sums`."""
        alpha, others = self._alpha, 1 + len(self._names)
        if not self.estimable:
            return np.full((3, len(sums)), np.nan)
        if self._is_drawn:
            return np.maximum(np.quantile(sums, [0.5, alpha / 2, 1 - alpha / 2], axis=1), 0)
        total, jacobian = np.maximum(sums[:, 0], 0), sums[:, 1:others] @ self._jacobian
        error, df = self._own.errors(jacobian, alpha) if self._own else standard_errors(self._fit, jacobian)
        if self._fit.likelihood.curve.limits:  # near one, the rate is about linear in it
            limits = np.maximum(StandardErrors(error, df).limits(total, alpha, np.asarray), 0)
        else:
            limits = StandardErrors(error / total, df).limits(np.log(total), alpha, np.exp)
        lower, upper = np.where(jacobian.any(axis=1) & (total > 0), limits, total)
        ends = np.column_stack([lower, upper + np.maximum(sums[:, -1], 0), np.maximum(sums[:, others:-1], 0)])
        return np.array([total, ends.min(axis=1), ends.max(axis=1)])
