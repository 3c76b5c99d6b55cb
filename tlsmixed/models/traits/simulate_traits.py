"""Simulated communities: several traits, measured on some species at each of many sites."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.parallel import check_count

_FAMILIES = ("gaussian", "binomial", "poisson")


def simulate_traits(
    n_sites: int = 50,
    n_species: int = 12,
    species_per_site: float = 4,
    *,
    loadings: ArrayLike = (0.9, 0.7, -0.5),
    unique_sd: ArrayLike = 0.5,
    within_sd: ArrayLike = 0.7,
    means: ArrayLike = 0.0,
    lv_slopes: ArrayLike = 0.0,
    species_sd: ArrayLike = 0.0,
    phylo_sd: ArrayLike = 0.0,
    phylo: pd.DataFrame | None = None,
    family: str = "gaussian",
    trials: int = 1,
    seed: Any = None,
) -> pd.DataFrame:
    """Simulate traits that covary among sites through latent variables.

    Parameters
    ----------
    n_sites, n_species : int
        The number of sites, and of species in the pool that they draw from.
    species_per_site : float
        The mean number of species at a site. Each site has at least one.
    loadings : array-like
        Traits by latent variables, or one value a trait. It sets the number of traits.
    unique_sd, within_sd, means : float or one for each trait
        The SD among sites that a trait shares with no other, its SD among the species of a site, and its
        mean, all on the link scale.
    lv_slopes : float or one for each latent variable
        The slope of the sites' scores in `x`, a standard normal predictor.
    species_sd, phylo_sd : float or one for each trait
        The SDs of species' effects that are independent, and of those that have the covariance `phylo`.
    phylo : DataFrame, optional
        As from `phylo_covariance`. Its labels are then the species, in place of `n_species`.
    family : {"gaussian", "binomial", "poisson"}
        The distribution of `value`, with the identity, logit or log link.
    trials : int
        The number of trials in each row, for the binomial family.
    seed : int or Generator, optional
        The seed of the random numbers. The same seed gives the same data.

    Returns
    -------
    DataFrame
        One row for each site, species and trait, with the columns `site`, `species`, `site_species`, `x`,
        `trait` and `value`, and `trials` for the binomial family.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.simulate_traits(n_sites=80, seed=1)
    >>> data.head(3).round(2)
         site species site_species     x trait  value
    0  site01    sp04  site01_sp04  0.31    t1  -1.37
    1  site01    sp04  site01_sp04  0.31    t2   1.20
    2  site01    sp04  site01_sp04  0.31    t3   2.40
    >>> formula = "value ~ 0 + trait + latent(0 + trait | site, d=1) + indep(0 + trait | site_species)"
    >>> tm.glmm(formula, data).fit().converged
    True
    """
    shared = np.array(loadings, dtype=float, ndmin=1)
    shared = shared.reshape(len(shared), -1)
    size, rank = shared.shape
    species = _labels("sp", n_species, "n_species") if phylo is None else phylo.index.astype(str)
    sites, rng = _labels("site", n_sites, "n_sites"), np.random.default_rng(seed)
    check_count("trials", trials)
    if family not in _FAMILIES or (trials > 1 and family != "binomial"):
        raise ValueError(f"family must be one of {', '.join(_FAMILIES)}, and only binomial takes trials.")
    if not 1 <= species_per_site <= len(species):
        raise ValueError(f"species_per_site must lie between 1 and {len(species)}, not {species_per_site!r}.")
    if (phylo is None) == bool(np.any(phylo_sd)):
        raise ValueError("phylo and phylo_sd go together. Give both, or neither.")

    def effects(count: int, name: str, sd: ArrayLike) -> Floats:
        return rng.standard_normal((count, size)) * _each(name, sd, size, least=0)

    counts = 1 + rng.binomial(len(species) - 1, (species_per_site - 1) / max(len(species) - 1, 1), n_sites)
    site, member = np.nonzero(rng.random((n_sites, len(species))).argsort(axis=1) < counts[:, None])
    x = rng.standard_normal(n_sites)
    scores = np.outer(x, _each("lv_slopes", lv_slopes, rank)) + rng.standard_normal((n_sites, rank))
    of_sites = scores @ shared.T + effects(n_sites, "unique_sd", unique_sd)
    of_species = effects(len(species), "species_sd", species_sd)
    if phylo is not None:
        of_species += np.linalg.cholesky(phylo.to_numpy(float)) @ effects(len(species), "phylo_sd", phylo_sd)
    eta = (
        _each("means", means, size)
        + of_sites[site]
        + of_species[member]
        + effects(len(site), "within_sd", within_sd)
    )
    if family != "gaussian":
        eta = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(trials, special.expit(eta))
    units = {
        "site": sites[site],
        "species": species[member],
        "site_species": sites[site] + "_" + species[member],
    }
    frame = pd.DataFrame({name: each.repeat(size) for name, each in (units | {"x": x[site]}).items()})
    frame = frame.assign(trait=np.tile(_labels("t", size, "loadings"), len(site)), value=eta.ravel())
    return frame.assign(trials=trials) if family == "binomial" else frame


def _labels(prefix: str, count: int, name: str) -> pd.Index:
    """Numbered labels that sort in their own order."""
    check_count(name, count)
    return pd.Index([f"{prefix}{k + 1:0{len(str(count))}d}" for k in range(count)])


def _each(name: str, given: ArrayLike, size: int, least: float = -np.inf) -> Floats:
    values = np.asarray(given, dtype=float)
    if values.shape not in ((), (size,)) or not (np.isfinite(values) & (values >= least)).all():
        sign = ", none negative" if least == 0 else ""
        raise ValueError(f"{name} must be one finite number or {size} of them{sign}, not {given!r}.")
    return np.broadcast_to(values, size)
