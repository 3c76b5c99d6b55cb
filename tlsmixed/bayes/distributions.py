"""Prior distributions, stated on the natural scale and in the units that biologists think in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.plots.prior_plots import draw_density
from tlsmixed.storage import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Distribution(Stored, ABC):
    """The prior of one quantity. Where it reaches past that quantity's range, it is cut off there."""

    _positive: ClassVar[tuple[str, ...]] = ()
    #: Whether the density has a finite integral.
    proper: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value, positive = getattr(self, field.name), field.name in self._positive
            if (
                not isinstance(value, int | float | np.number)
                or not (0 if positive else -np.inf) < value < np.inf
            ):
                need = "a positive number" if positive else "a finite number"
                raise ValueError(f"{type(self).__name__} needs {need} for {field.name}, not {value!r}.")

    def __repr__(self) -> str:
        values = ", ".join(f"{field.name}={getattr(self, field.name):.4g}" for field in fields(self))
        return f"{type(self).__name__}({values})"

    @abstractmethod
    def _freeze(self, stats: Any) -> Any:
        """Its twin in the module `scipy.stats`, which is passed in so that it is imported late."""

    @abstractmethod
    def log_kernel(self, value: Numeric) -> Numeric:
        """The log density inside `support`, less a constant.

        Parameters
        ----------
        value : float or ndarray
            Where to evaluate it. It may be complex, for derivatives by the complex step.

        Returns
        -------
        float or ndarray
            One log density for each value.
        """

    @cached_property
    def scipy(self) -> Any:
        """The same distribution as a frozen one of `scipy.stats`."""
        from scipy import stats

        return self._freeze(stats)

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that it allows."""
        return (-np.inf, np.inf)

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """The central interval that holds ``1 - alpha`` of the prior.

        Parameters
        ----------
        alpha : float
            The share of the prior that is left outside: 0.05 gives 95%.

        Returns
        -------
        tuple of float
            Its lower and its upper limit.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> [round(end, 2) for end in tm.priors.Gamma(4, 1.5).interval()]
        [1.62, 7.43]
        """
        if alpha > 0.5:
            raise ValueError(
                f"alpha is the share left outside: use {1 - alpha:.3g} for a {alpha:.0%} interval."
            )
        check_alpha(alpha)
        lower, upper = self.scipy.ppf([alpha / 2, 1 - alpha / 2])
        return float(lower), float(upper)

    def plot(self, alpha: float = 0.05, ax: "Axes | None" = None) -> "Figure":
        """Draw the density, with its central interval shaded.

        Parameters
        ----------
        alpha : float
            The share of the prior that is left unshaded.
        ax : Axes, optional
            Where to draw. Several priors can share one.

        Returns
        -------
        Figure
            The figure that was drawn on.
        """
        interval = self.interval(alpha)
        return draw_density(self.scipy.pdf, interval, self.support, repr(self), alpha, ax)


class _Positive(Distribution):
    support = (0.0, np.inf)


def _power(exponent: float, value: Numeric) -> Numeric:
    """``exponent * log(value)``, which is zero at a value of zero if the exponent is."""
    return exponent * np.log(value) if exponent else np.zeros_like(value)


@dataclass(frozen=True, repr=False)
class Normal(Distribution, kind="normal"):
    """The normal distribution.

    Parameters
    ----------
    mean : float
        Its centre.
    sd : float
        Its standard deviation.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> [round(end, 1) for end in tm.priors.Normal(36, 2).interval()]
    [32.1, 39.9]
    """

    mean: float
    sd: float
    _positive = ("sd",)

    @classmethod
    def from_interval(cls, lower: float, upper: float, alpha: float = 0.05) -> Self:
        """The normal distribution whose central ``1 - alpha`` lies between these limits.

        Parameters
        ----------
        lower, upper : float
            The limits.
        alpha : float
            The share of the prior that is left outside them.

        Returns
        -------
        Normal
            The prior.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> tm.priors.Normal.from_interval(30, 42)
        Normal(mean=36, sd=3.061)
        """
        if not lower < upper:
            raise ValueError(f"lower must be below upper, but they are {lower} and {upper}.")
        return cls((lower + upper) / 2, (upper - lower) / 2 / cls(0, 1).interval(alpha)[1])

    def _freeze(self, stats: Any) -> Any:
        return stats.norm(self.mean, self.sd)

    def log_kernel(self, value: Numeric) -> Numeric:
        return -(((value - self.mean) / self.sd) ** 2) / 2


@dataclass(frozen=True, repr=False)
class HalfNormal(_Positive, kind="half_normal"):
    """The positive half of a normal distribution with the mean 0.

    Parameters
    ----------
    sd : float
        The SD of the whole normal distribution. 95% of the half lies below 1.96 of these.
    """

    sd: float
    _positive = ("sd",)

    def _freeze(self, stats: Any) -> Any:
        return stats.halfnorm(0, self.sd)

    def log_kernel(self, value: Numeric) -> Numeric:
        return -((value / self.sd) ** 2) / 2


@dataclass(frozen=True, repr=False)
class StudentT(Distribution, kind="student_t"):
    """Student's t, shifted and stretched. On an SD, with the mean 0, it is a half-t.

    Parameters
    ----------
    df : float
        The degrees of freedom. Fewer give heavier tails.
    mean : float
        Its centre.
    sd : float
        Its scale, which is its SD only for a large `df`.
    """

    df: float
    mean: float
    sd: float
    _positive = ("df", "sd")

    def _freeze(self, stats: Any) -> Any:
        return stats.t(self.df, self.mean, self.sd)

    def log_kernel(self, value: Numeric) -> Numeric:
        return -(self.df + 1) / 2 * functions.log1p(((value - self.mean) / self.sd) ** 2 / self.df)


@dataclass(frozen=True, repr=False)
class Laplace(Distribution, kind="laplace"):
    """The double exponential distribution. It is for sampling only, since a fit cannot take its kink.

    Parameters
    ----------
    mean : float
        Its centre.
    scale : float
        The mean distance from the centre.
    """

    mean: float
    scale: float
    _positive = ("scale",)

    def _freeze(self, stats: Any) -> Any:
        return stats.laplace(self.mean, self.scale)

    def log_kernel(self, value: Numeric) -> Numeric:
        return -functions.absolute(value - self.mean) / self.scale


@dataclass(frozen=True, repr=False)
class Uniform(Distribution, kind="uniform"):
    """Every value between two limits is equally likely, and no other is possible.

    Parameters
    ----------
    lower, upper : float
        The least and the greatest value.
    """

    lower: float
    upper: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.lower < self.upper:
            raise ValueError(f"Uniform needs lower below upper, not {self.lower} and {self.upper}.")

    @property
    def support(self) -> tuple[float, float]:
        return (self.lower, self.upper)

    def _freeze(self, stats: Any) -> Any:
        return stats.uniform(self.lower, self.upper - self.lower)

    def log_kernel(self, value: Numeric) -> Numeric:
        return np.zeros_like(value)


@dataclass(frozen=True, repr=False)
class Exponential(_Positive, kind="exponential"):
    """The exponential distribution, by its mean.

    Parameters
    ----------
    mean : float
        Its mean, which is one over its rate.
    """

    mean: float
    _positive = ("mean",)

    def _freeze(self, stats: Any) -> Any:
        return stats.expon(0, self.mean)

    def log_kernel(self, value: Numeric) -> Numeric:
        return -value / self.mean


@dataclass(frozen=True, repr=False)
class Gamma(_Positive, kind="gamma"):
    """The gamma distribution, by its mean and SD.

    Parameters
    ----------
    mean : float
        Its mean, which is its shape over its rate.
    sd : float
        Its standard deviation. The shape is ``(mean / sd)^2``.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> print(tm.priors.Gamma(4, 2).scipy.mean())
    4.0
    """

    mean: float
    sd: float
    _positive = ("mean", "sd")

    def _freeze(self, stats: Any) -> Any:
        return stats.gamma((self.mean / self.sd) ** 2, 0, self.sd**2 / self.mean)

    def log_kernel(self, value: Numeric) -> Numeric:
        return _power((self.mean / self.sd) ** 2 - 1, value) - value * self.mean / self.sd**2


@dataclass(frozen=True, repr=False)
class GammaPrecision(_Positive, kind="gamma_precision"):
    """The distribution of an SD whose precision, ``1 / SD^2``, is gamma with this shape and rate.

    Parameters
    ----------
    shape, rate : float
        Those of the precision, whose mean is ``shape / rate``.
    """

    shape: float
    rate: float
    _positive = ("shape", "rate")

    def _freeze(self, stats: Any) -> Any:
        return stats.gengamma(self.shape, -2, 0, np.sqrt(self.rate))

    def log_kernel(self, value: Numeric) -> Numeric:
        # The tiny term makes an SD of zero impossible instead of undefined.
        return _power(-2 * self.shape - 1, value + 1e-300) - self.rate / value**2


@dataclass(frozen=True, repr=False)
class Beta(Distribution, kind="beta"):
    """The beta distribution on (0, 1), by its two shapes.

    Parameters
    ----------
    a, b : float
        The shapes. The mean is ``a / (a + b)``.
    """

    a: float
    b: float
    _positive = ("a", "b")
    support = (0.0, 1.0)

    def _freeze(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b)

    def log_kernel(self, value: Numeric) -> Numeric:
        return _power(self.a - 1, value) + _power(self.b - 1, 1 - value)


@dataclass(frozen=True, repr=False)
class LKJ(Distribution, kind="lkj"):
    """A whole correlation matrix R, with a density proportional to ``det(R)^(eta - 1)``.

    Its interval and its plot are those of the one correlation between two effects.

    Parameters
    ----------
    eta : float
        With 1, every matrix is equally likely. Larger values favour weak correlations.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> [round(end, 2) for end in tm.priors.LKJ(2).interval()]
    [-0.81, 0.81]
    """

    eta: float
    _positive = ("eta",)
    support = (-1.0, 1.0)

    def _freeze(self, stats: Any) -> Any:
        return stats.beta(self.eta, self.eta, -1, 2)

    def log_kernel(self, value: Numeric) -> Numeric:
        return _power(self.eta - 1, (1 - value) * (1 + value))


@dataclass(frozen=True, repr=False)
class Flat(Distribution, kind="flat"):
    """A constant density over the whole range of the quantity that it is put on."""

    proper = False

    def _freeze(self, stats: Any) -> Any:
        raise ValueError("A flat prior has no interval or density of its own. Use Uniform(lower, upper).")

    def log_kernel(self, value: Numeric) -> Numeric:
        return np.zeros_like(value)


@dataclass(frozen=True, repr=False)
class Fixed(Distribution, kind="fixed"):
    """Holds a quantity at one value, so that it is not sampled.

    Parameters
    ----------
    value : float
        The value, on the scale of the name that it is put on.
    """

    value: float

    @property
    def support(self) -> tuple[float, float]:
        return (self.value, self.value)

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        return self.support

    def _freeze(self, stats: Any) -> Any:
        raise ValueError("A Fixed prior has no density. To hold a parameter in a fit, give the model fixed=.")

    def log_kernel(self, value: Numeric) -> Numeric:
        return self.scipy.logpdf(value)
