"""Thermal performance curves: their starting values, search, targets and diagnostics."""
