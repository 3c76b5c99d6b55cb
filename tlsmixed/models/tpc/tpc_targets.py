"""The targets that every performance curve has, so that curves compare on one footing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.curves.performance import Performance
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.quantities import ParameterValue, Quantity
from tlsmixed.targets.settings import number
from tlsmixed.targets.target import Target

_AT_LIMIT = 0.05  # the share of the peak at which `limit_low` and `limit_high` lie by default
_NUDGE = 1e-3  # degrees Celsius, to each side of a temperature at which a slope is taken


def _at_least_zero(value: Numeric) -> Numeric:
    return complex_step.clip(value, 0.0, np.inf)


@dataclass(frozen=True)
class _OfCurve:
    """A `function` of the parameters that it `reads`, and of the number in its one key, or None.

    Without that key it reads only `keyless` of them, if those are given, or it is the `plain` parameter.
    A function that `is_signed` goes on below zero, where the quantity stays at zero.
    """

    likelihood: Likelihood
    function: Callable[[Values, Any], Numeric]
    reads: tuple[str, ...]
    link: Link = IDENTITY
    keys: tuple[str, ...] = ()
    needs_no_keys: bool = True
    keyless: tuple[str, ...] = ()
    plain: str | None = None
    is_signed: bool = False

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return self.reads if keys else self.keyless or self.reads

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        if self.plain and not keys:
            return ParameterValue(self.likelihood, self.plain).target(label, at, {})
        given = next((number(key, keys[key]) for key in self.keys if key in keys), None)
        if self.keys == ("temp",) and given is None:
            raise FormulaError(f"{label!r} needs a temperature, as in {label.partition('[')[0]}[temp=20].")
        if self.keys == ("fraction",) and not (given is None or 0 < given < 1):
            raise FormulaError(f"fraction= is a share of the peak between 0 and 1, not {keys['fraction']}.")
        parts = {
            name: ParameterValue(self.likelihood, name).target(name, at, {}) for name in self.parameters(keys)
        }

        def linked(x: Numeric) -> Numeric:
            values = {"rmax": 1.0} | {name: part.value(x) for name, part in parts.items()}
            return self.link.forward(self.function(values, given))

        refusal = next((part.refusal for part in parts.values() if part.refusal), None)
        natural = _at_least_zero if self.is_signed else self.link.inverse
        return Target(label, linked, natural, self.link, refusal=refusal)


def performance_targets(likelihood: Likelihood, curve: Performance) -> dict[str, Quantity]:
    """The common targets that are not among a curve's parameters, and its paper's other constants."""

    def rate(v: Values, temp: float) -> Numeric:
        return curve.mean(functions, {**v, "temp": temp})

    def signed_rate(v: Values, temp: float) -> Numeric:
        return curve.signed({**v, "temp": temp})

    def q10(v: Values, temp: float) -> Numeric:
        step = _NUDGE * curve.unit.degree
        warmer, cooler = rate(v, temp + step), rate(v, temp - step)
        is_positive = np.minimum(warmer.real, cooler.real) > curve.zero
        return np.where(is_positive, warmer / cooler, np.nan) ** (5 / _NUDGE)

    def limit(sign: int, v: Values, fraction: float | None) -> Numeric:
        return curve.optimum(v) + sign * curve.distance_to(v, fraction or _AT_LIMIT, sign)

    def other(name: str, v: Values, _: None) -> Numeric:
        return curve.other_values(v)[name]

    names = tuple(each.name for each in curve.parameters)
    shape, of = tuple(name for name in names if name != "rmax"), partial(_OfCurve, likelihood)
    common = {
        "Topt": of(lambda v, _: curve.optimum(v), curve.reads.get("Topt", shape)),
        "rmax": of(lambda v, _: curve.peak(v), names, LOG),
        "breadth": of(curve.breadth, shape, LOG, ("fraction",), keyless=curve.reads.get("breadth", ())),
        "limit_low": of(partial(limit, -1), shape, keys=("fraction",), needs_no_keys=False),
        "limit_high": of(partial(limit, 1), shape, keys=("fraction",), needs_no_keys=False),
        "rate": of(signed_rate, names, keys=("temp",), needs_no_keys=False, is_signed=True),
    }
    common |= {name: of(partial(other, name), names, link) for name, link in curve.others.items()}
    own: dict[str, Any] = {"keyless": ("Q10",), "plain": "Q10"} if "Q10" in names else {}
    return {name: each for name, each in common.items() if name not in likelihood.parameters} | {
        "Q10": of(q10, shape, LOG, ("temp",), bool(own), **own)
    }
