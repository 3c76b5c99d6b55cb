"""The repair of thermal injury."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tlsmixed.arrays import Floats
from tlsmixed.data.temperature import KELVIN


@dataclass(frozen=True, kw_only=True)
class Repair:
    """A Sharpe-Schoolfield rate of repair, for `heat_injury`. With every temperature in kelvin,

    ``R = r_ref exp(TA (1/TREF - 1/K)) / (1 + exp(TAL (1/K - 1/TL)) + exp(TAH (1/TH - 1/K)))``

    Its own temperatures are in degrees Celsius, whatever the model's `temp_unit`.

    Parameters
    ----------
    r_ref : float
        Lethal doses repaired per hour at `t_ref`, before inactivation: 0.01 is 1% an hour.
    t_ref : float
        TREF, in degrees Celsius.
    ta : float
        The Arrhenius temperature TA, in kelvin. With 0 and no inactivation, the rate is constant.
    t_low, tal : float, optional
        Inactivation by cold: TL, in degrees Celsius, and its Arrhenius temperature TAL.
    t_high, tah : float, optional
        Inactivation by heat: TH, in degrees Celsius, and its Arrhenius temperature TAH.

    Examples
    --------
    Repair of 1% of a lethal dose an hour at 20 degrees, which speeds up with warmth and fails from 32:

    >>> import tlsmixed as tm
    >>> repair = tm.Repair(r_ref=0.01, ta=8000, t_high=32, tah=100_000)
    >>> repair.rate([20, 28, 36]).round(4)
    array([0.01  , 0.0204, 0.0006])
    """

    r_ref: float
    t_ref: float = 20.0
    ta: float = 0.0
    t_low: float | None = None
    tal: float | None = None
    t_high: float | None = None
    tah: float | None = None

    def __post_init__(self) -> None:
        for name in ("r_ref", "ta", "tal", "tah"):
            if (value := getattr(self, name)) is not None and not 0 <= value < np.inf:
                raise ValueError(f"{name} must be finite and 0 or more, not {value!r}.")
        for name in ("t_ref", "t_low", "t_high"):
            if (value := getattr(self, name)) is not None and not -100 < value < 150:
                raise ValueError(
                    f"{name} is in degrees Celsius, not {value!r}. From kelvin, subtract {KELVIN}."
                )
        for limit, slope in (("t_low", "tal"), ("t_high", "tah")):
            if (getattr(self, limit) is None) != (getattr(self, slope) is None):
                raise ValueError(f"Give both {limit} and {slope}, or neither.")
        if self.t_low is not None and self.t_high is not None and self.t_low >= self.t_high:
            raise ValueError(f"t_low must lie below t_high, but they are {self.t_low:g} and {self.t_high:g}.")

    @property
    def temperatures(self) -> list[float]:
        """The temperatures on which the rate depends.

        Returns
        -------
        list of float
            Those of `t_ref`, `t_low` and `t_high` that play a part: none, if the rate is constant.
        """
        pairs = ((self.t_ref, self.ta), (self.t_low, self.tal), (self.t_high, self.tah))
        return [temp for temp, slope in pairs if temp is not None and slope]

    def rate(self, temp: ArrayLike) -> Floats:
        """The rate of repair at some temperatures.

        Parameters
        ----------
        temp : array-like
            Temperatures in degrees Celsius.

        Returns
        -------
        ndarray
            Lethal doses repaired per hour, with the shape of `temp`.
        """
        coldness = 1 / (np.asarray(temp, dtype=float) + KELVIN)
        log_inactive = np.zeros_like(coldness)
        for limit, slope, sign in ((self.t_low, self.tal, 1), (self.t_high, self.tah, -1)):
            if limit is not None and slope is not None:
                log_inactive = np.logaddexp(log_inactive, sign * slope * (coldness - 1 / (limit + KELVIN)))
        return self.r_ref * np.exp(self.ta * (1 / (self.t_ref + KELVIN) - coldness) - log_inactive)
