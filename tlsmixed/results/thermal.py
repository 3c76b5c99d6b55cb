"""The result of a thermal-load-sensitivity fit."""

from tlsmixed.plots import surface, survival
from tlsmixed.plots import tdt as death_time
from tlsmixed.results import injury, tolerance
from tlsmixed.results.results import Results


class TLSResults(Results):
    """A result, with what thermal biologists derive from it."""

    tdt = tolerance.tdt
    heat_injury = injury.heat_injury
    plot_survival = survival.plot_survival
    plot_tdt = death_time.plot_tdt
    plot_surface = surface.plot_surface
