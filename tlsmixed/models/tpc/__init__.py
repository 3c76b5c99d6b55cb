"""Thermal performance curves: their starting values, targets and diagnostics."""
