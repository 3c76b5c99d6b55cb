"""Ready-made `priors` mappings."""

from typing import Any

import numpy as np

from tlsmixed.bayes.adapters import MultivariateNormal
from tlsmixed.bayes.distributions import Beta, Exponential, Gamma, GammaPrecision, Normal, Uniform
from tlsmixed.bayes.recipes import estimated_sds
from tlsmixed.bayes.statements import Key
from tlsmixed.formula import FixedDesign, RandomDesign
from tlsmixed.results.results import Results


def flextpc(
    kind: str = "weak",
    *,
    Tmin: tuple[float, float] | None = None,
    Tmax: tuple[float, float] | None = None,
    rmax: float | None = None,
) -> dict[Key, Any]:
    """The priors that flexTPC's authors recommend for a thermal performance curve.

    Parameters
    ----------
    kind : {"weak", "informative"}
        The weak set has ``alpha ~ Uniform(0, 1)`` and ``beta ~ Gamma(0.35, 0.2)``. The informative one has
        ``Beta(2, 2)`` and ``Gamma(0.35, 0.1)``.
    Tmin, Tmax : pair of float, optional
        A range that holds the limit with a probability of 95%, which becomes a normal prior.
    rmax : float, optional
        In the weak set, the top of a uniform prior. In the informative one, the mean of an exponential prior.

    Returns
    -------
    dict
        A `priors` mapping, for `fit` or `sample`.

    Notes
    -----
    The last three depend on the organism and the trait, so the set leaves out any that is not given.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> tm.priors.flextpc("informative", Tmax=(25, 45))
    {'Tmax': Normal(mean=35, sd=5.102), 'alpha': Beta(a=2, b=2), 'beta': Gamma(mean=0.35, sd=0.1)}
    """
    if kind not in ("weak", "informative"):
        raise ValueError(f"kind must be 'weak' or 'informative', not {kind!r}.")
    weak, priors = kind == "weak", dict[Key, Any]()
    for name, ends in (("Tmin", Tmin), ("Tmax", Tmax)):
        if ends is not None:
            if np.shape(ends) != (2,):
                raise ValueError(f"{name} must be a range, such as (25, 45), not {ends!r}.")
            priors[name] = Normal.from_interval(*ends)
    if rmax is not None:
        priors["rmax"] = Uniform(0, rmax) if weak else Exponential(rmax)
    return priors | {
        "alpha": Uniform(0, 1) if weak else Beta(2, 2),
        "beta": Gamma(0.35, 0.2 if weak else 0.1),
    }


def by_weight(
    reference: Results, weight: float = 0.01, dispersion_weight: float | None = None
) -> dict[Key, Any]:
    """Priors centred on a reference fit, which carry a stated share of the information.

    If the reference was fitted to the same data, they are used twice, and intervals come out too narrow by
    about ``sqrt(1 - weight)``.

    Parameters
    ----------
    reference : Results
        The fit on whose estimates the priors are centred.
    weight : float
        The coefficients get a joint normal prior with ``(1 - weight) / weight`` times the fit's covariance.
    dispersion_weight : float, optional
        The share d for the random effects' SDs, which otherwise get no prior here. With J groups and p
        group-level predictors, ``n0 = J d / (1 - d)``, and each precision is gamma with the shape
        ``(n0 + 1 + p) / 2`` and the rate ``SD^2 (n0 + p - 1) / 2``.

    Returns
    -------
    dict
        A `priors` mapping, for `fit` or `sample`.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> res = tm.glmm("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 2, 2, 5, 4]}).fit()
    >>> priors = tm.priors.by_weight(res, 0.2)
    >>> print(round(priors["Intercept", "x"].marginal(1).sd / res.bse["x"], 6))
    2.0
    """
    for name, share in (("weight", weight), ("dispersion_weight", dispersion_weight)):
        if share is not None and not 0 < share < 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {share!r}.")
    likelihood, params = reference.fit.likelihood, reference.params
    errors = reference.bse[likelihood.coefficient_names]
    names = list(errors.index[np.isfinite(errors)])  # one on its limit keeps its default
    cov = reference.cov_params().loc[names, names] * (1 - weight) / weight
    priors: dict[Key, Any] = (
        {tuple(names): MultivariateNormal(params[names], cov, from_data=True)} if names else {}
    )
    if dispersion_weight is None:
        return priors
    if not likelihood.blocks:
        raise ValueError("dispersion_weight applies to the SDs of random effects, and this fit has none.")
    for block in likelihood.blocks:
        n0 = block.design.n_observed * dispersion_weight / (1 - dispersion_weight)
        for name, e in ((each.name, each.effects[0]) for each in estimated_sds(block)):
            if params[name] == 0:
                raise ValueError(
                    f"The reference's {name} is zero. Leave out dispersion_weight, and state its prior."
                )
            p = _group_predictors(likelihood.design.fixed[block.design.parameters[e]], block.design, e)
            priors[name] = GammaPrecision((n0 + 1 + p) / 2, params[name] ** 2 * (n0 + p - 1) / 2)
    return priors


def _group_predictors(fixed: FixedDesign, random: RandomDesign, effect: int) -> int:
    """The dimension of the fixed design that one random effect can mimic, and at least 1."""
    z, codes, columns = random.matrix[:, effect], random.codes, fixed.whitened[1]
    sizes = np.bincount(codes, z**2) + 1e-300
    left = np.array([column - z * (np.bincount(codes, z * column) / sizes)[codes] for column in columns])
    return max(len(columns) - int(np.linalg.matrix_rank(left / np.sqrt(len(z)), 1e-8)), 1) if len(left) else 1
