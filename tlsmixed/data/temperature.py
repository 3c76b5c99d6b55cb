"""Units of temperature. A model knows the one that it was told, or none."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.errors import DataError, DataWarning, Diagnostic
from tlsmixed.numerics.functions import Numeric

#: The freezing point of water, in kelvin.
KELVIN = 273.15


class TempUnit(NamedTuple):
    """`freezing` is 0 degrees Celsius in this unit, and `degree` the size of one of those degrees."""

    name: str
    symbol: str
    freezing: float
    degree: float

    def to_celsius(self, temp: Numeric) -> Numeric:
        return (temp - self.freezing) / self.degree

    def from_celsius(self, temp: Numeric) -> Numeric:
        return self.freezing + self.degree * temp


CELSIUS = TempUnit("Celsius", "°C", 0, 1)
TEMP_UNITS = {
    "C": CELSIUS,
    "K": TempUnit("kelvin", "K", KELVIN, 1),
    "F": TempUnit("Fahrenheit", "°F", 32, 1.8),
}
_SPELLINGS = {word.lower(): key for key, unit in TEMP_UNITS.items() for word in (key, unit.name, unit.symbol)}
# For each kind of assay, the middle temperature from which it could be in Fahrenheit, and that from which it
# is likelier to be in another unit than in Celsius.
_MIDDLES = {"heat": (45, 65), "cold": (-np.inf, 20), "performance": (40, 55)}
_COLDEST = -200.0  # degrees Celsius, just below liquid nitrogen
_STATE_THE_UNIT = "Give the model temp_unit='C', 'K' or 'F'."


def stated_unit(given: str | None, temps: Floats) -> str | None:
    """The key in `TEMP_UNITS` of the unit that a user gave for these temperatures."""
    if given is None:
        return None
    if (key := _SPELLINGS.get(str(given).strip().lower())) is None:
        raise ValueError(f"temp_unit must be 'C', 'K' or 'F', not {given!r}.")
    if (coldest := TEMP_UNITS[key].to_celsius(temps.min())) < _COLDEST:
        raise DataError(
            f"With temp_unit={given!r}, the temperature {temps.min():g} is {coldest:g} degrees Celsius. "
            "State the unit of the values in temp()."
        )
    return key


def symbol(unit: str | None) -> str | None:
    return None if unit is None else TEMP_UNITS[unit].symbol


def described(unit: str | None) -> dict[str, str]:
    """The summary's row for a stated unit."""
    return {} if unit is None else {"Temperature unit": TEMP_UNITS[unit].name}


def celsius_concerns(unit: str | None, temps: Floats, assay: str, purpose: str) -> list[Diagnostic]:
    """Check temperatures of no stated unit, before a `purpose` takes them for degrees Celsius.

    Those that are likelier in another unit raise, and those that could be give a diagnostic.
    """
    (doubtful, unlikely), least, most = _MIDDLES[assay], temps.min(), temps.max()
    if unit is not None or (least + most) / 2 < doubtful:
        return []
    if (least + most) / 2 > unlikely:
        raise DataError(
            f"{purpose} depends on the unit of temperature, and assays from {least:g} to {most:g} may not be "
            f"in degrees Celsius. {_STATE_THE_UNIT}"
        )
    message = f"{purpose} took the temperatures, {least:g} to {most:g}, for degrees Celsius."
    return [Diagnostic("temp_unit_assumed", message, _STATE_THE_UNIT, DataWarning)]
