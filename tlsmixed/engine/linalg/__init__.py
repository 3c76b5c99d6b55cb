"""Sparse and dense linear algebra on the random effects."""
