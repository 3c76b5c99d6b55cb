"""The paths of a model's rows: from a time to the dose that it gives, and back.

A dose is stated as the time that it would take without repair at the row's reference temperature. Any
reference gives the same model. A fitted row's is where its damage is done, and a new row's is its `temp`.

`v` holds z, any repair, and the rows' covariates by role. They broadcast, and the parameters may be complex.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.data.regimes import Regimes
from tlsmixed.data.trace_readings import USUAL_Z
from tlsmixed.engine.path_dose import PathRows, log_doses, times_to
from tlsmixed.engine.trace_sums import JoinedTraces
from tlsmixed.numerics.functions import Numeric

#: The places in a jet of the derivatives by z and by repair.
BY_Z, BY_REPAIR = 1, 2


class Paths:
    """The ramps and traces of one model. `sign` is -1 under cold, which mirrors the temperatures.

    `usual_z` stands in for z before there is a fit, in the `degree`s of the data.
    """

    def __init__(self, sign: int, tref: float, regimes: Regimes | None, degree: float = 1.0) -> None:
        self.sign, self.tref, self.usual_z = sign, tref, USUAL_Z * degree
        self.has_traces = regimes is not None
        times, temps = (regimes.times, [sign * each for each in regimes.temps]) if regimes else ([], [])
        self._readings = JoinedTraces(
            np.concatenate([np.empty(0), *times]),
            np.concatenate([np.empty(0), *(each - each.max() for each in temps)]),
            np.cumsum([0, *map(len, times)], dtype=np.intp),
            np.array([each.max() for each in temps], dtype=float),
        )
        self._lengths = np.array([*(time[-1] for time in times), np.inf])

    def _rows(self, v: Values, given: Numeric) -> tuple[PathRows, Floats, tuple[int, ...]]:
        """The real parts of the rows and of a value for each, flattened, and their shape before that."""
        start, reference = self.sign * v.get("start", v["temp"]), self.sign * v.get("assayed", v["temp"])
        parts = [v.get("trace", -1.0), v.get("entry", 0.0), start, v.get("ramp", 0.0), reference]
        parts += [v["z"], v.get("repair", 0.0), given]
        shape = np.broadcast(*parts).shape
        *columns, flat = (_flat(np.real(part), shape) for part in parts)
        return PathRows(*columns), flat, shape

    def jets(self, v: Values, time: Numeric, with_growth: bool = False) -> Floats:
        """log10 of the dose's time over `tref`, and perhaps its growth, as `log_doses` gives them."""
        rows, flat, shape = self._rows(v, time)
        return log_doses(self._readings, rows, flat, self.tref, with_growth, "repair" in v).reshape(
            *shape, 1 + with_growth, 10
        )

    def log_time(self, v: Values, time: Numeric) -> Numeric:
        """log10 of the time that the highest dose up to this real `time` would take."""
        jet = self.jets(v, time)[..., 0, :]
        value = jet[..., 0] + np.log10(self.tref)
        return value + 1j * _step(v, jet) if _is_stepped(v) else value

    @np.errstate(all="ignore")
    def time_to(self, v: Values, log_time: Numeric) -> Numeric:
        """The inverse of `log_time`, which is inf for a dose that the row never has."""
        rows, flat, shape = self._rows(v, log_time - np.log10(self.tref))
        time = times_to(self._readings, rows, flat, self.tref).reshape(shape)
        if not (_is_stepped(v) or np.iscomplexobj(log_time)):
            return time
        jets = self.jets(v, np.where(np.isfinite(time), time, 0.0), with_growth=True)
        step = (np.imag(log_time) - _step(v, jets[..., 0, :])) / np.exp(jets[..., 1, 0])
        return time + 1j * np.where(np.isfinite(step), step, 0.0)

    def time_left(self, v: Values) -> Floats:
        """How long each row's trace lasts after its entry: inf without one."""
        return self._lengths[np.asarray(v.get("trace", -1), np.intp)] - v.get("entry", 0.0)

    def damaging_temp(self, v: Values, time: Floats) -> Floats:
        """The mean temperature up to this time, weighted by the damage that each moment leaves."""
        return v.get("assayed", v["temp"]) - self.sign * v["z"] ** 2 * self.jets(v, time)[..., 0, BY_Z]


def _flat(part: Numeric, shape: tuple[int, ...]) -> Floats:
    """One value a row, in the one type of array that the compiled loops take."""
    is_whole = isinstance(part, np.ndarray) and part.shape == shape and part.dtype == float
    return (part if is_whole and part.flags.writeable else np.full(shape, part, float)).ravel()


def _is_stepped(v: Values) -> bool:
    return np.iscomplexobj(v["z"]) or np.iscomplexobj(v.get("repair", 0.0))


def _step(v: Values, jet: Floats) -> Floats:
    """The imaginary part that the parameters' complex steps give a function with this jet."""
    return np.imag(v["z"]) * jet[..., BY_Z] + np.imag(v.get("repair", 0.0)) * jet[..., BY_REPAIR]
