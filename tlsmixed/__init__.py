"""Formula-driven mixed models for thermal load sensitivity, in the statsmodels style."""
