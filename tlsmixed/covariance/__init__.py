"""Covariance structures of the random effects. Each is one module."""
