"""The quadratic, ``c (T - Tmin) (Tmax - T)``: flexTPC with both exponents 1."""

from tlsmixed.curves.flextpc import FlexTPC


class Quadratic(FlexTPC):
    name = "quadratic"

    @property
    def held(self) -> dict[str, float]:
        return {"alpha": 0.5, "beta": 8**-0.5}


CURVE = Quadratic
