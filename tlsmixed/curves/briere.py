"""Briere's curve, ``a T (T - Tmin) sqrt(Tmax - T)``: that of `briere2` with b = 2."""

from tlsmixed.curves.briere2 import Briere2


class Briere(Briere2):
    name = "briere"

    @property
    def held(self) -> dict[str, float]:
        return {"b": 2.0}


CURVE = Briere
