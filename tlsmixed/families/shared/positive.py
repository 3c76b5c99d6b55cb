"""What the families of positive amounts share."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed


class Positive(Family):
    def check(self, design: Design) -> None:
        y, name = design.response.value, design.response.name
        design.reject(
            y <= 0,
            f"{name!r} is not positive",
            lambda row: f"{y[row]:g}",
            f"For exact zeros use family='hurdle_{self.name}', and for negative values family='gaussian'.",
        )

    def columns(self, response: Observed) -> dict[str, Floats]:
        return {"y": response.value, "log_y": np.log(response.value)}
