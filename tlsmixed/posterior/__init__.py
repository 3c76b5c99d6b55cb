"""Posterior sampling on the same formulas."""
