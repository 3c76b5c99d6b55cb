"""Thermal performance curves: their starting values, search, targets and diagnostics."""

# Each of these registers how a `PiecewiseFit` takes one step of the shared inference.
from tlsmixed.models.tpc import cusp_bootstrap, cusp_profile

__all__ = ["cusp_bootstrap", "cusp_profile"]
