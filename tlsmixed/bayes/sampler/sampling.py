"""From a fit and a prior to draws of the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tlsmixed.bayes.distributions import Flat, Normal
from tlsmixed.bayes.joint_prior import JointPrior
from tlsmixed.bayes.link_scale import LinkScale
from tlsmixed.bayes.prior_density import PriorFactor
from tlsmixed.bayes.sampler import residual_rows
from tlsmixed.bayes.sampler.chains import Chains, independent, no_u_turn, optional
from tlsmixed.bayes.sampler.draws import Draws
from tlsmixed.bayes.sampler.effect_groups import EffectGroup
from tlsmixed.bayes.sampler.geometry import LaplacePosterior
from tlsmixed.bayes.sampler.log_density import LogPosterior
from tlsmixed.bayes.sampler.model_arrays import SampledModel
from tlsmixed.bayes.unconstrained import UnconstrainedPrior
from tlsmixed.fitting.fit import Fit
from tlsmixed.likelihood import Likelihood

_PILOT_TUNE = 60
# The acceptance rates that are aimed at, without and with divergences in the pilot stage.
_BOLD, _CAREFUL = 0.8, 0.95
# Paths of this many gradients already point to a cusp, which shorter steps do not get round.
_LONG_PATH = 50
# Exact draws factor a dense matrix with a row for each parameter and random effect.
_MOST_EXACT = 3_000


@dataclass(frozen=True)
class SamplerOptions:
    """The options of `Model.sample`, checked."""

    draws: int
    chains: int
    tune: int
    pilot: int
    target_accept: float | None
    window: bool
    n_jobs: int
    progress_bar: bool

    def __post_init__(self) -> None:
        for name, least in {"draws": 4, "chains": 1, "tune": 20, "pilot": 0, "n_jobs": 1}.items():
            value = getattr(self, name)
            if (not isinstance(value, int | np.integer) or value < least) and (name, value) != ("n_jobs", -1):
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        optional("nutpie")

    @property
    def cores(self) -> int:
        from joblib import cpu_count

        return min(cpu_count() if self.n_jobs == -1 else self.n_jobs, self.chains)


class Sampled(NamedTuple):
    """The main chains, any pilot chains, and the share of the posterior that each window cuts off."""

    main: Draws
    pilot: Draws | None
    cut_off: dict[str, float]


@np.errstate(all="ignore")
def sample_posterior(
    prior: JointPrior, fit: Fit, options: SamplerOptions, rng: np.random.Generator
) -> Sampled:
    """Sample the posterior of the prior's likelihood, of which `fit` is the maximum."""
    if not options.window:
        return Sampled(*_run(prior, fit, options, rng), {})
    confined = prior.with_windows(fit.x)
    cut_off = confined.mass_outside(_run(prior, fit, options, rng)[0].x)
    return Sampled(*_run(confined, fit, options, rng), cut_off)


def _run(
    joint: JointPrior, fit: Fit, options: SamplerOptions, rng: np.random.Generator
) -> tuple[Draws, Draws | None]:
    """The main chains, and the pilot chains if any ran."""
    scale, likelihood = joint.scale, joint.scale.likelihood
    prior = UnconstrainedPrior([_within_support(factor, likelihood) for factor in joint.factors])
    laplace = LaplacePosterior(scale, prior, fit.nagq)
    geometry = laplace.at_mode([*map(prior.nearest, (scale.from_engine(fit.x), scale.start)), prior.centre])
    density = partial(LogPosterior, likelihood, prior, SampledModel.of(likelihood, geometry))
    size, pilot, accept = density().size, None, _BOLD
    if _is_normal(likelihood, prior) and size <= _MOST_EXACT:
        found = independent(density(), options.chains, options.draws, rng)
        return _draws(scale, geometry.groups, found, rng), None

    run = partial(no_u_turn, rng=rng, chains=options.chains, cores=options.cores)
    starts = rng.uniform(-2, 2, (100, size))
    if options.pilot:
        found = run(
            density,
            lambda own: own.choice(starts),
            keep=lambda own, position: np.concatenate([position, own.values(position)]),
            draws=options.pilot,
            tune=_PILOT_TUNE,
            target_accept=options.target_accept or accept,
            progress_bar=False,
        )
        pilot = _draws(scale, geometry.groups, found._replace(values=found.values[..., size:]), rng)
        starts = found.values[..., :size].reshape(-1, size)
        q = geometry.centre + starts[:, : prior.size] @ geometry.root.T
        geometry = laplace.after_pilot(geometry, starts[:, : prior.size])
        starts[:, : prior.size] = np.linalg.solve(geometry.root, (q - geometry.centre).T).T
        density = partial(LogPosterior, likelihood, prior, SampledModel.of(likelihood, geometry))
        if found.statistics["diverging"].any() and found.statistics["n_steps"].mean() < _LONG_PATH:
            accept = _CAREFUL
    found = run(
        density,
        lambda own: own.choice(starts),
        draws=options.draws,
        tune=options.tune,
        target_accept=options.target_accept or accept,
        progress_bar=options.progress_bar,
    )
    return _draws(scale, geometry.groups, found, rng), pilot


def _within_support(factor: PriorFactor, likelihood: Likelihood) -> PriorFactor:
    """Confine a factor that is some rows' parameter to the values at which their responses are possible.

    Under a positive family a positive response needs a positive mean. The likelihood is zero elsewhere, so
    the window changes no probability, but chains no longer run into that edge.
    """
    if likelihood.family.mean_limits[0] != 0:
        return factor
    for name, ends in likelihood.curve.positive_within(likelihood.design.covariates).items():
        predictor = likelihood.predictors[name]
        own, columns = factor.row[predictor.span], predictor.columns
        is_plain = predictor.names and name not in likelihood.mixed and predictor.design.offset is None
        if not is_plain or np.count_nonzero(own) < np.count_nonzero(factor.row):
            continue
        ratios = own @ columns / (own @ own)  # a row's parameter over the factor's quantity, if parallel
        is_parallel = np.abs(columns - np.outer(own, ratios)).max(axis=0) < 1e-9 * np.abs(
            ratios * own[:, None]
        ).max(axis=0)
        if (rows := is_parallel & (likelihood.design.response.value > 0)).any():
            linked = np.sort([(end / ratios)[rows] for end in ends], axis=0) + factor.offset
            window = np.sort(factor.density.link.inverse(np.array([linked[0].max(), linked[1].min()])))
            density = replace(factor.density, window=tuple(window))
            return replace(factor, density=density) if density.limits[0] < density.limits[1] else factor
    return factor


def _draws(
    scale: LinkScale, groups: Sequence[EffectGroup], chains: Chains, rng: np.random.Generator
) -> Draws:
    """Sort out the `LogPosterior.values` of some chains."""
    likelihood, effects = scale.likelihood, {}
    y, rest = np.split(chains.values, [scale.size], axis=-1)
    for block in (likelihood.blocks[term] for group in groups for term in group.terms):
        shape = (len(block.effects), block.design.n_levels)
        own, rest = np.split(rest, [shape[0] * shape[1]], axis=-1)
        effects[block] = own.reshape(*y.shape[:-1], *shape).swapaxes(-1, -2)
    if (residual := residual_rows.residual_block(likelihood)) and likelihood.strata:
        rows, root = (
            residual_rows.ResidualRows.of(likelihood, residual),
            residual.structure.root(y[..., residual.span]),
        )
        effects[residual] = residual_rows.draw_effects(
            rows, rest, root, np.exp(y[..., likelihood.strata.span]), rng
        )
    return Draws(scale.to_engine(y), [effects[block] for block in likelihood.blocks], chains.statistics)


def _is_normal(likelihood: Likelihood, prior: UnconstrainedPrior) -> bool:
    """Whether only a Gaussian linear model's coefficients are sampled, under normal or flat priors."""
    spreads = ~likelihood.problem.is_mean
    return (
        likelihood.is_normal
        and "sigma" not in likelihood.mixed
        and not np.abs(prior.arrays.basis[spreads, :-1]).max(initial=0) > 1e-12
        and all(
            isinstance(each.density.distribution, Normal | Flat) and each.density.link.name == "identity"
            for each in (*prior.free, *prior.surplus)
        )
    )
