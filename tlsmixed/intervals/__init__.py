"""Wald, profile and bootstrap intervals, their small-sample calibration, and bands."""
