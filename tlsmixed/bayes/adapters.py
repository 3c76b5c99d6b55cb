"""Priors that come in other forms: frozen distributions of scipy, and a joint normal one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.distributions import Distribution, Normal
from tlsmixed.errors import StorageError
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.storage import Record, Stored


@dataclass(frozen=True, repr=False)
class Frozen(Distribution, kind="scipy"):
    """A frozen continuous distribution of `scipy.stats`."""

    distribution: Any

    def __post_init__(self) -> None:
        if np.shape(self.support) != (2,) or np.isnan(self.support).any():
            raise ValueError(f"{self!r} must have one valid value for each of its arguments.")

    def __repr__(self) -> str:
        given = self.distribution
        arguments = [*map(str, given.args), *(f"{name}={value}" for name, value in given.kwds.items())]
        return f"scipy.stats.{given.dist.name}({', '.join(arguments)})"

    @cached_property
    def support(self) -> tuple[float, float]:
        return self.distribution.support()

    @cached_property
    def _spread(self) -> float:
        return float(np.ptp(self.interval(0.5)))

    def _freeze(self, stats: Any) -> Any:
        return self.distribution

    def _record(self) -> Record:
        given = self.distribution
        if type(given.dist) is not type(_scipy_family(given.dist.name)):
            raise StorageError(f"This result cannot be saved, because the prior {self!r} is your own code.")
        return {"name": given.dist.name, "args": list(given.args), "keywords": given.kwds}

    @classmethod
    def _restore(cls, **record: Any) -> Self:
        return cls(_scipy_family(record["name"])(*record["args"], **record["keywords"]))

    def log_kernel(self, value: Numeric) -> Numeric:
        return complex_step.extend(value, self.distribution.logpdf, self._derivative)

    def _derivative(self, at: Floats, _: Floats) -> Floats:
        """That of the log density, by differences that stay within the support."""
        logpdf = self.distribution.logpdf
        room = np.minimum(at - self.support[0], self.support[1] - at)
        step = 1e-5 * np.clip(room, 1e-4 * self._spread, self._spread)
        below, above = np.maximum(at - step, self.support[0]), np.minimum(at + step, self.support[1])
        return (logpdf(above) - logpdf(below)) / (above - below)


def _scipy_family(name: str) -> Any:
    from scipy import stats

    if not isinstance(family := vars(stats).get(name), stats.rv_continuous):
        raise StorageError(f"A file can hold only the named distributions of scipy.stats, not {name!r}.")
    return family


class MultivariateNormal(Stored, kind="multivariate_normal"):
    """A joint normal prior. Its key is a tuple of target names, in the order of `mean`.

    Parameters
    ----------
    mean : array_like
        The mean of each target.
    cov : array_like
        Their covariance matrix, which must be positive definite.
    from_data : bool
        Whether it was taken from a fit of the same data. A posterior then warns of that.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> priors = {("CTmax", "z"): tm.priors.MultivariateNormal([36, 4], [[4, -0.5], [-0.5, 1]])}
    >>> priors["CTmax", "z"].marginal(0)
    Normal(mean=36, sd=2)
    """

    def __init__(self, mean: Any, cov: Any, from_data: bool = False) -> None:
        self.mean: Floats = np.array(mean, dtype=float, ndmin=1)
        self.cov: Floats = np.array(cov, dtype=float, ndmin=2)
        self.from_data = from_data
        shaped = self.cov.shape == self.mean.shape * 2 and np.isfinite(self.mean + self.cov).all()
        try:
            if not (shaped and np.allclose(self.cov, self.cov.T, atol=1e-10 * np.abs(self.cov).max())):
                raise np.linalg.LinAlgError
            #: Takes deviations from the mean to independent standard normal values.
            self.whitener = np.linalg.inv(np.linalg.cholesky(self.cov))
        except np.linalg.LinAlgError:
            raise ValueError(
                "cov must be symmetric and positive definite, with a row for each mean."
            ) from None

    def __repr__(self) -> str:
        return f"MultivariateNormal({len(self.mean)} dimensions)"

    def _record(self) -> Record:
        return {"mean": self.mean, "cov": self.cov, "from_data": self.from_data}

    def marginal(self, position: int) -> Normal:
        """The prior of one of its quantities.

        Parameters
        ----------
        position : int
            The quantity's place in the key, from 0.

        Returns
        -------
        Normal
            Its prior, whatever the others are.
        """
        return Normal(self.mean[position], np.sqrt(self.cov[position, position]))


def as_distribution(key: object, given: Any) -> Distribution | MultivariateNormal:
    """One value of a `priors` mapping, in our own terms."""
    if isinstance(given, Distribution | MultivariateNormal):
        return given
    if hasattr(given, "logpdf") and hasattr(given, "dist"):
        return Frozen(given)
    if hasattr(given, "logpdf") and hasattr(given, "cov_object"):
        return MultivariateNormal(given.mean, given.cov)
    raise ValueError(
        f"The prior on {key!r} must be one of tm.priors, such as Normal(0, 1) or Fixed(2), or a frozen "
        f"continuous distribution such as scipy.stats.norm(0, 1), not {given!r}."
    )


def storable(priors: Any) -> Any:
    """A `priors` mapping with every value in our own terms. A recipe stays as it is."""
    if not isinstance(priors, Mapping):
        return priors
    return {key: as_distribution(key, given) for key, given in priors.items()}
