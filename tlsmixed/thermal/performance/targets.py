"""The optimum and the breadth of a performance curve, as targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlsmixed.curves import numeric
from tlsmixed.curves.curve import Values
from tlsmixed.curves.flextpc import exponents, optimum
from tlsmixed.curves.links import LOG
from tlsmixed.curves.numeric import Term
from tlsmixed.errors import FormulaError
from tlsmixed.inference.quantities import ParameterValue
from tlsmixed.inference.settings import number
from tlsmixed.inference.target import Target
from tlsmixed.likelihood import Likelihood

_NEWTON_STEPS = 60


def width_above(v: Values, fraction: float) -> Term:
    """The length of the range of temperatures in which the curve exceeds a `fraction` of its peak."""
    powers, alpha = exponents(v), v["alpha"]
    cool = _reach(powers["Tmin"], powers["Tmax"], np.log(fraction))
    warm = _reach(powers["Tmax"], powers["Tmin"], np.log(fraction))
    return (v["Tmax"] - v["Tmin"]) * (alpha * cool + (1 - alpha) * warm)


def _reach(near: Term, far: Term, level: float) -> Term:
    """The share of the way from the peak to a limit, ``1 - exp(u)``, where the curve's log is `level`.

    That log, ``near u + far log(1 - near / far expm1(u))``, is concave in u, so Newton's steps from the left
    cannot overshoot. They run on real values. One more, on the complex ones, carries the derivatives.
    """

    def step(u: Term, a: Term, b: Term) -> Term:
        shift = -a / b * np.expm1(u)
        return u - (a * u + b * numeric.log1p(shift) - level) / (a * (1 - np.exp(u) / (1 + shift)))

    a, b = np.real(near), np.real(far)
    u = (level - b * np.log1p(a / b)) / a
    for _ in range(_NEWTON_STEPS):
        before, u = u, step(u, a, b)
        if not (np.abs(u - before) > 1e-10 * np.abs(u)).any():
            break
    return -np.expm1(step(u, near, far))


@dataclass(frozen=True)
class _OfCurve:
    likelihood: Likelihood
    listed: bool = True

    def _parts(self, names: tuple[str, ...], at: Mapping[str, Any]) -> tuple[dict[str, Target], str | None]:
        parts = {name: ParameterValue(self.likelihood, name).target(name, at, {}) for name in names}
        return parts, next((part.refusal for part in parts.values() if part.refusal), None)


class Optimum(_OfCurve):
    """``Topt``, the temperature of the peak."""

    keys: tuple[str, ...] = ()

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return ("Tmin", "Tmax", "alpha")

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        parts, refusal = self._parts(self.parameters(keys), at)
        return Target(label, lambda x: optimum({k: v.value(x) for k, v in parts.items()}), refusal=refusal)


class Breadth(_OfCurve):
    """``breadth``, which is ``beta (Tmax - Tmin)``, or the exact width above a ``fraction`` of the peak."""

    keys: tuple[str, ...] = ("fraction",)

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return ("Tmin", "Tmax", "beta", "alpha") if "fraction" in keys else ("Tmin", "Tmax", "beta")

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        parts, refusal = self._parts(self.parameters(keys), at)
        fraction = number("fraction", keys["fraction"]) if "fraction" in keys else None
        if fraction is not None and not 0 < fraction < 1:
            raise FormulaError(f"fraction= is a share of the peak between 0 and 1, not {keys['fraction']}.")

        def log_width(x: Term) -> Term:
            v = {name: part.value(x) for name, part in parts.items()}
            return np.log(width_above(v, fraction) if fraction else v["beta"] * (v["Tmax"] - v["Tmin"]))

        return Target(label, log_width, LOG.inverse, LOG, refusal=refusal)
