"""Units of temperature. A model knows the one that it was told, or none."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.numeric import Term
from tlsmixed.errors import DataError, DataWarning, Diagnostic

#: The freezing point of water, in kelvin.
KELVIN = 273.15


class TempUnit(NamedTuple):
    """`freezing` is 0 degrees Celsius in this unit, and `degree` the size of one of those degrees."""

    name: str
    symbol: str
    freezing: float
    degree: float

    def to_celsius(self, temp: Term) -> Term:
        return (temp - self.freezing) / self.degree

    def from_celsius(self, temp: Term) -> Term:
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


def needed_unit(unit: str | None, temps: Floats, assay: str, purpose: str) -> TempUnit:
    """The unit, for a `purpose` that depends on it. If none is stated, the temperatures must suit Celsius."""
    if unit is None and _middle(temps) > _MIDDLES[assay][1]:
        raise DataError(
            f"{purpose} depends on the unit of temperature, and assays from {temps.min():g} to "
            f"{temps.max():g} may not be in degrees Celsius. {_STATE_THE_UNIT}"
        )
    return TEMP_UNITS[unit or "C"]


def unit_concerns(unit: str | None, temps: Floats, assay: str, purpose: str) -> Iterator[Diagnostic]:
    """Say so wherever `needed_unit` takes for Celsius what could be Fahrenheit."""
    if unit is None and _middle(temps) >= _MIDDLES[assay][0]:
        message = f"{purpose} took the temperatures, {temps.min():g} to {temps.max():g}, for degrees Celsius."
        yield Diagnostic("temp_unit_assumed", message, _STATE_THE_UNIT, DataWarning)


def _middle(temps: Floats) -> float:
    return (temps.min() + temps.max()) / 2
