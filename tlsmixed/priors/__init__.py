"""Prior distributions, and ready-made sets of them.

A `priors` mapping gives a distribution for each target that it names, on the scale of that name::

    {"CTmax": Normal.from_interval(30, 42), "z": Gamma(4, 2), "sd(CTmax.Intercept|colony)": HalfNormal(1)}
"""

from tlsmixed.bayes.adapters import MultivariateNormal
from tlsmixed.bayes.distributions import (
    LKJ,
    Beta,
    Distribution,
    Exponential,
    Fixed,
    Flat,
    Gamma,
    GammaPrecision,
    HalfNormal,
    Laplace,
    Normal,
    StudentT,
    Uniform,
)
from tlsmixed.bayes.recipes import Chung, Firth, Ridge
from tlsmixed.priors.predictive import draw, plot_curves
from tlsmixed.priors.ready_made import by_weight, flextpc

__all__ = [
    "LKJ",
    "Beta",
    "Chung",
    "Distribution",
    "Exponential",
    "Firth",
    "Fixed",
    "Flat",
    "Gamma",
    "GammaPrecision",
    "HalfNormal",
    "Laplace",
    "MultivariateNormal",
    "Normal",
    "Ridge",
    "StudentT",
    "Uniform",
    "by_weight",
    "draw",
    "flextpc",
    "plot_curves",
]
