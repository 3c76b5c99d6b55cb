"""What the families of positive amounts share."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.families.censored.measurements import Censorable
from tlsmixed.formula import Design, Observed


class Positive(Censorable):
    def check(self, design: Design) -> None:
        y, name = design.response.value, design.response.name
        remedy = (
            f"For exact zeros use family='hurdle_{self.name}', and for negative values family='gaussian'."
        )
        if design.response.cens is not None:
            remedy = "On a censored row the response is the limit, such as 0.02 for 'below 0.02'."
        design.reject(y <= 0, f"{name!r} is not positive", lambda row: f"{y[row]:g}", remedy)

    def columns(self, response: Observed) -> dict[str, Floats]:
        return {"y": response.value, "log_y": np.log(response.value)}
