"""The half-life of damage under fitted repair."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlsmixed.likelihood import Likelihood
from tlsmixed.targets.quantities import ParameterValue
from tlsmixed.targets.target import Target


@dataclass(frozen=True)
class HalfLife:
    """``ln 2 / repair``. It is profiled as repair is, so that no repair is an ordinary limit."""

    likelihood: Likelihood
    keys: tuple[str, ...] = ()
    needs_no_keys: bool = True

    def parameters(self, keys: Mapping[str, str]) -> tuple[str, ...]:
        return ("repair",)

    def target(self, label: str, at: Mapping[str, Any], keys: Mapping[str, str]) -> Target:
        repair = ParameterValue(self.likelihood, "repair").target(label, at, keys)
        return replace(
            repair, natural=lambda work: np.divide(np.log(2), repair.natural(work)), kind="derived"
        )
