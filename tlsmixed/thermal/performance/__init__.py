"""Thermal performance curves: their starting values, search, targets and diagnostics."""

# Each of these registers how a `PerformanceFit` takes one step of the shared inference.
from tlsmixed.thermal.performance import band, bootstrap, profile

__all__ = ["band", "bootstrap", "profile"]
