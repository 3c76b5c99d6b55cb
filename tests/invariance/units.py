"""How each named quantity changes when the data are recorded in other units."""

import re
from dataclasses import dataclass

import numpy as np

#: The dimension of each column and parameter that has one. An example adds its own.
DIMENSIONS = {
    "x": "covariate",
    **dict.fromkeys(["y", "u", "v", "w"], "response"),
    **dict.fromkeys(["t", "upper", "duration", "time", "tref", "LT", "LT50"], "time"),
    **dict.fromkeys(
        ["temp", "T50", "CTmax", "CTmin", "T_crit", "T_fail", "Tmin", "Tmax", "Topt", "Th"], "temperature"
    ),
    **dict.fromkeys(["z", "breadth"], "degrees"),
    **dict.fromkeys(["rmax", "r20"], "amount"),
}
SHARES = ("cor", "icc", "repeatability", "communality", "phylo_signal", "heritability")


@dataclass(frozen=True)
class Unit:
    """What the catalogue records as `value` is ``scale * value + shift`` in this unit."""

    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, value):
        return value if self == Unit() else self.scale * value + self.shift

    def back(self, value):
        return (value - self.shift) / self.scale

    @property
    def spread(self):
        """The unit of a difference or an SD."""
        return Unit(self.scale)

    @property
    def log(self):
        return Unit(shift=np.log(self.scale))

    def __mul__(self, other):
        return Unit(self.scale * other.scale)

    def __truediv__(self, other):
        return Unit(self.scale / other.scale)


NONE = Unit()


@dataclass(frozen=True)
class Units:
    """A system of units. A `level` is a response with an arbitrary zero, and an `amount` has a true one."""

    time: Unit = NONE
    temperature: Unit = NONE
    level: Unit = NONE
    covariate: Unit = NONE

    def of(self, dimension):
        if dimension.startswith("log "):
            return self.of(dimension.removeprefix("log ")).log
        derived = {"degrees": self.temperature.spread, "amount": self.level.spread, "rate": NONE / self.time}
        derived["per degree"] = NONE / self.temperature
        derived["speed"] = self.temperature / self.time
        return (vars(self) | derived)[dimension]


class Quantities:
    """Finds the unit of a column, a parameter or any other target of one example, by its name."""

    def __init__(self, units, dimensions):
        self.units, self.dimensions = units, DIMENSIONS | dimensions

    def named(self, name):
        if name in self.dimensions:
            dimension = self.dimensions[name]
            return self.named(dimension) if dimension == "response" else self.units.of(dimension)
        return self.named(name.removeprefix("log_")).log if name.startswith("log_") else NONE

    def target(self, label):
        if " / " in label:
            return NONE
        if " - " in label:
            return self.target(label.split(" - ")[0]).spread
        if match := re.fullmatch(r"(\w+)\(([^|]*)\|?.*\)", label):
            return self._of_random_term(match[1], match[2].split(","))
        if label in SHARES:
            return NONE
        if re.match(r"(Intercept|x|f|trait|age|ar1|ou)\b", label):
            return self.coefficient("mean", label)
        name, dot, term = re.match(r"(\w+)(\.?)(.*)", label).groups()
        return self.coefficient(name, term) if dot else self.named(name)

    def coefficient(self, parameter, term):
        # An asymptote's coefficients are on the logit scale of its range.
        unit = NONE if parameter in ("low", "up") else self.named(parameter)
        if re.fullmatch(r"Intercept|trait\[\w+]", term):
            return self.named(own) if (own := f"{parameter}.{term}") in self.dimensions else unit
        columns = (self.named(name) for name in re.findall(r"\b(x|temp|age)\b", term))
        return Unit(unit.scale / np.prod([column.scale for column in columns]))

    def _of_random_term(self, kind, terms):
        if kind == "s":  # a smooth's effective df
            return NONE
        if terms[0].startswith("s("):
            return self.named("mean").spread
        if kind in (*SHARES, "rho", "range"):
            return NONE
        if kind == "lv":
            return NONE / self.named(terms[0])
        first = self.target(terms[0]).spread
        if kind == "cov":
            return first * self.target(terms[1])
        if kind == "lv_effect":
            return first / self.named(terms[1])
        return {"sd": first, "unique_sd": first, "loading": first}[kind]
