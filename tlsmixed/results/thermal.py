"""The result of a thermal-load-sensitivity fit."""

from tlsmixed.plots import thermal
from tlsmixed.results import tolerance
from tlsmixed.results.results import Results
from tlsmixed.thermal import injury


class TLSResults(Results):
    """A result, with what thermal biologists derive from it."""

    tdt = tolerance.tdt
    heat_injury = injury.heat_injury
    plot_survival = thermal.plot_survival
    plot_tdt = thermal.plot_tdt
    plot_surface = thermal.plot_surface
