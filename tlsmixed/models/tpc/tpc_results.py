"""The result of a thermal-performance fit."""

from tlsmixed.plots import performance_curves
from tlsmixed.results.results import Results


class TPCResults(Results):
    """A result whose targets include ``Topt``, ``breadth`` and ``breadth[fraction=w]``."""

    _also_usual = ("Topt",)
    plot_performance = performance_curves.plot_performance
