"""Numerical tools that know nothing of models: complex-safe functions, derivatives, roots, compilation."""
