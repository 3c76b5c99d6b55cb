"""``s(x)``: the coefficients of a spline's bends, which are independent and share one SD.

The columns are scaled so that curves drawn with this SD leave their straight line by that root mean square.
"""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.declarations import CovarianceParameter, Option, TermEffects
from tlsmixed.covariance.parametric import Parametric
from tlsmixed.covariance.structure import CovarianceStructure
from tlsmixed.errors import Diagnostic
from tlsmixed.numerics.functions import Numeric

#: The SD acts mostly on the broadest bend, so a curve with several needs one of this many times its own size.
_WIGGLY = 4.0


class Smooth(Parametric):
    options: ClassVar[Mapping[str, Option]] = {
        "k": Option(r"[3-9]|[1-4]\d|50", "a whole number from 3 to 50", 10)
    }

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        self.sd_names = [self.parameters[0].name] * self.size

    def _scale(self, order: range, units: Floats) -> None:  # type: ignore[override]
        super()._scale(order, _WIGGLY * self.effects.units)  # one unit for all, whatever each column's size

    @property
    def label(self) -> str:
        """Such as ``s(x)`` or ``CTmax.s(x)``."""
        return self.effects.names[0].rpartition("[")[0]

    def declare(self) -> list[CovarianceParameter]:
        return [CovarianceParameter(f"sd({self.label})", "sd")]

    def factor_at(self, *values: Numeric) -> Numeric:
        return values[0] * np.eye(self.size)

    def other_starts(self, theta: Floats, variance: float) -> Iterator[Floats]:
        """A gentle and a wiggly curve can both be maxima, so the search comes from either side."""
        return iter(np.array([[1e-4], [max(10.0, 100 * theta[0])]]))

    def boundary(self, theta: Floats, resting: Flags) -> Iterator[Diagnostic]:
        """None: a straight line is an ordinary answer, and its band allows for the bends that the data do."""
        return iter(())

    def admits(self, other: CovarianceStructure) -> bool:
        ours, theirs = (np.sort(each.effects.columns, 0) for each in (self, other))
        return super().admits(other) and np.allclose(ours, theirs)
