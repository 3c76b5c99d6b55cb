"""Hold posteriors against published ones, closed forms, direct integration and PyMC."""
