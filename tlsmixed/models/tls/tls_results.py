"""The result of a thermal-load-sensitivity fit."""

from tlsmixed.models.tls import tolerance
from tlsmixed.models.tls.injury import heat_injury as injury
from tlsmixed.plots import surface, survival_curves
from tlsmixed.plots import tdt as death_time
from tlsmixed.results.results import Results


class TLSResults(Results):
    """A result, with what thermal biologists derive from it."""

    tdt = tolerance.tdt
    heat_injury = injury.heat_injury
    plot_survival = survival_curves.plot_survival
    plot_tdt = death_time.plot_tdt
    plot_surface = surface.plot_surface
