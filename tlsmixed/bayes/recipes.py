"""Penalties that find their own targets: ridge, Firth's, and that of Chung et al."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlsmixed.bayes.distributions import LKJ, Distribution, Normal
from tlsmixed.covariance.declarations import CovarianceParameter
from tlsmixed.curves.linear import Linear
from tlsmixed.errors import listing
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.numerics.functions import Numeric
from tlsmixed.storage import Stored

_FIRTH_LINKS = {"binomial": ("logit", "probit", "cloglog"), "poisson": ("log",)}


def estimated_sds(block: Block) -> list[CovarianceParameter]:
    """The SDs among a block's parameters that `fixed=` does not hold."""
    return [
        each
        for each in block.structure.parameters
        if each.kind == "sd" and each.name not in block.structure.held
    ]


class Recipe(Stored, ABC):
    """What ``fit(priors=...)`` takes in place of a mapping, or in a list beside one."""

    @abstractmethod
    def expand(self, likelihood: Likelihood) -> dict[str, Distribution]:
        """The priors that it puts on named targets. It raises if it does not suit the model.

        Parameters
        ----------
        likelihood : Likelihood
            That of the model which is being fitted.

        Returns
        -------
        dict
            A distribution for each target's name.
        """


@dataclass(frozen=True)
class Ridge(Recipe, kind="ridge"):
    """A normal prior with the mean 0 on each coefficient but the intercept.

    Parameters
    ----------
    sd : float
        The prior's SD, on the link scale.
    on : str, optional
        The parameter whose coefficients are shrunk, such as ``"CTmax"``. It is needed where several have any.
    standardise : bool
        Whether `sd` is for a change of one SD in each column, so that the columns' units do not matter.
        Otherwise it is for the coefficients as they stand.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 1, 1, 1]}
    >>> res = tm.glmm("y ~ x", data, family="binomial").fit(priors=tm.priors.Ridge(1))
    >>> print(res.params["x"].round(1))
    1.8
    """

    sd: float
    on: str | None = None
    standardise: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.sd, int | float | np.number) and 0 < self.sd < np.inf):
            raise ValueError(f"Ridge needs a positive number for sd, not {self.sd!r}.")

    def expand(self, likelihood: Likelihood) -> dict[str, Distribution]:
        name = self._parameter(likelihood)
        own, weights = likelihood.predictors[name], likelihood.frequencies
        matrix, varies = own.design.matrix, np.ptp(own.design.matrix, axis=0) > 0
        if varies.all() and not likelihood.is_bare(name):
            raise ValueError(f"Ridge would shrink {name} itself towards 0. Give its formula an intercept.")
        spreads = np.sqrt(np.average((matrix - np.average(matrix, 0, weights)) ** 2, 0, weights))
        return {
            likelihood.label(name, own.names[j]): Normal(0, self.sd / (spreads[j] if self.standardise else 1))
            for j in np.flatnonzero(varies)
        }

    def _parameter(self, likelihood: Likelihood) -> str:
        sloped = [
            name for name, own in likelihood.predictors.items() if own.names and not own.design.constant
        ]
        if not sloped:
            raise ValueError("Ridge has nothing to shrink: this model has no coefficients but intercepts.")
        if self.on is None:
            chosen = [name for name in sloped if likelihood.is_bare(name)] or sloped
        else:
            chosen = [name for name in sloped if self.on in (name, likelihood.parameters[name].linked)]
        if len(chosen) != 1:
            raise ValueError(f"Ridge needs on= to name one parameter that has slopes: {listing(sloped)}.")
        return chosen[0]


@dataclass(frozen=True)
class Firth(Recipe, kind="firth"):
    """Firth's penalty, half the log determinant of the information, which keeps separated estimates finite.

    It suits a binomial or Poisson `glmm`. With random terms, the information is that without them.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 1, 1, 1]}  # all succeed where x is 1
    >>> res = tm.glmm("y ~ x", data, family="binomial").fit(priors=tm.priors.Firth())
    >>> print(res.params["x"].round(2))
    2.46
    """

    def expand(self, likelihood: Likelihood) -> dict[str, Distribution]:
        suits = likelihood.link.name in _FIRTH_LINKS.get(likelihood.family.name, ())
        is_linear = isinstance(likelihood.curve, Linear) and not likelihood.scored
        if not (suits and is_linear and likelihood.coefficient_names):
            raise ValueError(
                "Firth() is for the coefficients of a glmm that is binomial (logit, probit or cloglog) or "
                "Poisson (log). Elsewhere use Ridge, or a prior on the parameter that runs off, such as k."
            )
        return {}


@dataclass(frozen=True, repr=False)
class _RatelessGamma(Distribution):
    """The limit of a gamma distribution as its rate goes to zero."""

    shape: float
    support, proper = (0.0, np.inf), False

    def __repr__(self) -> str:
        return f"gamma(shape={self.shape:g}, rate=0)"

    def _freeze(self, stats: Any) -> Any:
        raise ValueError("A gamma prior without a rate has no interval or density of its own.")

    def log_kernel(self, value: Numeric) -> Numeric:
        return (self.shape - 1) * np.log(value)


@dataclass(frozen=True)
class Chung(Recipe, kind="chung"):
    """The gamma penalty of Chung et al. (2013), ``(shape - 1) log SD``, on the SD of every random effect.

    It keeps each SD off zero. For correlated effects it is ``(shape - 1) log det(covariance) / 2``, which
    keeps their correlations off -1 and 1 too.

    Parameters
    ----------
    shape : float
        The gamma distribution's shape, above 1. Larger values keep an SD farther from zero.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = {"y": [1, 3, 2, 4, 3, 1, 4, 2, 2, 3], "g": [*"aabbccddee"]}
    >>> res = tm.glmm("y ~ 1 + (1 | g)", data).fit(priors=tm.priors.Chung())
    >>> print(res.params["sd(Intercept|g)"] > 0.1)  # without the penalty it is 0
    True
    """

    shape: float = 2.0

    def __post_init__(self) -> None:
        if not (isinstance(self.shape, int | float | np.number) and 1 < self.shape < np.inf):
            raise ValueError(f"Chung needs a shape above 1 to keep an SD off zero, not {self.shape!r}.")

    def expand(self, likelihood: Likelihood) -> dict[str, Distribution]:
        priors: dict[str, Distribution] = {}
        for block in likelihood.blocks:
            if block.structure.is_reduced_rank:
                raise ValueError(
                    "Chung() does not suit a latent() term. Put priors on its unique SDs by name."
                )
            names = [each.name for each in estimated_sds(block)]
            if names and block.design.n_observed <= self.shape:
                raise ValueError(
                    f"{block.group!r} has only {block.design.n_observed} levels, so {self!r} lets its SD "
                    "grow without end. Use a proper prior, such as Gamma(mean, sd)."
                )
            priors |= dict.fromkeys(names, _RatelessGamma(self.shape))
            if block.structure.pairs and 0 not in block.structure.held_sds.values():
                priors[f"cor({block.group})"] = LKJ((self.shape + 1) / 2)
        if not priors:
            raise ValueError("Chung() is for the SDs of random effects, and this model estimates none.")
        return priors
