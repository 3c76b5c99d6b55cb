"""The result of a fit: estimates, summary, random effects, prediction and diagnostics."""
