"""The optimum, the peak and the breadth of a performance curve, as targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.flextpc import FlexTPC
from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.curves.performance import Performance
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.roots import implicit_root
from tlsmixed.targets.quantities import ParameterValue
from tlsmixed.targets.settings import number
from tlsmixed.targets.target import Target

_NEAR_PEAK = np.exp(-1 / 8)  # the share of the peak above which flexTPC's own breadth lies
_MARGIN = 1e-3  # the share by which a bracket is widened, against rounding
_WIDEST = 128.0  # degrees from the peak


def width_above(curve: FlexTPC, v: Values, fraction: float) -> Numeric:
    """The length of the range of temperatures in which the curve exceeds a `fraction` of its peak."""
    powers, alpha = curve.limit_powers(v), v["alpha"]
    both = np.array(np.broadcast_arrays(powers["Tmin"], powers["Tmax"]))
    cool, warm = _share_to_limit(both, both[::-1], np.log(fraction))
    return (v["Tmax"] - v["Tmin"]) * (alpha * cool + (1 - alpha) * warm)


def _share_to_limit(near: Numeric, far: Numeric, level: float) -> Numeric:
    """The share of the way from the peak to a limit, ``1 - exp(u)``, where the curve's log is `level`.

    That log is ``near u + far log(1 - near / far expm1(u))``. For u < 0 it lies below its asymptote, and
    above both ``near u`` and its parabola at the peak. The root is sought between those bounds, as a multiple
    of the upper one, and on the scale of the log's square root, which is nearly linear.
    """

    a, b = np.real(near), np.real(far)
    lower = (level - b * np.log1p(a / b)) / a
    upper = np.minimum(level / a, -np.sqrt(-2 * level / (a * (1 + a / b))))

    def excess(powers: Values, multiple: Numeric) -> Numeric:
        a, b, u = powers["near"], powers["far"], multiple * upper
        return np.sqrt((a * u + b * functions.log1p(-a / b * np.expm1(u))) / level) - 1

    ends = 1 - _MARGIN, lower / upper * (1 + _MARGIN)
    return -np.expm1(upper * implicit_root(excess, {"near": near, "far": far}, *ends))


def _crossing(curve: Performance, v: Values, fraction: float, sign: int) -> Numeric:
    """Where a smooth curve falls to a `fraction` of its peak, below the optimum (-1) or above it (1)."""

    def excess(values: Values, temp: Numeric) -> Numeric:
        return curve.mean(functions, {**values, "temp": temp}) / peak(curve, values) - fraction

    optimum = np.real(curve.optimum(v))
    return implicit_root(excess, v, optimum, optimum + sign * _WIDEST)


def peak(curve: Performance, v: Values) -> Numeric:
    """The curve's height at its optimum."""
    return curve.mean(functions, {**v, "temp": curve.optimum(v)})


@dataclass(frozen=True)
class _OfCurve:
    """A function of some of a curve's parameters, which are all of them unless `reads` names fewer."""

    likelihood: Likelihood
    curve: Performance
    reads: tuple[str, ...] = ()
    needs_no_keys: bool = True
    keys: tuple[str, ...] = ()

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return self.reads or tuple(each.name for each in self.curve.parameters)

    def _target(
        self,
        label: str,
        at: Mapping[str, Any],
        keys: Mapping[str, str],
        function: Callable[[Values], Numeric],
        link: Link,
    ) -> Target:
        parts = {
            name: ParameterValue(self.likelihood, name).target(name, at, {}) for name in self.parameters(keys)
        }

        def linked(x: Numeric) -> Numeric:
            return link.forward(function({name: part.value(x) for name, part in parts.items()}))

        refusal = next((part.refusal for part in parts.values() if part.refusal), None)
        return Target(label, linked, link.inverse, link, refusal=refusal)


class OptimalTemperature(_OfCurve):
    """``Topt``, the temperature of the peak."""

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        return self._target(label, at, keys, self.curve.optimum, IDENTITY)


class PeakRate(_OfCurve):
    """``rmax``, for a curve that does not have it as a parameter."""

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        return self._target(label, at, keys, partial(peak, self.curve), LOG)


@dataclass(frozen=True)
class Breadth(_OfCurve):
    """The width above a ``fraction`` of the peak. For flexTPC without one, ``beta (Tmax - Tmin)``."""

    keys: tuple[str, ...] = ("fraction",)

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return (*self.reads, *["alpha"] * ("fraction" in keys)) if self.reads else super().parameters(keys)

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        fraction = number("fraction", keys["fraction"]) if "fraction" in keys else _NEAR_PEAK
        if not 0 < fraction < 1:
            raise FormulaError(f"fraction= is a share of the peak between 0 and 1, not {keys['fraction']}.")

        def width(v: Values) -> Numeric:
            if isinstance(self.curve, FlexTPC):
                return (
                    width_above(self.curve, v, fraction)
                    if "fraction" in keys
                    else v["beta"] * (v["Tmax"] - v["Tmin"])
                )
            return _crossing(self.curve, v, fraction, 1) - _crossing(self.curve, v, fraction, -1)

        return self._target(label, at, keys, width, LOG)
