"""The search for a likelihood's highest maximum, and the `Fit` that it gives."""
