"""Priors, their use as penalties, and the sampler."""
