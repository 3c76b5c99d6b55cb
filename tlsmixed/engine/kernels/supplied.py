"""Call a kernel whose curve has supplied columns."""

from collections import deque
from collections.abc import Callable

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.kernels.row_density import Density

#: The latest columns, with all that they depend on. They stay the same while a search for modes moves only
#: other predictors. An entry is never changed, so threads may share them.
_latest: deque[tuple[tuple[object, ...], Floats]] = deque(maxlen=3)


def with_supplied(
    kernel: Callable[..., None], density: Density, eta: Floats, data: Floats, settings: Floats, out: Floats
) -> None:
    """Work out the supplied columns at these predictors, and pass them to the compiled kernel."""
    supply, own = density.curve.supplied, density.suppliers
    assert supply
    key = (supply, settings.tobytes(), eta[own].tobytes(), data.tobytes())
    supplied = next((columns for known, columns in _latest.copy() if known == key), None)
    if supplied is None:
        values = dict(zip(density.columns, data, strict=False))
        with np.errstate(all="ignore"):
            for k in own:
                parameter, is_direct = density.parameters[k], settings[k, 0] > 0
                values[parameter.name] = (
                    eta[k] if is_direct else parameter.working(parameter.link.inverse(eta[k]))
                )
            supplied = np.ascontiguousarray(supply(values).T)
        _latest.appendleft((key, supplied))
    kernel(eta, data, settings, out, supplied)
