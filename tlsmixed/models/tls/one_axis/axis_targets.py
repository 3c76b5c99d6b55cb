"""T50 and LT50 at any threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.lethal_time import THRESHOLDS, DoseResponse, threshold_level, threshold_parameters
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.named_levels import ParameterAt
from tlsmixed.targets.quantities import NOT_ESTIMABLE, ParameterValue
from tlsmixed.targets.target import Target


@dataclass(frozen=True)
class AxisPoint:
    """Where on its one axis a curve is halfway down, or else at the level ``survival=`` or ``fraction=``."""

    likelihood: Likelihood
    curve: OneAxis
    keys: tuple[str, ...] = THRESHOLDS
    needs_no_keys: bool = True

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return threshold_parameters(self.curve, keys)

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        likelihood, curve = self.likelihood, self.curve
        if (level := threshold_level(keys)) is None:
            return ParameterValue(likelihood, curve.critical).target(label, at, keys)
        own = {name: ParameterAt(likelihood, name, [at]) for name in self.parameters(keys)}

        def linked(x: Numeric) -> Numeric:
            response = DoseResponse.of(curve, likelihood.family, {name: own[name].working(x) for name in own})
            return (own[curve.critical].linked(x) + curve.shift(response.log_dose(level)))[..., 0]

        link, is_estimable = curve.midpoint.link, all(each.rows.estimable[0] for each in own.values())
        return Target(label, linked, link.inverse, link, refusal=None if is_estimable else NOT_ESTIMABLE)
