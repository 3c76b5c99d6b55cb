"""The figures of a thermal-load-sensitivity fit."""

from tlsmixed.plots.surface import plot_surface
from tlsmixed.plots.survival import plot_survival
from tlsmixed.plots.tdt import plot_tdt

__all__ = ["plot_surface", "plot_survival", "plot_tdt"]
