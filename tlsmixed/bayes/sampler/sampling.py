"""From a model and its priors to a posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.bayes.priors import scales
from tlsmixed.bayes.priors.adapters import storable
from tlsmixed.bayes.priors.distributions import Flat, Normal
from tlsmixed.bayes.priors.factors import Factor, factors_of
from tlsmixed.bayes.priors.joint_prior import Key, resolve
from tlsmixed.bayes.priors.unbounded import Chart
from tlsmixed.bayes.sampler.chains import Chains, independent, no_u_turn, optional
from tlsmixed.bayes.sampler.geometry import Approximation, Geometry
from tlsmixed.bayes.sampler.log_density import Joint, by_block, lay_out
from tlsmixed.bayes.sampler.windows import mass_outside, with_windows
from tlsmixed.errors import warn
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tpc.cusp_cells import PerformanceLikelihood
from tlsmixed.results.posterior import Posterior, Stage
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from tlsmixed.models.model import Model

_PILOT_TUNE = 60
# The acceptance rates that are aimed at, without and with divergences in the pilot stage.
_BOLD, _CAREFUL = 0.8, 0.95
# Paths of this many gradients already point to a cusp, which shorter steps do not get round.
_LONG_PATH = 50
# Exact draws factor a dense matrix with a row for each parameter and random effect.
_MOST_EXACT = 3_000


@dataclass(frozen=True)
class _Plan:
    draws: int
    chains: int
    tune: int
    pilot: int
    n_jobs: int
    target_accept: float | None
    progress_bar: bool

    def __post_init__(self) -> None:
        for name, least in {"draws": 4, "chains": 1, "tune": 20, "pilot": 0, "n_jobs": 1}.items():
            if not isinstance(value := getattr(self, name), int | np.integer) or value < least:
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")


def sample(
    self: "Model",
    priors: Mapping[Key, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: Any = None,
    *,
    tune: int = 150,
    pilot: int = 100,
    target_accept: float | None = None,
    window: bool = False,
    n_jobs: int = 1,
    progress_bar: bool = False,
) -> Posterior:
    """Draw from the exact joint posterior of the parameters and the random effects.

    This needs the optional packages of ``pip install 'tlsmixed[bayes]'``.

    Parameters
    ----------
    priors : mapping, optional
        A distribution from `tlsmixed.priors` or `scipy.stats` for each target that it names, on that name's
        own scale. Everything else gets a weak default, which the summary shows.
    draws, chains : int
        The draws that are kept of each chain, and the number of chains.
    seed : int or Generator, optional
        The same seed gives the same draws, for any `n_jobs`.
    tune : int
        The steps with which each chain first adapts, and which are discarded.
    pilot : int
        The draws of each short chain that runs beforehand, to find the posterior's shape and the starts.
        With 0, Laplace's approximation gives both.
    target_accept : float, optional
        The acceptance rate to aim at. By default it is 0.8, or 0.95 if a pilot chain diverged.
    window : bool
        Whether to confine each sampled variance of a random effect to a window around its estimate. The
        posterior is then also sampled without the windows, to report the mass that they cut off.
    n_jobs : int
        The chains that run at once, on threads; -1 uses every core. It pays from about 1,000 rows.
    progress_bar : bool
        Whether to show the main chains' progress.

    Returns
    -------
    Posterior
        Each row of its `diagnostics` is also issued as a warning.
    """
    from joblib import cpu_count

    plan = _Plan(
        draws, chains, tune, pilot, cpu_count() if n_jobs == -1 else n_jobs, target_accept, progress_bar
    )
    optional("nutpie")
    reference, rng = self.fit_quietly(), np.random.default_rng(seed)
    factors, cut_off = factors_of(resolve(priors, reference.catalogue), reference.catalogue), {}
    with np.errstate(all="ignore"):
        if window:
            confined = with_windows(factors, reference)
            cut_off = mass_outside(confined, _stages(reference, factors, plan, rng)[0].x, reference)
            factors = confined
        main, first = _stages(reference, factors, plan, rng)
    stated = storable(priors or {})
    posterior = self.posterior_class(reference, main, first, stated, cut_off, int(rng.integers(2**63)))
    warn(posterior.concerns)
    return posterior


def _stages(
    reference: Results, factors: Sequence[Factor], plan: _Plan, rng: np.random.Generator
) -> tuple[Stage, Stage | None]:
    """The main chains, and the pilot chains if any ran."""
    likelihood = reference.fit.likelihood
    chart = Chart([_within_walls(factor, likelihood) for factor in factors])
    approximation = Approximation(likelihood, chart)
    guesses = [chart.nearest(scales.from_engine(likelihood, x)) for x in (reference.fit.x, likelihood.start)]
    geometry = approximation.at_mode([*guesses, chart.arrays.numbers[: chart.size, 3].copy()])
    joint = partial(Joint, likelihood, chart, lay_out(likelihood, geometry))
    size, first, accept = joint().size, None, _BOLD
    if _is_normal(likelihood, chart) and size <= _MOST_EXACT:
        return _stage(likelihood, geometry, independent(joint(), plan.chains, plan.draws, rng)), None

    run = partial(no_u_turn, rng=rng, chains=plan.chains, cores=min(plan.n_jobs, plan.chains))
    starts = rng.uniform(-2, 2, (100, size))
    if plan.pilot:
        found = run(
            joint,
            lambda own: own.choice(starts),
            keep=lambda own, position: np.concatenate([position, own.values(position)]),
            draws=plan.pilot,
            tune=_PILOT_TUNE,
            target_accept=plan.target_accept or accept,
            progress_bar=False,
        )
        first = _stage(likelihood, geometry, found._replace(values=found.values[..., size:]))
        starts = found.values[..., :size].reshape(-1, size)
        q = geometry.centre + starts[:, : chart.size] @ geometry.root.T
        geometry = approximation.after_pilot(geometry, starts[:, : chart.size])
        starts[:, : chart.size] = np.linalg.solve(geometry.root, (q - geometry.centre).T).T
        joint = partial(Joint, likelihood, chart, lay_out(likelihood, geometry))
        if found.statistics["diverging"].any() and found.statistics["n_steps"].mean() < _LONG_PATH:
            accept = _CAREFUL
    found = run(
        joint,
        lambda own: own.choice(starts),
        draws=plan.draws,
        tune=plan.tune,
        target_accept=plan.target_accept or accept,
        progress_bar=plan.progress_bar,
    )
    return _stage(likelihood, geometry, found), first


def _within_walls(factor: Factor, likelihood: Likelihood) -> Factor:
    """Under a positive family, a thermal limit lies beyond every temperature with a positive response.

    The likelihood is zero elsewhere, so a limit on the prior changes nothing, but keeps chains off the wall.
    """
    if not isinstance(likelihood, PerformanceLikelihood) or likelihood.family.mean_limits[0] != 0:
        return factor
    positive = likelihood.design.response.value > 0
    for limit in likelihood.limits:
        if np.flatnonzero(factor.row).tolist() == [limit.coordinate] and (positive & limit.rows).any():
            slope = limit.sign * factor.row[limit.coordinate]
            wall = factor.link.inverse(slope * limit.knots[0] / limit.unit + factor.offset)
            confined = replace(factor, window=(wall, np.inf) if slope > 0 else (-np.inf, wall))
            return confined if confined.limits[0] < confined.limits[1] else factor
    return factor


def _stage(likelihood: Likelihood, geometry: Geometry, chains: Chains) -> Stage:
    y, b = np.split(chains.values, [len(likelihood.start)], axis=-1)
    return Stage(scales.to_engine(likelihood, y), by_block(likelihood, geometry.tiers, b), chains.statistics)


def _is_normal(likelihood: Likelihood, chart: Chart) -> bool:
    """Whether only a Gaussian linear model's coefficients are sampled, under normal or flat priors."""
    spreads = ~likelihood.problem.is_mean
    return (
        likelihood.is_normal
        and all(name != "sigma" for block in likelihood.blocks for name in block.design.parameters)
        and not np.abs(chart.arrays.basis[spreads, :-1]).max(initial=0) > 1e-12
        and all(
            isinstance(each.distribution, Normal | Flat) and each.link.name == "identity"
            for each in (*chart.free, *chart.surplus)
        )
    )
