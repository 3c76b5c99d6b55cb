"""Shares of the variance: R-squared and intraclass correlations."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import LOGIT
from tlsmixed.curves.survival import DeathTime
from tlsmixed.families import Family
from tlsmixed.families.censored.event_times import EventTime
from tlsmixed.families.shared.nugget_gaussian import NuggetGaussian
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood.predictors import ONE_ROW
from tlsmixed.numerics.functions import Numeric
from tlsmixed.results.lethal_variance import LethalVariance
from tlsmixed.targets import rows
from tlsmixed.targets.heritability import heritabilities
from tlsmixed.targets.target import Target

# The variance of the distribution whose distribution function is the link's inverse.
_LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
_NUDGE = 1e-4


def share_of(part: Numeric, whole: Numeric) -> Numeric:
    """A ratio that is 0 where the whole is. Its real part is divided apart, so that all is exactly 1."""
    ratio = part / whole
    return np.where(whole.real > 1e-150, ratio - ratio.real + part.real / whole.real, 0.0)


def _fitted_smooths(fit: Fit) -> rows.Effects:
    design = fit.likelihood.design
    return rows.smooth_effects(fit.likelihood, rows.fitted_rows(design), fit.blups) if design.smooths else {}


class Partition:
    """A linear model's variance on the link scale, over all rows or the `chosen` ones, in parts.

    Without `diagonals`, every level of a known covariance counts as having a variance of 1.
    """

    def __init__(self, fit: Fit, chosen: Flags | bool = True, diagonals: bool = True) -> None:
        self._diagonals = diagonals
        self.likelihood, self._x, self._chosen = fit.likelihood, fit.x, chosen
        self.name, self._fit = fit.likelihood.curve.parameters[0].name, fit

    def acts_on_mean(self, term: int) -> bool:
        return (
            self.name in self.likelihood.blocks[term].parameters
            and term not in self.likelihood.design.smooths
        )

    @cached_property
    def _shares(self) -> Floats:
        frequencies = self.likelihood.frequencies * self._chosen
        return frequencies / frequencies.sum()

    @cached_property
    def _fixed(self) -> tuple[float, float]:
        """The mean of the fitted fixed part with any smooths, and its variance without any offset."""
        predictor = self.likelihood.predictors[self.name]
        eta = predictor.linked(self._x, rows.fitted_rows(self.likelihood.design).fixed[self.name])
        eta = eta + _fitted_smooths(self._fit).get(self.name, 0.0)
        own = eta if predictor.design.offset is None else eta - predictor.design.offset
        return eta @ self._shares, (own - own @ self._shares) ** 2 @ self._shares

    @cached_property
    def random_moments(self) -> list[Floats]:
        """For each block, the mean products of the columns that act on the mean (Johnson 2014)."""
        moments = []
        for design in self.likelihood.design.random:
            z = design.matrix * np.equal(design.parameters, self.name) * (not design.term.is_smooth)
            weights = self._shares * (design.row_variances if self._diagonals else 1.0)
            moments.append(z.T * weights @ z)
        return moments

    def random(self, x: Numeric, terms: Sequence[int] | None = None) -> Numeric:
        chosen = range(len(self.likelihood.blocks)) if terms is None else terms
        return sum(
            (self.likelihood.blocks[t].matrix(x) * self.random_moments[t]).sum(axis=(-2, -1)) for t in chosen
        )

    @cached_property
    def _overall(self) -> Floats:
        """The fitted overall mean on the link scale. It is held, so that a share is a target of variances."""
        mean, variance = self._fixed
        return np.array([mean + (variance + self.random(self._x)) / 2 * (self.likelihood.link.name == "log")])

    @cached_property
    def _stratum_shares(self) -> Floats:
        return (self._shares / self._precision) @ self.likelihood.design.fixed["sigma"].matrix

    def residual(self, x: Numeric) -> Numeric:
        """The link's variance (Nakagawa, Johnson and Schielzeth 2017), at the overall mean response."""
        likelihood, family, link = self.likelihood, self.likelihood.family, self.likelihood.link
        if (name := family.cumulative_link or link.name) in _LATENT:
            return _LATENT[name]
        if likelihood.strata:
            return likelihood.strata.variances(x) @ self._stratum_shares
        if isinstance(family, NuggetGaussian):  # whose own variance has a floor, below which it is level
            square = likelihood.predictors["sigma"].working(x, ONE_ROW)[..., 0]
            return square * (self._shares / self._precision).sum()
        eta = self._overall
        own = {parameter.name: likelihood.predictors[parameter.name] for parameter in family.parameters}
        values = {name: each.working(x, rows.distinct_rows(each.design)) for name, each in own.items()}
        values |= {"trials": 1.0, "precision": self._precision}
        mean = link.inverse(eta)
        variance = family.variance(mean, values)
        if link.name == "log" or "lognormal" in family.name:
            variance = np.log(1 + variance / family.expectation(mean, values) ** 2)
        elif link.name != "identity":
            variance = variance * (eta**4 if link.name == "inverse" else 0.25 / eta**2)
        return variance[..., 0] if variance.shape[-1] == 1 else variance @ self._shares

    @property
    def _precision(self) -> Floats | float:
        weights = self.likelihood.design.response.weights
        return weights if self.likelihood.family.precision_weights and weights is not None else 1.0

    def parts(self) -> tuple[float, float, float]:
        """The fitted fixed, random and residual variances. A term that stands for sigma is in the last."""
        terms = enumerate(self.likelihood.design.random)
        within = self.random(self._x, [t for t, term in terms if term is self.likelihood.design.residual])
        return self._fixed[1], float(self.random(self._x) - within), float(self.residual(self._x) + within)

    def correlation(self, terms: Sequence[int] | None, x: Numeric) -> Numeric:
        return share_of(self.random(x, terms), self.random(x) + self.residual(x))


def partition_of(fit: Fit, diagonals: bool = True) -> Partition | LethalVariance | None:
    """The parts of the variance, if the model has a scale on which its random effects and errors add up."""
    curve = fit.likelihood.curve
    if isinstance(curve, Linear):
        return Partition(fit, diagonals=diagonals)
    return LethalVariance(fit, diagonals) if isinstance(curve, DeathTime) else None


def targets(fit: Fit) -> list[Target]:
    """The intraclass correlations, ``icc(group)`` for each factor and ``icc`` for all, and heritabilities."""
    if (partition := partition_of(fit)) is None or (base := partition_of(fit, diagonals=False)) is None:
        return []
    tiers: dict[str, list[int]] = {}
    for term, block in enumerate(fit.likelihood.blocks):
        if partition.acts_on_mean(term):
            tiers.setdefault(f"icc({block.group})", []).append(term)
    every = tiers | {"icc": None} if tiers else {}
    is_share = isinstance(partition, LethalVariance)
    return [
        Target(name, partial(partition.correlation, terms), link=LOGIT, is_share=is_share)
        for name, terms in every.items()
    ] + heritabilities(fit.likelihood, base.acts_on_mean, base.correlation, is_share=is_share)


def _moments(family: Family, mean: Numeric, values: Values) -> tuple[Numeric, Numeric]:
    """The mean and variance of each row's response, or of the log10 of an event time."""
    if not isinstance(family, EventTime):
        return family.expectation(mean, values), family.variance(mean, values)
    # The error's first two cumulants, from the log of its moment generating function.
    behind, ahead = np.log(family.moment(np.array([-_NUDGE, _NUDGE])))
    sigma = np.broadcast_to(values["sigma"], np.shape(mean))
    return mean + sigma * (ahead - behind) / (2 * _NUDGE), sigma**2 * (ahead + behind) / _NUDGE**2


def _curve_parts(fit: Fit) -> tuple[float, float, float]:
    """The variance of a curve's response over the fitted rows and over groups: fixed, random and residual."""
    likelihood, fitted = fit.likelihood, rows.fitted_rows(fit.likelihood.design)
    smooths = _fitted_smooths(fit)
    typical = _moments(likelihood.family, *rows.distribution(likelihood, fit.x, fitted, smooths))[0]
    moments = np.zeros((3, len(typical)))
    for effects, weight in rows.over_groups(*rows.effect_covariance(likelihood, fit.x, fitted)):
        effects = rows.summed(smooths, effects)
        mean, variance = _moments(likelihood.family, *rows.distribution(likelihood, fit.x, fitted, effects))
        moments += weight * np.array([mean - typical, (mean - typical) ** 2, variance])
    average = partial(np.average, weights=likelihood.frequencies)
    means = typical + moments[0]
    return average((means - average(means)) ** 2), average(moments[1] - moments[0] ** 2), average(moments[2])


def r_squared(fit: Fit) -> pd.Series:
    """The marginal and conditional shares: on the link scale for a linear model, and else of the response."""
    return shares(
        fit, *(Partition(fit).parts() if isinstance(fit.likelihood.curve, Linear) else _curve_parts(fit))
    )


def shares(fit: Fit, fixed: float, random: float, residual: float) -> pd.Series:
    if fit.reml:  # the other variances are then unbiased too
        fixed *= fit.n_observations / (fit.n_observations - 1)
    total = fixed + random + residual
    return pd.Series({"marginal": fixed / total, "conditional": (fixed + random) / total}, name="r_squared")
