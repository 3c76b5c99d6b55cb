"""Briere's curve from 0 degrees Celsius, ``c T^2 sqrt(Tmax - T)``: flexTPC with the exponents 2 and 1/2."""

from tlsmixed.curves.flextpc import FlexTPC


class Briere(FlexTPC):
    name = "briere"
    needs_unit = True

    @property
    def held(self) -> dict[str, float]:
        return {"Tmin": self.unit.from_celsius(0.0), "alpha": 0.8, "beta": 0.064**0.5}


CURVE = Briere
